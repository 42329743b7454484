"""Fusing the learners: a weighted sum of their scores, and a pull towards the classes' shares."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from scipy import sparse

from dist_smmcl.config.recipe import FusionRecipe
from dist_smmcl.linalg.class_shares import ShareCorrection
from dist_smmcl.linalg.stacking import Stacker, softmax


class Fusion(Struct, frozen=True):
    weights: dict[str, float]
    """Of the learners, by name."""
    inverse_temperature: float
    """The factor that makes the weighted sum of their scores log-probabilities."""

    def probabilities(self, scores: Mapping[str, np.ndarray], bias: np.ndarray | float = 0.0) -> np.ndarray:
        """Return (rows, classes), from each learner's scores of that shape and a term per class."""
        stacked = np.stack(list(scores.values()))
        weights = self.inverse_temperature * np.array([self.weights[name] for name in scores])
        return softmax(np.tensordot(weights.astype(stacked.dtype), stacked, 1) + self.inverse_temperature * bias)


def fit_fusion(scores: Mapping[str, np.ndarray], labels: np.ndarray, usual: Fusion) -> Fusion:
    """Fit on each learner's `scores` of withheld seeds. With few of them, the result stays near the `usual` one."""
    stacker = Stacker(np.stack(list(scores.values())), labels)
    weights, inverse_temperature = stacker.fit_around(np.array([usual.weights[name] for name in scores]))
    return Fusion(dict(zip(scores, weights.tolist(), strict=True)), inverse_temperature)


def class_bias(
    classes: np.ndarray, scores: np.ndarray, seed_counts: np.ndarray, shares: np.ndarray | None, recipe: FusionRecipe
) -> np.ndarray:
    """Return a term per class that moves a sample's predicted shares towards `shares`.

    `classes` and `scores` are the sample's top classes. Without `shares`, those of the seeds stand in, but only
    as far as the predictions bear them out: seeds are often no fair sample of the collection.
    """
    count, strength = len(seed_counts), 1.0
    if shares is None:
        shares = seed_counts / seed_counts.sum()
        seen = np.bincount(classes[:, 0], minlength=count) + 1.0
        seen /= seen.sum()
        divergence = ((seen - shares) * np.log(seen / shares)).sum()
        strength = recipe.balance / (1 + (divergence / recipe.trusted_divergence) ** 4)
    starts = np.arange(len(classes) + 1) * classes.shape[1]
    entries = softmax(scores.astype(float)).ravel(), classes.ravel(), starts
    return ShareCorrection(sparse.csr_array(entries, (len(classes), count)), shares).matching(strength)
