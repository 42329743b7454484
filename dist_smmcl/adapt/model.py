"""What a run keeps of an adaptation: a classifier for any row of the target domain."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from dist_smmcl.dataset.ingest import reduce_whole
from dist_smmcl.dataset.record import views_as_given
from dist_smmcl.dataset.reduction import Reduction
from dist_smmcl.encoders.record import Input
from dist_smmcl.encoders.stage import replay
from dist_smmcl.io import Collection
from dist_smmcl.io.batches import matched
from dist_smmcl.linalg.nystrom import GaussianKernel
from dist_smmcl.linalg.stacking import softmax
from dist_smmcl.store import Ref, in_memory

CHUNK_ROWS = 1024
"""Rows multiplied at a time: few enough to stay in the processor's cache from one step to the next."""
PIECE_VALUES = 1 << 22
GAMMA = 1.0
"""Of the kernel, since scaled rows are about 1 long. Stored models depend on it."""


class Adaptation(Struct, frozen=True):
    """x ↦ [z, k(z)]·weights + bias, where z is the scaled views side by side and k a Gaussian kernel."""

    names: list[str]
    """Of the target's views."""
    reductions: list[Reduction]
    """How each view of the target is scaled."""
    landmarks: Ref
    """There are none under the `paper` preset."""
    weights: Ref
    bias: Ref
    inverse_temperature: float
    """The factor that turns scores into log-probabilities."""
    approach: str
    """What was done about the difference between the domains, in a few words."""
    column_names: list[list[str]] = []
    inputs: list[Input] = []
    """The views as they came, with their encoders, if any of them was a raw table."""

    def probabilities(self, rows: Collection) -> np.ndarray:
        """Return (rows, classes) for views like the target's. A row that has no view is zero."""
        return np.concatenate([self.probabilities_of(*piece) for piece in self.score_pieces(rows)])

    def score_pieces(self, rows: Collection) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the scores of consecutive rows, and a mask of those that have a view."""
        given = views_as_given(self.inputs, self.names, self.reductions, self.column_names)
        views = replay(None, self.inputs, matched(rows, *given, "GSL")).views
        model, size = in_memory(self), rows.size
        in_step = all(view.rows is None and view.shape[0] == size for view in views)
        step = max(PIECE_VALUES // max(self.weights.get().shape), 1) if in_step else size
        for start in range(0, size, step):
            parts = [view.part(start, start + step) for view in views]
            scaled = [
                reduce_whole(*each, min(step, size - start)) for each in zip(parts, model.reductions, strict=True)
            ]
            features, present = side_by_side(scaled)
            # In float32, a row's last digits would depend on how BLAS cuts up the batch.
            yield model.scores(features.astype(float)), present

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Return a score per class for rows that are already scaled."""
        landmarks, weights = (ref.get().astype(features.dtype) for ref in (self.landmarks, self.weights))
        linear, curved = np.split(weights, [features.shape[1]])
        scores = features @ linear + self.bias.get().astype(features.dtype)
        kernel = GaussianKernel.around(landmarks, GAMMA)
        for rows in chunks(len(features) if len(landmarks) else 0):
            scores[rows] += kernel(features[rows]) @ curved
        return scores

    def probabilities_of(self, scores: np.ndarray, present: np.ndarray) -> np.ndarray:
        return softmax(self.inverse_temperature * scores) * present[:, None]


def side_by_side(views: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Join scaled views, each with a mask of the rows that have it, and return a mask of the rows that have any.

    Where a view is absent its columns are zero, which is its domain's mean.
    """
    shares = [has[:, None] * values.dtype.type(len(views) ** -0.5) for values, has in views]
    joined = [values * share for (values, _), share in zip(views, shares, strict=True)]
    return joined[0] if len(joined) == 1 else np.hstack(joined), np.any([has for _, has in views], axis=0)


def chunks(rows: int) -> list[slice]:
    return [slice(start, start + CHUNK_ROWS) for start in range(0, rows, CHUNK_ROWS)]
