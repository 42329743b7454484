"""Class probabilities as they are kept: the top few classes of each row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dist_smmcl.linalg.top import top_columns
from dist_smmcl.store import ArrayWriter, Ref, Vector
from dist_smmcl.store.vectors import Derived

FEWEST_KEPT = 8
KEPT_VALUES = 1 << 22
"""Up to this many rows × classes, every class is kept."""


@dataclass(frozen=True)
class Scores:
    """One row block's classes, likeliest first, and their probabilities. A row that has none is all zero."""

    classes: Ref
    probabilities: Ref

    @classmethod
    def of(cls, probabilities: np.ndarray, kept: int, writer: ArrayWriter) -> Scores:
        return cls(*map(writer.put, top_columns(probabilities, kept)))

    def labels(self) -> np.ndarray:
        """Return each row's likeliest class, or -1."""
        return np.where(self.probabilities.get()[:, 0] > 0, self.classes.get()[:, 0], -1).astype(np.int16)

    def confidence(self) -> np.ndarray:
        return self.probabilities.get()[:, 0].astype(np.float32)

    def dense(self, classes: int) -> np.ndarray:
        return spread(self.classes.get(), self.probabilities.get(), classes)


def labels_of(scores: Sequence[Scores]) -> Vector:
    return Vector([Derived(block.labels) for block in scores])


def confidence_of(scores: Sequence[Scores]) -> Vector:
    return Vector([Derived(block.confidence) for block in scores])


def kept_classes(rows: int, classes: int) -> int:
    return min(classes, max(FEWEST_KEPT, KEPT_VALUES // rows))


def spread(classes: np.ndarray, probabilities: np.ndarray, count: int) -> np.ndarray:
    """Return all `count` probabilities of each row. Classes that were not kept share the remainder evenly."""
    rest = np.maximum(1 - probabilities.sum(1, keepdims=True), 0) / max(count - classes.shape[1], 1)
    dense = np.repeat(np.minimum(rest, probabilities[:, -1:]), count, axis=1)
    np.put_along_axis(dense, classes, probabilities, 1)
    return dense


def normalised(potentials: np.ndarray) -> np.ndarray:
    """Clip what CG left below zero, and scale rows to sum 1, in place. A row without mass stays zero."""
    np.maximum(potentials, 0, out=potentials)
    potentials /= np.maximum(potentials.sum(1, keepdims=True), np.finfo(potentials.dtype).tiny)
    return potentials
