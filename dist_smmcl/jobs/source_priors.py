"""Labelling with the help of a labelled source domain: GSL's predictions are one source of guesses."""

from dataclasses import dataclass

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.change import Change
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.io import Collection, Seeds
from dist_smmcl.jobs.adapt import plan_adaptation, predict_target
from dist_smmcl.learners.priors import Priors
from dist_smmcl.learners.scores import FEWEST_KEPT
from dist_smmcl.store import Held


@dataclass(frozen=True)
class SourceDomain:
    rows: Collection
    seeds: Seeds
    name = "source"
    description = ()

    @property
    def classes(self) -> np.ndarray:
        return self.seeds.classes

    def priors(
        self, work: Workspace, data: Collection | Dataset | Change, dataset: Dataset, settings: Settings
    ) -> Priors:
        """Return GSL's predictions for the target, which must be given as raw views."""
        assert isinstance(data, Collection)
        classes = [str(name) for name in self.classes.tolist()]
        plan_adaptation(self.rows, data, len(classes), settings, work.engine)  # refuses what cannot fit
        blocks = predict_target(work, self.rows, self.seeds, data, settings, dataset.inputs)
        guesses = np.concatenate([block.labels() for block in blocks])
        top = np.concatenate([block.classes.get()[:, :FEWEST_KEPT].copy() for block in blocks])
        probabilities = np.concatenate([block.probabilities.get()[:, :FEWEST_KEPT].copy() for block in blocks])
        return Priors(self.name, classes, Held(guesses), Held(top), Held(probabilities))
