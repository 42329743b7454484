"""Text as the unit embedding of a sentence model, run by ONNX Runtime."""

import json
import os
import threading
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from dist_smmcl.config.recipe import EncoderRecipe
from dist_smmcl.encoders.models import Model, fetch, loading
from dist_smmcl.encoders.protocol import Encoder, Output
from dist_smmcl.importing import IMPORTING
from dist_smmcl.io.kinds import Kind
from dist_smmcl.store import content_hash

_FILES = ["tokenizer.json"], ["onnx/model.onnx", "model.onnx"]
_REMEDY = (
    "Check the name and the network; or give --text-model a folder with tokenizer.json and model.onnx, or `none` to "
    "use only the words."
)
_BATCH_TOKENS = 1024
"""Larger batches leave the processor's cache, and are slower."""
_CHARACTERS_PER_TOKEN = 20
"""More than any text needs, so that a very long one can be cut before it is tokenised."""
_loaded: dict[str, tuple[Any, Any]] = {}
_lock = threading.Lock()


class SentenceEncoder(Encoder, frozen=True, tag="sentences"):
    model: Model
    tokens: int
    first_token: bool
    """Whether the model was trained to sum up a text in its first token, and not in their mean."""

    fewest_rows: ClassVar[int] = 512

    def encode(self, cells: pa.Table) -> Output:
        rows = zip(*(column.to_pylist() for column in cells.columns), strict=True)
        return Output(self.embed(["\n".join(filter(None, row)) for row in rows]))

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return unit embeddings of shape (texts, width). That of an empty text is NaN."""
        with loading(self.model.name, _REMEDY):
            return _embed(self.model, texts, self.tokens, self.first_token, self.width)


def sentence_encoder(name: str, columns: dict[str, Kind], recipe: EncoderRecipe) -> SentenceEncoder:
    """Fetch a model, and see that it runs."""
    with loading(name, _REMEDY):
        model = Model.find(name, _FILES)
        first_token = _pools_first_token(model)
        tokenizer, session = _load(model)
        width = _pooled(session, np.array([tokenizer.encode("a", padding=None).ids]), first_token).shape[1]
    key = content_hash(model.digest, recipe.tokens, first_token)
    return SentenceEncoder(key, columns, width, model, recipe.tokens, first_token)


def _embed(model: Model, texts: Sequence[str], tokens: int, first_token: bool, width: int) -> np.ndarray:
    """Only texts of the same length share a batch, so there is no padding to compute or to change their rounding."""
    with IMPORTING:
        from tokenizers import Truncation

    tokenizer, session = _load(model)
    truncation = Truncation(max_length=tokens)
    by_length: dict[int, list[tuple[int, list[int]]]] = {}
    for row, text in enumerate(texts):
        if text:
            ids = tokenizer.encode(text[: tokens * _CHARACTERS_PER_TOKEN], padding=None, truncation=truncation).ids
            by_length.setdefault(len(ids), []).append((row, ids))
    embeddings = np.full((len(texts), width), np.nan, np.float32)
    for length, group in by_length.items():
        step = max(_BATCH_TOKENS // length, 1)
        for start in range(0, len(group), step):
            rows, batch = zip(*group[start : start + step], strict=True)
            embeddings[list(rows)] = _pooled(session, np.array(batch), first_token)
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


def _pooled(session: Any, ids: np.ndarray, first_token: bool) -> np.ndarray:
    ids = ids.astype(np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    outputs = [output.name for output in session.get_outputs()]
    wanted = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
    (states,) = session.run([wanted], {each.name: inputs[each.name] for each in session.get_inputs()})
    if states.ndim == 2:
        return states
    return states[:, 0] if first_token else states.mean(axis=1)


def _pools_first_token(model: Model) -> bool:
    try:
        settings = json.loads(fetch(model.name, "1_Pooling/config.json", model.revision).read_text())
    except OSError:  # Only sentence-transformers writes this file.
        return False
    return bool(settings.get("pooling_mode_cls_token")) or settings.get("pooling_mode") == "cls"


def _load(model: Model) -> tuple[Any, Any]:
    """Return the tokenizer and the session, which this process's threads share. Each task uses one core."""
    with _lock:
        if model.digest not in _loaded:
            # Otherwise ONNX Runtime starts to report its use to Microsoft when it is imported.
            os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
            with IMPORTING:
                import onnxruntime
                from tokenizers import Tokenizer

            onnxruntime.disable_telemetry_events()
            vocabulary, weights = model.paths()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
            _loaded[model.digest] = Tokenizer.from_file(str(vocabulary)).compile(), session
        return _loaded[model.digest]
