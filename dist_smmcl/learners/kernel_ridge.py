"""Kernel ridge regression on the seeds. Learned rows reach it only through the guided metric."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from msgspec import Struct
from numba import njit
from scipy import linalg

from dist_smmcl.learners.projection import GUIDE_SHARE
from dist_smmcl.linalg.grouping import group_sums
from dist_smmcl.store import ArrayWriter, Ref

GAMMA, PENALTY = 0.15, 0.03
LANDMARKS, PART_SEEDS = 1024, 2048
DETAIL_SEEDS = 20
"""With this many seeds per class, the narrow Gaussian weighs as much as the wide one."""


@dataclass(frozen=True)
class Kernel:
    """k(x, m) = g + narrow·g⁴ for g = exp(−GAMMA·d²(x, m)): a wide and a narrow Gaussian for one `exp`."""

    landmarks: np.ndarray
    """Arranged so that one matrix product with the rows [x, ‖x‖², 1] gives the exponent."""
    projection: np.ndarray | None
    narrow: float

    @classmethod
    def around(cls, landmarks: np.ndarray, projection: np.ndarray | None, narrow: float) -> Kernel:
        pulled = (
            landmarks if projection is None else (1 - GUIDE_SHARE) * landmarks + landmarks @ projection @ projection.T
        )
        columns = np.column_stack(
            [2 * pulled, -np.ones(len(pulled), pulled.dtype), -_squared_lengths(landmarks, projection)]
        )
        return cls(np.ascontiguousarray(GAMMA * columns.T), projection, narrow)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        extended = np.empty((len(points), points.shape[1] + 2), points.dtype)
        extended[:, :-2], extended[:, -2], extended[:, -1] = points, _squared_lengths(points, self.projection), 1
        values = extended @ self.landmarks
        with np.errstate(over="ignore"):
            np.exp(values, out=values)
        _add_narrow(values.reshape(-1), values.dtype.type(self.narrow))
        return values


@dataclass(frozen=True)
class Ridge:
    kernel: Kernel
    coefficients: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return one score per class, near 1 − 1/c for a row's own and −1/c for the others."""
        scores = self.kernel(points) @ self.coefficients
        return np.clip(scores, -1, 1, out=scores)

    def written(self, writer: ArrayWriter) -> StoredRidge:
        projection = None if self.kernel.projection is None else writer.put(self.kernel.projection)
        return StoredRidge(
            writer.put(self.kernel.landmarks), projection, self.kernel.narrow, writer.put(self.coefficients)
        )


class StoredRidge(Struct, frozen=True):
    """A model as references, so that tasks and records need not carry it."""

    landmarks: Ref
    projection: Ref | None
    narrow: float
    coefficients: Ref

    def get(self) -> Ridge:
        projection = None if self.projection is None else self.projection.get()
        return Ridge(Kernel(self.landmarks.get(), projection, self.narrow), self.coefficients.get())


def fit_ridge(
    points: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    classes: int,
    projection: np.ndarray | None,
    map_parts: Callable[..., Iterable[Any]] = map,
) -> Ridge:
    """Fit exactly up to LANDMARKS seeds. Beyond, the landmarks are means of runs of seeds in class order (Nyström)."""
    count, dtype = len(points), points.dtype
    narrow, weights = min(1.0, (count / classes / DETAIL_SEEDS) ** 2), weights.astype(dtype)
    if count <= LANDMARKS:
        kernel = Kernel.around(points, projection, narrow)
        targets = ((labels[:, None] == np.arange(classes)) - 1 / classes).astype(dtype)
        return Ridge(kernel, _solve(kernel(points), PENALTY / weights, targets))

    runs = np.empty(count, np.int64)
    runs[np.argsort(labels, kind="stable")] = np.arange(count) * LANDMARKS // count
    landmarks = group_sums(points, runs, LANDMARKS) / np.bincount(runs)[:, None].astype(dtype)
    kernel = Kernel.around(landmarks, projection, narrow)
    factor = linalg.cholesky(kernel(landmarks) + 1e-3 * np.eye(LANDMARKS), lower=True, check_finite=False)
    whitening = np.ascontiguousarray(linalg.lapack.dtrtri(factor, lower=True)[0].T, dtype)

    def moments(start: int) -> tuple[np.ndarray, np.ndarray]:
        part = slice(start, start + PART_SEEDS)
        roots = np.sqrt(weights[part])
        features = _times_triangle(kernel(points[part]), whitening)
        features *= roots[:, None]
        return features.T @ features, group_sums(features, labels[part], classes, roots)

    gram, sums = (reduce(add, column) for column in zip(*map_parts(moments, range(0, count, PART_SEEDS)), strict=True))
    return Ridge(kernel, whitening @ _solve(gram, PENALTY, (sums - sums.mean(0)).T))


def _times_triangle(values: np.ndarray, upper: np.ndarray, step: int = 128) -> np.ndarray:
    """Return values·upper in place. SciPy's `trmm` would hold the GIL."""
    for stop in range(len(upper), 0, -step):
        values[:, stop - step : stop] = values[:, :stop] @ upper[:stop, stop - step : stop]
    return values


def _solve(gram: np.ndarray, penalty: float | np.ndarray, targets: np.ndarray) -> np.ndarray:
    damped = gram.astype(float)
    damped[np.diag_indices_from(damped)] += penalty
    factor = linalg.cho_factor(damped, lower=True, overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(linalg.cho_solve(factor, targets, check_finite=False), gram.dtype)


def _squared_lengths(points: np.ndarray, projection: np.ndarray | None) -> np.ndarray:
    plain = np.einsum("ij,ij->i", points, points)
    return plain if projection is None else (1 - GUIDE_SHARE) * plain + _squared_lengths(points @ projection, None)


@njit(nogil=True, cache=True)
def _add_narrow(values: np.ndarray, narrow: float) -> None:
    one = values.dtype.type(1)
    for i in range(len(values)):
        wide = values[i] if values[i] < one else one  # rounding can lift a far outlier's exponent above zero
        values[i] = wide + narrow * (wide * wide) * (wide * wide)
