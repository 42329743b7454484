"""Fusing the learners: a weighted sum of their scores, and a pull towards the classes' shares."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from scipy import sparse

from dist_smmcl.config.recipe import FusionRecipe, Recipe
from dist_smmcl.linalg.class_shares import ShareCorrection
from dist_smmcl.linalg.stacking import Stacker, softmax

STANDING = "ridge", "graph", "given", "priors"
"""The learners that always run, if the input allows."""


class Fusion(Struct, frozen=True):
    weights: dict[str, float]
    """Of the learners, by name."""
    inverse_temperature: float
    """The factor that makes the weighted sum of their scores log-probabilities."""

    def probabilities(self, scores: Mapping[str, np.ndarray], bias: np.ndarray | float = 0.0) -> np.ndarray:
        """Return (rows, classes), from each learner's scores of that shape and a term per class."""
        names = [name for name in self.weights if name in scores]
        stacked = np.stack([scores[name] for name in names])
        weights = self.inverse_temperature * np.array([self.weights[name] for name in names])
        return softmax(np.tensordot(weights.astype(stacked.dtype), stacked, 1) + self.inverse_temperature * bias)


def fit_fusion(scores: Mapping[str, np.ndarray], labels: np.ndarray, usual: Fusion) -> Fusion:
    """Fit on the learners' `scores` of withheld seeds. With few of those, the result stays near the `usual` one."""
    stacker = Stacker(np.stack([scores[name] for name in usual.weights]), labels)
    weights, inverse_temperature = stacker.fit_around(np.array(list(usual.weights.values())))
    return Fusion(dict(zip(usual.weights, weights.tolist(), strict=True)), inverse_temperature)


def choose_fusion(scores: Mapping[str, np.ndarray], labels: np.ndarray, recipe: Recipe) -> Fusion:
    """Fuse the STANDING learners, and add each other one that makes the labels clearly more likely."""
    weights = recipe.fusion.usual_weights()
    usual = {name: weights[name] for name in scores if name in STANDING}
    if not len(labels) or not recipe.fusion.fitted:
        return Fusion(usual, 1.0)

    def tried(usual: dict[str, float]) -> tuple[float, Fusion]:
        fusion = fit_fusion(scores, labels, Fusion(usual, 1.0))
        return np.log(fusion.probabilities(scores)[np.arange(len(labels)), labels] + 1e-6).sum(), fusion

    best, fusion = tried(usual)
    alone = {name: tried(usual | {name: weights[name]}) for name in scores if name not in usual}
    for number, name in enumerate(sorted(alone, key=lambda name: -alone[name][0])):
        likelihood, larger = tried(usual | {name: weights[name]}) if number else alone[name]
        if likelihood < best + recipe.candidates.least_gain:
            break
        best, fusion, usual = likelihood, larger, usual | {name: weights[name]}
    return fusion


def class_bias(
    classes: np.ndarray,
    scores: np.ndarray,
    copies: np.ndarray,
    seed_counts: np.ndarray,
    shares: np.ndarray | None,
    recipe: FusionRecipe,
) -> np.ndarray:
    """Return a term per class that moves a sample's predicted shares towards `shares`.

    `classes` and `scores` are the sample's top classes, and each row stands for its `copies`. Without `shares`, those
    of the seeds stand in, but only as far as the predictions bear them out: seeds are often no fair sample.
    """
    count, strength = len(seed_counts), 1.0
    if shares is None:
        shares = seed_counts / seed_counts.sum()
        seen = np.bincount(classes[:, 0], copies, count) + 1.0
        seen /= seen.sum()
        divergence = ((seen - shares) * np.log(seen / shares)).sum()
        strength = recipe.balance / (1 + (divergence / recipe.trusted_divergence) ** 4)
    return ShareCorrection(top_likelihoods(classes, scores, count), shares, copies).matching(strength)


def top_likelihoods(classes: np.ndarray, scores: np.ndarray, count: int) -> sparse.csr_array:
    """Return the softmax of each row's top `scores`, among `count` classes."""
    starts = np.arange(len(classes) + 1) * classes.shape[1]
    return sparse.csr_array((softmax(scores.astype(float)).ravel(), classes.ravel(), starts), (len(classes), count))
