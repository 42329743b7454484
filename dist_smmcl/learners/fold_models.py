"""The learners as the cross-validation fits them. With many seeds, the first fold's models also serve as round 0."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from dist_smmcl.learners.ensemble import Ensemble, Models
from dist_smmcl.learners.folds import Split, make_folds
from dist_smmcl.learners.imitation import with_stand_ins
from dist_smmcl.learners.protocol import TrainingLabels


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
        return with_stand_ins(self.ensemble, replace(models, by_name=chosen), self.folds[0])
