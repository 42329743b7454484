"""The default's last models and their fusion, in the form that labels rows which were not in the run."""

import numpy as np
from msgspec import Struct

from dist_smmcl.learners.ensemble import Models
from dist_smmcl.learners.fusion import Fusion
from dist_smmcl.learners.kernel_ridge import RidgePredictor
from dist_smmcl.learners.projection import StoredMetric
from dist_smmcl.learners.propagation import VotePredictor
from dist_smmcl.learners.supervised import ForestPredictor, LinearPredictor
from dist_smmcl.linalg.nystrom import Metric
from dist_smmcl.store import ArrayWriter, Ref

AnyPredictor = RidgePredictor | VotePredictor | LinearPredictor | ForestPredictor
"""The kinds that a store can hold."""


class InductiveModel(Struct, frozen=True):
    predictors: dict[str, AnyPredictor]
    fusion: Fusion
    bias: Ref
    metric: StoredMetric
    """Under which a new row's neighbours are ranked."""
    classes: Ref | None = None
    """The run's number for each class, once there is a run."""

    @classmethod
    def of(
        cls, models: Models, fusion: Fusion, bias: np.ndarray, metric: Metric, writer: ArrayWriter
    ) -> InductiveModel:
        predictors: dict = {
            name: each.predictor.written(writer) for name, each in models.by_name.items() if each.predictor
        }
        return cls(predictors, fusion, writer.put(bias), StoredMetric.of(metric, writer))

    def probabilities(self, points: np.ndarray, votes: np.ndarray) -> np.ndarray:
        """Return (rows, classes). The `votes` of a row's neighbours sum to 1; without any, the row is all zero."""
        taught = slice(None) if self.classes is None else self.classes.get()
        scores = {name: predictor.load()(points, votes[:, taught]) for name, predictor in self.predictors.items()}
        probabilities = np.zeros_like(votes)
        probabilities[:, taught] = self.fusion.probabilities(scores, self.bias.get()) * votes.any(1, keepdims=True)
        return probabilities
