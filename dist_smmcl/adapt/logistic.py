"""Logistic regression, which tells similar classes apart better than least squares does, at a higher cost."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dist_smmcl.adapt.calibration import blend
from dist_smmcl.adapt.domain import draw_evenly
from dist_smmcl.config.adaptation_recipe import AdaptationRecipe
from dist_smmcl.linalg.affine import Affine
from dist_smmcl.linalg.crew import Crew
from dist_smmcl.linalg.logistic import fit_logistic


def with_logistic(
    supervise: Callable[[], tuple[Affine, np.ndarray]],
    rows: np.ndarray,
    labels: np.ndarray,
    recipe: AdaptationRecipe,
    rng: np.random.Generator,
    crew: Crew,
) -> Affine:
    """Blend logistic regression into what `supervise` fits: log-likelihoods, and their scores of left-out rows."""
    classes = int(labels.max()) + 1
    most = max(recipe.logistic_products // (rows.shape[1] * classes), recipe.rows_per_class * classes)
    taught = draw_evenly(labels, min(int(recipe.taught_share * len(rows)), most), rng)
    withheld = np.setdiff1d(np.arange(len(rows)), taught)
    if len(withheld) < recipe.fewest_withheld:
        return supervise()[0]

    def likelihoods(kept: np.ndarray | slice) -> Affine:
        return fit_logistic(rows[kept], labels[kept], recipe.logistic_penalty, recipe.logistic_steps).plus(
            -np.log(np.bincount(labels[kept]))
        )

    fits: list[Callable] = [supervise, partial(likelihoods, taught)]
    fits += [partial(likelihoods, slice(None))] * (len(rows) <= most)
    (supervised, held_out), *logistic = crew.map(lambda number: fits[number](), len(fits))
    factors, _ = blend([held_out[withheld], logistic[0](rows[withheld])], labels[withheld], np.bincount(labels), recipe)
    return Affine.mixed(factors.tolist(), [supervised, logistic[-1]])
