"""Stacking: the weights with which several classifiers' scores sum to the best log-probabilities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # it loads `optimize`, which is slow to import, on first use


def softmax(scores: np.ndarray) -> np.ndarray:
    """Along the last axis, with one copy where SciPy's makes three."""
    exponentials = scores - scores.max(-1, keepdims=True)
    np.exp(exponentials, out=exponentials)
    exponentials /= exponentials.sum(-1, keepdims=True)
    return exponentials


@dataclass(frozen=True)
class Stacker:
    """The log loss of softmax(Σ_k w_k·scores_k + offset) on rows that the classifiers were not shown."""

    scores: np.ndarray
    """Shape (classifiers, rows, classes)."""
    labels: np.ndarray
    offset: np.ndarray | float = 0.0
    smoothing: float = 0.0
    """The share of each label that is spread over all classes."""

    def loss(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss, summed over the rows, and its gradient."""
        scores = self.scores
        probabilities = softmax(np.tensordot(weights.astype(scores.dtype), scores, 1) + self.offset)
        own = probabilities[np.arange(len(self.labels)), self.labels]
        value = -(1 - self.smoothing) * np.log(own + 1e-30).sum(dtype=float)
        if self.smoothing:
            value -= self.smoothing * np.log(probabilities + 1e-30).mean(1).sum(dtype=float)
        return float(value), scores.reshape(len(scores), -1) @ probabilities.ravel() - self._wanted

    @cached_property
    def _wanted(self) -> np.ndarray:
        """Each classifier's total score of the smoothed labels."""
        own = self.scores[:, np.arange(len(self.labels)), self.labels].sum(1, dtype=float)
        return (1 - self.smoothing) * own + self.smoothing * self.scores.mean(2).sum(1, dtype=float)

    def fit(self) -> tuple[np.ndarray, float]:
        """Return the best positive weights, and their loss per row."""
        count, rows = self.scores.shape[:2]
        scales = np.maximum(self.scores.std((1, 2)), 1e-9)

        def scaled_loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.loss(scaled / scales)
            return value / rows, gradient / scales / rows

        start, bounds = np.full(count, 1 / count), [(1e-6, None)] * count
        found = scipy.optimize.minimize(scaled_loss, start, jac=True, bounds=bounds, options={"ftol": 1e-6})
        return found.x / scales, float(found.fun)

    def fit_around(self, usual: np.ndarray) -> tuple[np.ndarray, float]:
        """Return weights and a common factor under a log-normal prior around `usual`, which rules on few rows."""

        def posterior(logs: np.ndarray) -> tuple[float, np.ndarray]:
            weights = usual * np.exp(logs[0] + logs[1:])
            value, gradient = self.loss(weights)
            slopes = gradient * weights
            return value + logs @ logs, 2 * logs + np.array([slopes.sum(), *slopes])

        start, bounds = np.zeros(len(usual) + 1), [(-8, 8)] * (len(usual) + 1)
        logs = scipy.optimize.minimize(posterior, start, jac=True, bounds=bounds, options={"maxiter": 20}).x
        return usual * np.exp(logs[1:]), float(np.exp(logs[0]))
