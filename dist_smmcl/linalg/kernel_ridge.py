"""Kernel ridge regression on one-hot labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy import linalg

from dist_smmcl.config.recipe import RidgeRecipe
from dist_smmcl.linalg.grouping import group_sums
from dist_smmcl.linalg.nystrom import PLAIN, GaussianKernel, Metric, whiten

PART_ROWS = 2048


@dataclass(frozen=True)
class Ridge:
    kernel: GaussianKernel
    coefficients: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return one score per class, near 1 − 1/c for a row's own and −1/c for the others."""
        scores = self.kernel(points) @ self.coefficients
        return np.clip(scores, -1, 1, out=scores)


def fit_ridge(
    points: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    classes: int,
    recipe: RidgeRecipe,
    metric: Metric = PLAIN,
    map_parts: Callable[..., Iterable[Any]] = map,
) -> Ridge:
    """Fit exactly if every point can be a landmark. Else the landmarks are means of runs of points in class order."""
    count, dtype = len(points), points.dtype
    narrow = min(1.0, (count / classes / recipe.detail_seeds) ** 2)
    weights = weights.astype(dtype)
    if count <= recipe.landmarks:
        kernel = GaussianKernel.around(points, recipe.gamma, metric, narrow)
        targets = ((labels[:, None] == np.arange(classes)) - 1 / classes).astype(dtype)
        return Ridge(kernel, _solve(kernel(points), recipe.penalty / weights, targets))

    runs = np.empty(count, np.int64)
    runs[np.argsort(labels, kind="stable")] = np.arange(count) * recipe.landmarks // count
    landmarks = group_sums(points, runs, recipe.landmarks) / np.bincount(runs)[:, None].astype(dtype)
    kernel = GaussianKernel.around(landmarks, recipe.gamma, metric, narrow)
    whitening = kernel.whitening(landmarks)

    def moments(start: int) -> tuple[np.ndarray, np.ndarray]:
        part = slice(start, start + PART_ROWS)
        roots = np.sqrt(weights[part])
        features = whiten(kernel(points[part]), whitening)
        features *= roots[:, None]
        return features.T @ features, group_sums(features, labels[part], classes, roots)

    grams, sums = zip(*map_parts(moments, range(0, count, PART_ROWS)), strict=True)
    total = reduce(add, sums)
    return Ridge(kernel, whitening @ _solve(reduce(add, grams), recipe.penalty, (total - total.mean(0)).T))


def _solve(gram: np.ndarray, penalty: float | np.ndarray, targets: np.ndarray) -> np.ndarray:
    damped = gram.astype(float)
    damped[np.diag_indices_from(damped)] += penalty
    factor = linalg.cho_factor(damped, lower=True, overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(linalg.cho_solve(factor, targets, check_finite=False), gram.dtype)
