"""Affine maps from rows to class scores. Blends and chains of them are affine too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Affine:
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.weights.astype(rows.dtype, copy=False) + self.bias.astype(rows.dtype, copy=False)

    @classmethod
    def linear(cls, weights: np.ndarray) -> Affine:
        return cls(weights, np.zeros(weights.shape[1]))

    @classmethod
    def mixed(cls, factors: Sequence[float], maps: Sequence[Affine]) -> Affine:
        weights = np.tensordot(factors, [each.weights for each in maps], 1)
        return cls(weights, np.tensordot(factors, [each.bias for each in maps], 1))

    def after(self, first: Affine) -> Affine:
        return Affine(first.weights @ self.weights, self(first.bias))

    def plus(self, bias: np.ndarray) -> Affine:
        return Affine(self.weights, self.bias + bias)
