"""Judging a metric by how well a small kernel ridge and a small graph label withheld seeds under it."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from dist_smmcl.config.recipe import Recipe
from dist_smmcl.linalg.cg import Shard, conjugate_gradients, scaled_block
from dist_smmcl.linalg.nearest import Nearest
from dist_smmcl.linalg.nystrom import GaussianKernel
from dist_smmcl.linalg.simd import SIMD_WIDTH
from dist_smmcl.linalg.stacking import Stacker, softmax

NEIGHBOURS, FOLDS, TOLERANCE = 10, 3, 1e-2


@dataclass(frozen=True)
class Trial:
    losses: np.ndarray
    """The log loss of each seed while it was withheld."""
    labels: np.ndarray
    """As predicted then."""

    @classmethod
    def of(cls, scores: dict[str, np.ndarray], labels: np.ndarray, recipe: Recipe) -> Trial:
        stacked, usual = np.stack(list(scores.values())).astype(float), recipe.fusion.usual_weights()
        weights, factor = Stacker(stacked, labels).fit_around(np.array([usual[name] or 1e-6 for name in scores]))
        probabilities = softmax(np.tensordot(factor * weights, stacked, 1))
        return cls(
            -np.log(probabilities[np.arange(len(labels)), labels] + recipe.choice.least_probability),
            probabilities.argmax(1),
        )


def try_ridge(points: np.ndarray, labels: np.ndarray, recipe: Recipe) -> Trial:
    """The first `points` are seeds with these `labels`, class after class."""
    return Trial.of({"ridge": _left_out_ridge(points[: len(labels)], labels, recipe)}, labels, recipe)


def try_both(points: np.ndarray, labels: np.ndarray, recipe: Recipe) -> Trial:
    """The same with a graph of all the points."""
    ridge = _left_out_ridge(points[: len(labels)], labels, recipe)
    return Trial.of({"ridge": ridge, "graph": _withheld_walks(points, labels, recipe)}, labels, recipe)


def _left_out_ridge(points: np.ndarray, labels: np.ndarray, recipe: Recipe) -> np.ndarray:
    classes = labels.max() + 1
    narrow = min(1.0, (len(labels) / classes / recipe.ridge.detail_seeds) ** 2)
    gram = GaussianKernel.around(points, recipe.ridge.gamma, narrow=narrow)(points).astype(float)
    gram[np.diag_indices_from(gram)] += recipe.ridge.penalty
    inverse = linalg.inv((gram + gram.T) / 2, assume_a="pos", check_finite=False)
    targets = (labels[:, None] == np.arange(classes)) - 1 / classes
    return np.clip(targets - inverse @ targets / np.diag(inverse)[:, None], -1, 1)


def _withheld_walks(points: np.ndarray, labels: np.ndarray, recipe: Recipe) -> np.ndarray:
    size, seeds, classes, every = len(points), len(labels), labels.max() + 1, np.arange(len(points))
    found = Nearest(points, min(NEIGHBOURS, size - 1), every).offer(points, every)
    values = np.exp(-recipe.graph.decay * found.squared / np.maximum(found.squared[:, -1:], 1e-30))
    weights = sparse.csr_array((values.ravel(), found.ids.ravel(), np.arange(size + 1) * values.shape[1]), (size, size))
    weights = weights + weights.T
    scale = np.sqrt((1 - 1 / recipe.choice.walk_steps) / weights.sum(1))
    shard = Shard([scaled_block(weights, 0, scale)])

    # One column for each fold and class, with unit mass on the class's seeds outside the fold.
    folds = np.arange(seeds) % FOLDS
    masses = (folds[:, None, None] != np.arange(FOLDS)[:, None]) & (labels[:, None, None] == np.arange(classes))
    right_side = np.zeros((size, FOLDS * classes), points.dtype)
    right_side[:seeds] = (masses / np.maximum(masses.sum(0), 1)).reshape(seeds, -1) * scale[:seeds, None]
    pieces = []
    for start in range(0, FOLDS * classes, SIMD_WIDTH):
        shard.load(0, right_side[:, start : start + SIMD_WIDTH])
        conjugate_gradients(shard, TOLERANCE)
        pieces.append(np.maximum(shard.solution(0)[:seeds], 0))
    received = np.hstack(pieces)[:, : FOLDS * classes].reshape(seeds, FOLDS, classes)[np.arange(seeds), folds]
    return np.log(received / np.maximum(received.sum(1, keepdims=True), 1e-30) + recipe.propagation.doubt / classes)
