"""Class names as a source of guesses: a row's scores are the cosines of its text with them."""

from dataclasses import dataclass, replace

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.io.class_names import ClassNames
from dist_smmcl.io.guesses import ScoreKind, guessed_scores
from dist_smmcl.jobs.class_names import class_name_scores
from dist_smmcl.jobs.guesses import Data, score_priors
from dist_smmcl.learners.priors import Priors


@dataclass(frozen=True)
class NamedClasses:
    names: ClassNames
    name = "class names"

    @property
    def classes(self) -> np.ndarray:
        return self.names.classes

    @property
    def description(self) -> list[str]:
        return [self.names.description]

    def priors(self, work: Workspace, data: Data, dataset: Dataset, settings: Settings) -> Priors:
        cosines, rows = class_name_scores(work, dataset, self.names.texts, settings), np.arange(dataset.size)
        guesses = guessed_scores(
            self.name, self.names.origin, self.classes, rows, lambda start, stop: cosines[start:stop]
        )
        return score_priors(work, replace(guesses, kind=ScoreKind.SIMILARITIES), dataset, settings)
