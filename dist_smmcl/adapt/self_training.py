"""Label guidance on leave-one-out scores, with or without a transport step.

One ridge regression is fitted to the source's labels and the target's soft labels. A target row's next label comes
from the fit without that row, so that no row can confirm itself.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import log_softmax

from dist_smmcl.adapt.calibration import blend
from dist_smmcl.adapt.ridge import centred_targets, discriminant, left_out
from dist_smmcl.config.adaptation_recipe import AdaptationRecipe, SelfTrainingRecipe
from dist_smmcl.importing import IMPORTING
from dist_smmcl.linalg.affine import Affine


@dataclass(frozen=True)
class Trained:
    classifier: Affine
    source_loss: float
    """Log-loss on left-out source rows. Wrong target labels contradict the source's, and so raise it."""


class SelfTraining:
    """Each domain's rows are centred on their own mean. With no intercept, no class can grow by being large."""

    def __init__(self, source: np.ndarray, labels: np.ndarray, target: np.ndarray, recipe: AdaptationRecipe) -> None:
        self._recipe = recipe
        self._source, self._labels, self._target = source, labels, target
        gram = (source.T @ source + target.T @ target).astype(float) + recipe.self_training.penalty * np.eye(
            source.shape[1]
        )
        self._inverse = linalg.inv(gram, assume_a="pos").astype(source.dtype)
        self._leverages = [np.einsum("ij,ij->i", rows @ self._inverse, rows) for rows in (source, target)]
        self._known = centred_targets(labels, source.dtype)
        self._pull = source.T @ self._known

    def run(self, with_transport: bool) -> Trained:
        recipe = self._recipe.self_training
        shares = np.bincount(self._labels) / len(self._labels)
        weights, scores = self._fit(np.zeros((len(self._target), len(shares)), self._target.dtype))
        for number in range(recipe.rounds):
            logs = log_softmax(scores * (recipe.inverse_temperature / (float(scores.std()) or 1)), axis=1)
            soft = (
                transported(logs, shares, recipe)
                if with_transport and number < recipe.transport_rounds
                else np.exp(logs)
            )
            weights, scores = self._fit((soft - soft.mean(0)).astype(scores.dtype))
        source_scores = left_out(self._source @ weights, self._known, self._leverages[0])
        unmasked, own = discriminant(
            np.vstack([source_scores, scores]), np.append(self._labels, soft.argmax(1)), self._recipe
        )
        return Trained(
            unmasked.after(Affine.linear(weights)),
            blend([own[: len(self._labels)]], self._labels, shares, self._recipe)[1],
        )

    def _fit(self, guessed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights, and the target's leave-one-out scores."""
        weights = self._inverse @ (self._pull + self._target.T @ guessed)
        return weights, left_out(self._target @ weights, guessed, self._leverages[1])


def transported(logs: np.ndarray, shares: np.ndarray, recipe: SelfTrainingRecipe) -> np.ndarray:
    """Carry each row's unit of mass to the classes, at a cost of minus its log-probabilities.

    The classes are asked for their `shares`, but may depart from them at a price per unit of KL divergence.
    The plan is rows × classes: no row is compared with another.
    """
    with IMPORTING:
        from ot.unbalanced import sinkhorn_knopp_unbalanced

    costs = np.minimum(-logs, 50, dtype=float)
    plan = sinkhorn_knopp_unbalanced(
        np.ones(len(costs)),
        shares * len(costs),
        costs,
        reg=1.0,
        reg_m=(float("inf"), recipe.share_price),
        c=np.broadcast_to(1.0, costs.shape),  # POT's default reference plan would count the shares twice
        numItermax=recipe.sinkhorn_steps,
    )
    return plan / plan.sum(1, keepdims=True)
