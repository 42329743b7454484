"""Classifiers made of ridge regression on one-hot labels, whose leave-one-out scores cost nothing extra."""

import numpy as np
from scipy import linalg

from dist_smmcl.adapt.calibration import blend
from dist_smmcl.config.adaptation_recipe import AdaptationRecipe
from dist_smmcl.linalg.affine import Affine
from dist_smmcl.linalg.grouping import group_sums
from dist_smmcl.linalg.lda import LDA, Moments


def centred_targets(labels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    targets = (labels[:, None] == np.arange(labels.max() + 1)).astype(dtype)
    return targets - targets.mean(0)


def class_means(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    counts = np.bincount(labels)
    return group_sums(rows, labels, len(counts)) / counts[:, None].astype(rows.dtype)


def left_out(fitted: np.ndarray, targets: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    """Return the scores that each row would get from a fit without it."""
    return (fitted - leverage[:, None] * targets) / np.maximum(1 - leverage, 1e-3)[:, None]


def discriminant(scores: np.ndarray, labels: np.ndarray, recipe: AdaptationRecipe) -> tuple[Affine, np.ndarray]:
    """Fit shrunk linear discriminant analysis to ridge scores, in which one class can mask another.

    Also return the rows' own log-likelihoods, each as if the row had been left out of its class's mean.
    """
    counts = np.bincount(labels)
    shrinkage = recipe.shrinkage + recipe.shrinkage_rows * len(counts) / len(scores)
    moments = Moments.of(scores.astype(float), labels, np.ones(len(labels)), len(counts))
    lda = LDA.fit(moments, shrinkage, 1e-4 * scores.var(dtype=float) + 1e-12)
    fitted = Affine(*lda.classifier())
    own, stretch = fitted(scores), np.square(counts / np.maximum(counts - 1, 1)) - 1
    distances = np.square(lda.whitened(scores - lda.means[labels])).sum(1)
    own[np.arange(len(own)), labels] -= 0.5 * stretch[labels] * distances
    return fitted, own


def fit_supervised(rows: np.ndarray, labels: np.ndarray, recipe: AdaptationRecipe) -> tuple[Affine, np.ndarray]:
    """Return calibrated log-likelihoods of centred rows, as a map and for each row as if it had been left out.

    They blend ridge regression and its discriminant at several penalties, as leave-one-out scores suggest. Adding
    log-shares makes them log-probabilities.
    """
    targets = centred_targets(labels, rows.dtype)
    values, vectors = linalg.eigh(rows.T @ rows, driver="evd", overwrite_a=True, check_finite=False)
    values = np.maximum(values, 0)
    rotated = rows @ vectors
    pull, shrinks = rotated.T @ targets, 1 / (values[:, None] + np.array(recipe.penalties, rows.dtype))
    fits = [rotated @ (pull * shrink[:, None]) for shrink in shrinks.T]
    leverages = np.square(rotated, out=rotated) @ shrinks + 1 / len(rows)  # the centring counts as an intercept
    maps, experts = [], []
    for shrink, fitted, leverage in zip(shrinks.T, fits, leverages.T, strict=True):
        ridge, scores = Affine.linear(vectors @ (pull * shrink[:, None])), left_out(fitted, targets, leverage)
        unmasked, own = discriminant(scores, labels, recipe)
        maps += [ridge, unmasked.after(ridge)]
        experts += [scores, own]
    factors = blend(experts, labels, np.bincount(labels), recipe)[0].tolist()
    return Affine.mixed(factors, maps), sum(map(np.multiply, factors, experts, strict=True), np.zeros_like(targets))
