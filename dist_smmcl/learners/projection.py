"""The guide of the metric between rounds: a shrunk linear discriminant projection, fitted on the learned rows."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from dist_smmcl.linalg.grouping import group_sums

SHRINKAGE = 0.7
GUIDE_SHARE, GUIDE_WIDTH = 0.5, 64


@dataclass(frozen=True)
class Moments:
    """Weighted sums over labelled rows. Those of different blocks add."""

    mass: np.ndarray
    sums: np.ndarray
    gram: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int) -> Moments:
        weights = weights.astype(points.dtype)
        rooted = points * np.sqrt(weights)[:, None]
        return cls(
            np.bincount(labels, weights, classes), group_sums(points, labels, classes, weights), rooted.T @ rooted
        )

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.mass + other.mass, self.sums + other.sums, self.gram + other.gram)

    def whitened(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the Cholesky factor L of the shrunk within-class covariance, and L⁻¹ times the class means."""
        means = self.sums / np.maximum(self.mass, 1e-9)[:, None]
        within = (self.gram - means.T @ self.sums) / max(self.mass.sum(), 1e-9)
        # The constant keeps it definite when every class has one row. Features have a total variance of 1.
        within[np.diag_indices_from(within)] += SHRINKAGE * (np.trace(within) + 0.02) / len(within)
        factor = linalg.cholesky(within, lower=True, check_finite=False)
        return factor, linalg.solve_triangular(factor, means.T, lower=True, check_finite=False)


def fit_projection(moments: Moments, sample: np.ndarray) -> np.ndarray:
    """Return the projection P that best separates the classes, scaled so that x·P has a variance of GUIDE_SHARE.

    The guided squared distance is (1 − GUIDE_SHARE)·‖Δx‖² + ‖Δx·P‖².
    """
    factor, means = moments.whitened()
    centred = means - means.mean(1, keepdims=True)
    width = min(centred.shape[1] - 1, GUIDE_WIDTH)
    if centred.shape[1] < len(centred):
        directions = linalg.svd(centred, full_matrices=False, lapack_driver="gesvd", check_finite=False)[0][:, :width]
    else:
        directions = np.linalg.eigh(centred @ centred.T)[1][:, ::-1][:, :width]
    projection = linalg.solve_triangular(factor.T, directions, check_finite=False)
    variance = max(float((sample @ projection).var(0).sum()), 1e-12)
    return np.ascontiguousarray(projection * (GUIDE_SHARE / variance) ** 0.5, sample.dtype)
