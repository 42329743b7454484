"""How like each row's text is to the names or descriptions of the classes."""

from collections.abc import Sequence

import numpy as np

from dist_smmcl.cluster.blocks import even_bounds, spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.change import Change
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.dataset.update import encode_whole, inputs_after
from dist_smmcl.encoders.record import Encoding, Input
from dist_smmcl.encoders.sentences import SentenceEncoder
from dist_smmcl.encoders.stage import inputs_of
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection
from dist_smmcl.jobs.versions import newest_version

_TASK_ROWS = 2**15


def class_name_scores(
    work: Workspace, data: Collection | Dataset | Change, texts: Sequence[str], settings: Settings
) -> np.ndarray:
    """Return the cosines of each row's sentence embedding with those of the `texts`, of shape (rows, texts).

    Rows are in the user's order, after the change if there is one. A row with text in several files has the mean of
    their cosines, and one without any text has NaN.
    """
    if not all(text.strip() for text in texts):
        raise InputError("a class has no name. Give each one a name or a description.")
    totals, counts = np.zeros((data.size, len(texts)), np.float32), np.zeros((data.size, 1), np.float32)
    for encoding in (encoding for each in _inputs(work, data, settings) for encoding in each.encodings):
        if isinstance(encoding.encoder, SentenceEncoder):
            cosines = _cosines(work, encoding, encoding.encoder.embed(texts))
            totals += np.nan_to_num(cosines)
            counts += ~np.isnan(cosines[:, :1])
    if not counts.any():
        raise InputError(
            "class names are compared with the rows' text by a model, but no view has both. Give a table with a column "
            "of text (to have one read as such, add '#COLUMN:text' to the path), and leave out `--text-model none`."
        )
    return totals / np.where(counts > 0, counts, np.float32(np.nan))


def _inputs(work: Workspace, data: Collection | Dataset | Change, settings: Settings) -> list[Input]:
    if isinstance(data, Dataset):
        return data.inputs
    if isinstance(data, Change):
        return inputs_after(work, data)
    version = None if work.store is None else newest_version(work.store)
    stored = version.dataset if version is not None and isinstance(version.dataset, Dataset) else None
    return inputs_of(encode_whole(work, stored, data, settings))


def _cosines(work: Workspace, encoding: Encoding, embeddings: np.ndarray) -> np.ndarray:
    reader = encoding.reader()
    bounds = even_bounds(reader.shape[0], -(-reader.shape[0] // _TASK_ROWS))
    parts = [reader.part(span.start, span.stop) for span in spans(bounds)]
    with work.timed("class names"):
        return np.concatenate(work.map(lambda part: part.read(0, part.shape[0]) @ embeddings.T, parts))
