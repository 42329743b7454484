"""Correcting a classifier for class shares, by one factor per class on its likelihoods."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class ShareCorrection:
    likelihoods: np.ndarray | sparse.csr_array
    """Shape (rows, classes), up to a factor per row."""
    shares: np.ndarray
    """Those that are expected."""
    weights: np.ndarray
    """How many rows each one stands for."""

    def counts(self, factors: np.ndarray) -> np.ndarray:
        """Return each class's expected rows when the likelihoods are multiplied by `factors`."""
        return factors * (self.likelihoods.T @ (self.weights / (self.likelihoods @ factors)))

    def matching(self, strength: float, steps: int = 20) -> np.ndarray:
        """Return log-factors that move the predicted shares towards `shares`: all the way at a `strength` of 1.

        These are the damped Sinkhorn steps of unbalanced transport.
        """
        bias = np.zeros(len(self.shares))
        for _ in range(steps):
            factors = np.exp(bias)
            # One row more, so that a class which no row favours has a finite factor.
            predicted = (self.counts(factors) + factors * self.shares) / (self.weights.sum() + 1)
            bias = strength * (bias + np.log(self.shares / predicted))
        return bias

    def estimated(self, prior_rows: float, steps: int) -> np.ndarray:
        """Return the shares that the rows suggest, by EM. So many further rows are counted with just `shares`."""
        found = self.shares
        for _ in range(steps):
            found = (self.counts(found) + prior_rows * self.shares) / (self.weights.sum() + prior_rows)
        return found
