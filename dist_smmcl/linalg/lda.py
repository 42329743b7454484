"""Linear discriminant analysis with a shrunk covariance, from sums that add over blocks of rows."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from dist_smmcl.linalg.grouping import group_sums


@dataclass(frozen=True)
class Moments:
    """Weighted sums over labelled rows: each class's mass and sum, and the Gram matrix of all."""

    mass: np.ndarray
    sums: np.ndarray
    gram: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int) -> Moments:
        weights = weights.astype(points.dtype)
        rooted = points * np.sqrt(weights)[:, None]
        mass = np.bincount(labels, weights, classes)
        return cls(mass, group_sums(points, labels, classes, weights), rooted.T @ rooted)

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.mass + other.mass, self.sums + other.sums, self.gram + other.gram)


@dataclass(frozen=True)
class LDA:
    means: np.ndarray
    """Shape (classes, columns)."""
    factor: np.ndarray
    """The lower Cholesky factor of the shrunk covariance within classes."""

    @classmethod
    def fit(cls, moments: Moments, shrinkage: float, floor: float) -> LDA:
        """The covariance's diagonal gains `shrinkage` times its mean, and a `floor` that keeps it definite."""
        means = moments.sums / np.maximum(moments.mass, 1e-9)[:, None].astype(moments.sums.dtype)
        within = moments.gram - means.T @ moments.sums
        within /= max(moments.mass.sum(), 1e-9)
        within[np.diag_indices_from(within)] += shrinkage * np.trace(within) / len(within) + floor
        return cls(means, linalg.cholesky(within, lower=True, overwrite_a=True, check_finite=False))

    def whitened(self, offsets: np.ndarray) -> np.ndarray:
        """Return rows in the coordinates in which the covariance is the identity."""
        return linalg.solve_triangular(self.factor, offsets.T, lower=True, check_finite=False).T

    def classifier(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and the bias that give each class's log-likelihood, up to a constant per row."""
        weights = linalg.cho_solve((self.factor, True), self.means.T, check_finite=False)
        return weights, -0.5 * np.einsum("ij,ji->i", self.means, weights)

    def projection(self, most: int) -> np.ndarray:
        """Return up to `most` directions that best separate the classes, shape (columns, directions)."""
        means = self.whitened(self.means).T
        centred = means - means.mean(1, keepdims=True)
        columns, classes = centred.shape
        if classes < columns:
            directions = linalg.svd(centred, full_matrices=False, lapack_driver="gesvd", check_finite=False)[0]
        else:
            directions = np.linalg.eigh(centred @ centred.T)[1][:, ::-1]
        return linalg.solve_triangular(self.factor.T, directions[:, : min(classes - 1, most)], check_finite=False)
