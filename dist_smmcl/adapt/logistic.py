"""Logistic regression, which tells similar classes apart better than least squares does, at a higher cost."""

import numpy as np

from dist_smmcl.adapt.calibration import blend
from dist_smmcl.adapt.domain import draw_evenly
from dist_smmcl.config.adaptation_recipe import AdaptationRecipe
from dist_smmcl.linalg.affine import Affine
from dist_smmcl.linalg.logistic import fit_logistic


def with_logistic(
    supervised: Affine,
    held_out: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    recipe: AdaptationRecipe,
    rng: np.random.Generator,
) -> Affine:
    """Blend logistic regression into the log-likelihoods `supervised`, whose scores of left-out rows are `held_out`."""
    classes = held_out.shape[1]
    most = max(recipe.logistic_products // (rows.shape[1] * classes), recipe.rows_per_class * classes)
    taught = draw_evenly(labels, min(int(recipe.taught_share * len(rows)), most), rng)
    withheld = np.setdiff1d(np.arange(len(rows)), taught)
    if len(withheld) < recipe.fewest_withheld:
        return supervised

    def likelihoods(kept: np.ndarray | slice) -> Affine:
        return fit_logistic(rows[kept], labels[kept], recipe.logistic_penalty, recipe.logistic_steps).plus(
            -np.log(np.bincount(labels[kept]))
        )

    logistic = likelihoods(taught)
    factors, _ = blend([held_out[withheld], logistic(rows[withheld])], labels[withheld], np.bincount(labels), recipe)
    return Affine.mixed(factors.tolist(), [supervised, likelihoods(slice(None)) if len(rows) <= most else logistic])
