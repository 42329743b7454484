"""From scores to probabilities: on the source by its labels, and on the target without any."""

import numpy as np
import scipy  # it loads `optimize`, which is slow to import, on first use

from dist_smmcl.config.adaptation_recipe import AdaptationRecipe
from dist_smmcl.linalg.stacking import Stacker, softmax

MOST_FACTOR = 1e3
"""Bounds the search for an inverse temperature."""


def blend(
    experts: list[np.ndarray], labels: np.ndarray, counts: np.ndarray, recipe: AdaptationRecipe
) -> tuple[np.ndarray, float]:
    """Return the non-negative weights of the experts' held-out scores with the least log-loss, and that loss.

    The logarithms of the class `counts` are added to the blend, so an expert scores as if classes were equally common.
    """
    shares = counts / counts.sum()
    rows = np.random.default_rng(0).permutation(len(labels))[: max(recipe.stacked_values // len(shares), 1000)]
    scores = np.stack([expert[rows] for expert in experts]).astype(float)
    scores -= scores.mean(2, keepdims=True)
    # A source that is told apart without a mistake must not be taken for proof that there are none.
    return Stacker(scores, labels[rows], np.log(shares), smoothing=1 / (len(rows) + 2)).fit()


def inverse_temperature_for(scores: np.ndarray, judged: np.ndarray) -> float:
    """Return the factor on `scores` that makes the mean confidence equal to the accuracy that a judge expects.

    A model that was fitted to its own labels agrees with them, right or wrong. The judge has learned from the source
    alone, and `judged` holds its log-probabilities.
    """
    rows, classes = scores.shape
    opinions = softmax(judged)
    expected = opinions[np.arange(rows), scores.argmax(1)].mean()
    expected = np.clip(expected, 1.01 / classes, 1 - 1 / (rows + 2))
    scale = float(scores.std(1).mean()) or 1.0

    def excess(factor: float) -> float:
        return softmax(scores * (factor / scale)).max(1).mean() - expected

    return (
        scipy.optimize.brentq(excess, 0, MOST_FACTOR, rtol=1e-4) if excess(MOST_FACTOR) > 0 else MOST_FACTOR
    ) / scale
