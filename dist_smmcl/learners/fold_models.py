"""The learners as the cross-validation fits them. With many seeds, the first fold's models also serve as round 0."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import linalg

from dist_smmcl.learners.ensemble import Ensemble, Models
from dist_smmcl.learners.folds import Split, make_folds
from dist_smmcl.learners.protocol import BlockScorer, FeatureModel, Model, Rows, TrainingLabels
from dist_smmcl.linalg.affine import Affine
from dist_smmcl.store import Ref

DAMPING = 1e-4
"""Of the least squares, in mean variances. Joined columns can be collinear."""


class FoldModels:
    """They are fitted when first asked for, and kept until they are released or the context ends."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        self.folds = make_folds(ensemble.problem, ensemble.problem.recipe.fusion.folds)
        self._fitted: list[Models] = []
        self._scratch = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        self._fitted = []
        self._scratch.close()

    def fitted(self) -> list[Models]:
        """Return the models of each fold."""
        if not self._fitted:
            ensemble, problem = self.ensemble, self.ensemble.problem
            writer = self._scratch.enter_context(ensemble.work.scratch())
            splits = (Split.of(problem, fold) for fold in self.folds)
            trainings = [TrainingLabels.of_seeds(split.seeds, problem.prior_weights) for split in splits]
            self._fitted = ensemble.fit(trainings, ensemble.geometry(None, writer), writer)
        return self._fitted

    def stand_in(self, names: Collection[str]) -> Models:
        """Return the first fold's models of these learners, each replaced by a linear map where that does as well."""
        models = self.fitted()[0]
        chosen = {name: model for name, model in models.by_name.items() if name in names}
        problem, seeds = self.ensemble.problem, self.ensemble.seed_features
        recipe = problem.recipe.curriculum
        if seeds is not None and problem.dataset.size >= recipe.stand_in_rows:
            withheld = np.flatnonzero(np.isin(seeds.rows, self.folds[0]))
            others = np.setdiff1d(np.arange(len(seeds.rows)), withheld)
            others = others[np.argsort(problem.keys[seeds.rows[others]], kind="stable")[: recipe.imitated_rows]]
            test = _Test(seeds.points, seeds.sample, others, withheld, problem.seeds[seeds.rows[withheld]])
            costly = {name: model for name, model in chosen.items() if isinstance(model, FeatureModel)}
            imitate = partial(_imitated, test=test, share=recipe.stand_in_accuracy)
            chosen |= zip(costly, self.ensemble.work.map(imitate, costly.values()), strict=True)
        return replace(models, by_name=chosen)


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
    if not len(test.withheld):
        return model
    predict, withheld = model.predictor.load(), test.seeds.get()[test.withheld]
    points = np.vstack([test.seeds.get()[test.shown], test.sample])
    scores, centred = predict(points, None), points - points.mean(0)
    gram = (centred.T @ centred).astype(float)
    gram[np.diag_indices_from(gram)] += DAMPING * np.trace(gram) / len(gram)
    weights = linalg.solve(gram, centred.T @ scores, assume_a="pos", check_finite=False).astype(points.dtype)
    linear = Affine(weights, scores.mean(0) - points.mean(0) @ weights)
    own, imitation = ((each.argmax(1) == test.labels).mean() for each in (predict(withheld, None), linear(withheld)))
    return LinearModel(linear, model.features) if imitation >= share * own else model
