"""From a source's scores to probabilities."""

from dataclasses import dataclass

import numpy as np

from dist_smmcl.config.recipe import PriorRecipe
from dist_smmcl.linalg.class_shares import ShareCorrection
from dist_smmcl.linalg.stacking import softmax


@dataclass(frozen=True)
class ScoreScale:
    """Gives softmax(factor·scores + offsets). Without a factor, the scores are probabilities already."""

    factor: float | None = None
    offsets: np.ndarray | float = 0.0

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if self.factor is None:
            return scores / scores.sum(1, keepdims=True)
        return softmax(self.factor * scores + self.offsets)


def similarity_scale(sample: np.ndarray, pairs: np.ndarray, recipe: PriorRecipe) -> ScoreScale:
    """Return the scale of similarities, from those of random rows. `pairs` of them are neighbours, shape (2, pairs).

    Some class names are near to every row, and others to none, which evening out the classes mends. But if the classes
    really are uneven, that cuts through clusters. So it goes only as far as neighbours keep sharing their guesses.
    """
    means, classes = sample.mean(0, dtype=float), sample.shape[1]
    factor = recipe.similarity_spread / max(float(np.sqrt((sample - means).var(1).mean())), 1e-9)
    offsets = -recipe.centring * factor * means
    if not pairs.size:
        return ScoreScale(factor, offsets)
    likelihoods = softmax(factor * sample + offsets)
    balance = ShareCorrection(likelihoods, np.full(classes, 1 / classes), np.ones(len(sample)))
    biases = [balance.matching(evenness) for evenness in recipe.evenness]
    agreements = np.array([_kappa((likelihoods * np.exp(bias)).argmax(1), pairs) for bias in biases])
    enough = agreements.max() - recipe.lost_agreement * abs(agreements.max())
    return ScoreScale(factor, offsets + biases[np.flatnonzero(agreements >= enough)[-1]])


def _kappa(labels: np.ndarray, pairs: np.ndarray) -> float:
    """Return how much more often than by chance the pairs have one label, from 0 to 1."""
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    return float((np.mean(labels[pairs[0]] == labels[pairs[1]]) - chance) / max(1 - chance, 1e-9))
