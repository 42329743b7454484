"""Linear maps in place of costly models of the features, in the rounds that only feed the teachers."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from dist_smmcl.learners.ensemble import Ensemble, Models
from dist_smmcl.learners.protocol import BlockScorer, FeatureModel, Model, Rows
from dist_smmcl.linalg.affine import Affine
from dist_smmcl.store import Ref

DAMPING = 1e-4
"""Of the least squares, in mean variances. Joined columns can be collinear."""


def with_stand_ins(ensemble: Ensemble, models: Models, withheld: np.ndarray | None = None) -> Models:
    """Replace each model of the features by a linear map, where that does nearly as well.

    It is judged on the seeds that were `withheld` from the models, or else by how often it gives their labels.
    """
    problem, seeds, recipe = ensemble.problem, ensemble.seed_features, ensemble.problem.recipe.curriculum
    if seeds is None or problem.dataset.size < recipe.stand_in_rows:
        return models
    if withheld is None and len(seeds.rows) < recipe.stand_in_seeds:
        return models
    is_withheld = np.isin(seeds.rows, [] if withheld is None else withheld)
    shown = np.flatnonzero(~is_withheld)
    shown = shown[np.argsort(problem.keys[seeds.rows[shown]], kind="stable")[: recipe.imitated_rows]]
    test = _Test(seeds.points, seeds.sample, shown, np.flatnonzero(is_withheld), problem.seeds[seeds.rows[is_withheld]])
    costly = {name: model for name, model in models.by_name.items() if isinstance(model, FeatureModel)}
    imitations = ensemble.work.map(partial(_imitated, test=test, share=recipe.stand_in_accuracy), costly.values())
    return replace(models, by_name=models.by_name | dict(zip(costly, imitations, strict=True)))


@dataclass(frozen=True)
class LinearModel:
    scores: Affine
    features: list[Ref]
    predictor: None = None

    def scorer(self, block: int) -> BlockScorer:
        features = self.features[block].get()

        def score(rows: Rows, out: np.ndarray) -> bool:
            out[:] = self.scores(features[rows])
            return False

        return score


@dataclass(frozen=True)
class _Test:
    seeds: Ref
    sample: np.ndarray
    """The features of the seeds, and of random rows."""
    shown: np.ndarray
    withheld: np.ndarray
    """Numbers of seeds."""
    labels: np.ndarray
    """Of the withheld ones."""


def _imitated(model: FeatureModel, test: _Test, share: float) -> Model:
    """Return the linear map that is nearest to the model, if it has this `share` of its accuracy, or else the model."""
    predict, sample, judged, labels = model.predictor.load(), test.sample, test.seeds.get()[test.withheld], test.labels
    if not len(judged):
        sample, judged = np.delete(sample, np.s_[::4], 0), sample[::4]
        labels = predict(judged, None).argmax(1)
    points = np.vstack([test.seeds.get()[test.shown], sample])
    scores, centred = predict(points, None), points - points.mean(0)
    gram = (centred.T @ centred).astype(float)
    gram[np.diag_indices_from(gram)] += DAMPING * np.trace(gram) / len(gram)
    weights = linalg.solve(gram, centred.T @ scores, assume_a="pos", check_finite=False).astype(points.dtype)
    linear = Affine(weights, scores.mean(0) - points.mean(0) @ weights)
    own, imitation = ((each.argmax(1) == labels).mean() for each in (predict(judged, None), linear(judged)))
    return LinearModel(linear, model.features) if imitation >= share * own else model
