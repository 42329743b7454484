"""From a run's scores to confidence: a temperature, and the chance that a row is of any seeded class at all."""

import numpy as np
from msgspec import Struct
from scipy.special import expit

from dist_smmcl.config.recipe import SupportRecipe

KNOTS = np.linspace(-12, 2, 71)
"""Logarithms of support."""
POWERS = np.geomspace(0.02, 4, 60)


class Calibration(Struct, frozen=True):
    power: float
    """Probabilities are raised to it, and then sum to 1 again."""
    seeded: list[float]
    """The chance that a row is of a seeded class, at each of the KNOTS."""
    far: float
    """The squared distance to its neighbours from which a row loses support."""

    def seeded_chance(self, support: np.ndarray) -> np.ndarray:
        return np.interp(_logs(support), KNOTS, self.seeded).astype(np.float32)

    def __call__(self, probabilities: np.ndarray, support: np.ndarray, classes: int) -> np.ndarray:
        """Return the calibrated top `probabilities` of some rows. What they lack of 1 is for none of these classes."""
        return tempered(probabilities, self.power, classes) * self.seeded_chance(support)[:, None]


def tempered(probabilities: np.ndarray, power: float, classes: int) -> np.ndarray:
    """Raise each row's top probabilities to a power. The other classes share the rest evenly."""
    others = classes - probabilities.shape[1]
    raised = np.power(probabilities, np.float32(power))
    totals = raised.sum(1, keepdims=True)
    if others > 0:
        rest = np.maximum(1 - probabilities.sum(1, keepdims=True), 0) / others
        totals += others * np.minimum(rest, probabilities[:, -1:]) ** np.float32(power)
    return raised / np.maximum(totals, 1e-30)


def power_for(probabilities: np.ndarray, weights: np.ndarray, classes: int, accuracy: float) -> float:
    """Return the power at which the rows' weighted mean confidence is `accuracy`."""
    means = [np.average(tempered(probabilities, power, classes)[:, 0], weights=weights) for power in POWERS]
    return float(np.exp(np.interp(accuracy, np.maximum.accumulate(means), np.log(POWERS))))


def fit_seeded_chance(of_seeds: np.ndarray, of_rows: np.ndarray, recipe: SupportRecipe) -> np.ndarray:
    """Return the chance of a seeded class at each of the KNOTS, from the support of withheld seeds and of random rows.

    Seeds are all of seeded classes, so rows with a support that seeds seldom have are not. The chance is a logistic
    curve m of log support, under which a seed is as likely as m over the rows' mean m. This is its posterior mean.
    """
    middles, slopes = (each.ravel() for each in np.meshgrid(np.linspace(-8, -0.5, 31), [1.5, 3.0, 6.0]))
    curves = expit(slopes[:, None] * (KNOTS - middles[:, None])) / expit(-slopes * middles)[:, None]
    curves = np.clip(curves, recipe.least_chance, 1)  # a row with the usual support is in no doubt
    edges = np.r_[-np.inf, (KNOTS[1:] + KNOTS[:-1]) / 2, np.inf]
    seeds, rows = (np.histogram(_logs(each), edges)[0] for each in (recipe.seed_discount * of_seeds, of_rows))
    seeded_share = (curves @ rows + 1) / (rows.sum() + 1)
    posterior = np.log(curves) @ seeds - (seeds.sum() - recipe.prior_seeds) * np.log(seeded_share)
    weights = np.exp(posterior - posterior.max())
    return np.minimum(weights @ curves / weights.sum() / recipe.certain, 1)


def _logs(support: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(support, 1e-30))
