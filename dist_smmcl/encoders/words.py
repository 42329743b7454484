"""Text as TF-IDF of its words and of their parts, which catches the names and codes that a model has never seen."""

from typing import ClassVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from dist_smmcl.config.recipe import EncoderRecipe
from dist_smmcl.encoders.protocol import Encoder, Output
from dist_smmcl.importing import IMPORTING
from dist_smmcl.io.kinds import Kind
from dist_smmcl.store import ArrayWriter, Ref, content_hash, digest

_HASHES = 2**22


class WordEncoder(Encoder, frozen=True, tag="words"):
    terms: list[Ref]
    """The sorted hashes that count: for each column those of its words, and then those of their parts."""
    weights: list[Ref]
    """Their inverse document frequencies."""
    part_lengths: tuple[int, int]
    characters: int

    sparse: ClassVar[bool] = True
    fewest_rows: ClassVar[int] = 4096

    def encode(self, cells: pa.Table) -> Output:
        with IMPORTING:
            from sklearn.preprocessing import normalize

        parts = []
        counted = _counts(cells, self.part_lengths, self.characters)
        for counts, terms, weights in zip(counted, self.terms, self.weights, strict=True):
            known = counts[:, terms.get()]
            known.data = (1 + np.log(known.data)) * weights.get()[known.indices]
            parts.append(normalize(known))
        values = sparse.csr_array(sparse.hstack(parts, "csr"))
        values.sort_indices()
        return Output(values)


def fit_words(sample: pa.Table, columns: dict[str, Kind], recipe: EncoderRecipe, writer: ArrayWriter) -> WordEncoder:
    """Fit on a sample of the rows."""
    terms, weights = [], []
    for counts in _counts(sample, recipe.part_lengths, recipe.characters):
        hashes, texts = np.unique(np.append(counts.indices, 0), return_counts=True)  # never none
        kept = np.sort(np.argsort(-texts, kind="stable")[: recipe.terms])
        terms.append(hashes[kept].astype(np.int32))
        weights.append((1 + np.log((1 + len(sample)) / (1 + texts[kept]))).astype(np.float32))
    key = content_hash(digest(*terms, *weights), recipe.part_lengths, recipe.characters)
    stored = [list(map(writer.put, arrays)) for arrays in (terms, weights)]
    return WordEncoder(key, columns, sum(map(len, terms)), stored[0], stored[1], recipe.part_lengths, recipe.characters)


def _counts(cells: pa.Table, part_lengths: tuple[int, int], characters: int) -> list[sparse.csr_array]:
    with IMPORTING:
        from sklearn.feature_extraction.text import HashingVectorizer

    options = {"n_features": _HASHES, "alternate_sign": False, "norm": None, "dtype": np.float32}
    words = HashingVectorizer(token_pattern=r"\w+", **options)
    parts = HashingVectorizer(analyzer="char_wb", ngram_range=part_lengths, **options)
    counts = []
    for column in cells.columns:
        texts = [text[:characters] for text in column.to_pylist()]
        counts += [sparse.csr_array(vectorizer.transform(texts)) for vectorizer in (words, parts)]
    return counts
