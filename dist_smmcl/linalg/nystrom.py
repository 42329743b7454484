"""A Gaussian kernel around landmarks, and the whitening that makes its values Nyström features."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from dist_smmcl.linalg.compiling import compiled
from dist_smmcl.linalg.exponential import decay_in_place

JITTER = 1e-3
"""Added to the landmarks' own kernel matrix, which is singular if two of them coincide."""


@dataclass(frozen=True)
class Metric:
    """The squared distance plain·‖Δx‖² + ‖Δx·P‖², for a projection P or none."""

    projection: np.ndarray | None = None
    plain: float = 1.0

    def squared_lengths(self, points: np.ndarray) -> np.ndarray:
        lengths = np.einsum("ij,ij->i", points, points)
        if self.projection is None:
            return lengths
        projected = points @ self.projection
        return self.plain * lengths + np.einsum("ij,ij->i", projected, projected)

    def dual(self, points: np.ndarray) -> np.ndarray:
        """Return the rows whose plain products with other points are the metric's inner products."""
        if self.projection is None:
            return points
        return self.plain * points + points @ self.projection @ self.projection.T

    def embedded(self, points: np.ndarray) -> np.ndarray:
        """Return the points in a space where this metric is the plain one."""
        if self.projection is None:
            return points
        return np.hstack([self.plain**0.5 * points, points @ self.projection])


PLAIN = Metric()


@dataclass(frozen=True)
class GaussianKernel:
    """k(x, m) = g + narrow·g⁴ for g = exp(−γ·d²(x, m)): a wide and a narrow Gaussian for one `exp`."""

    exponents: np.ndarray
    """The landmarks, arranged so that one matrix product with the rows [x, ‖x‖², 1] gives −γ·d²."""
    metric: Metric
    narrow: float

    @classmethod
    def around(cls, landmarks: np.ndarray, gamma: float, metric: Metric = PLAIN, narrow: float = 0.0) -> GaussianKernel:
        ones = np.ones(len(landmarks), landmarks.dtype)
        columns = np.column_stack([2 * metric.dual(landmarks), -ones, -metric.squared_lengths(landmarks)])
        return cls(np.ascontiguousarray(gamma * columns.T), metric, narrow)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return k, shape (points, landmarks)."""
        extended = np.empty((len(points), points.shape[1] + 2), points.dtype)
        extended[:, :-2] = points
        extended[:, -2] = self.metric.squared_lengths(points)
        extended[:, -1] = 1
        values = extended @ self.exponents
        decay_in_place(values)
        _add_narrow(values.reshape(-1), values.dtype.type(self.narrow))
        return values

    def whitening(self, landmarks: np.ndarray) -> np.ndarray:
        """Return the upper triangle U for which k(x)·U has inner products that approximate the kernel."""
        gram = self(landmarks) + JITTER * np.eye(len(landmarks))
        factor = linalg.cholesky(gram, lower=True, check_finite=False)
        return np.ascontiguousarray(linalg.lapack.dtrtri(factor, lower=True)[0].T, landmarks.dtype)


def whiten(values: np.ndarray, upper: np.ndarray, step: int = 128) -> np.ndarray:
    """Return values·upper in place, at half the cost of a full product. SciPy's `trmm` would hold the GIL."""
    for stop in range(len(upper), 0, -step):
        columns = slice(max(stop - step, 0), stop)
        values[:, columns] = values[:, :stop] @ upper[:stop, columns]
    return values


@compiled()
def _add_narrow(values: np.ndarray, narrow: float) -> None:
    for i in range(len(values)):
        squared = values[i] * values[i]
        values[i] += narrow * squared * squared
