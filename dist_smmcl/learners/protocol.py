"""What a learner is: it fits on weighted labels, scores blocks of rows, and predicts new rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from msgspec import Struct, structs

from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.linalg.nystrom import PLAIN, Metric
from dist_smmcl.store import ArrayWriter, Ref

type Rows = slice | np.ndarray
type BlockScorer = Callable[[Rows, np.ndarray], np.ndarray | bool]
"""Writes the scores of some of a block's rows into an array (rows, classes), and returns which a label has reached."""


@dataclass(frozen=True)
class TrainingLabels:
    """A class, or -1, and a weight for each position."""

    labels: np.ndarray
    weights: np.ndarray
    is_seed: np.ndarray
    """The other labelled rows were learned."""
    shares: np.ndarray | None = None
    """The collection's class shares, if they are known."""

    @classmethod
    def of_seeds(cls, seeds: np.ndarray, prior_weights: np.ndarray | None = None) -> TrainingLabels:
        weights = (seeds >= 0).astype(np.float32)
        if prior_weights is not None:
            weights = np.where(prior_weights > 0, prior_weights, weights)
        return cls(seeds.copy(), weights, seeds >= 0)


@dataclass(frozen=True)
class Geometry:
    """Which rows are near each other in one round: the metric of the features, and the joint graph under it."""

    graph: Adjacency
    metric: Metric = PLAIN


class Predictor(Struct, frozen=True, tag_field="kind"):
    """A model as a run keeps it."""

    def load(self) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
        """Return a function from rows' features, and the votes of their neighbours, to a score per class."""
        raise NotImplementedError

    def written(self, writer: ArrayWriter) -> Predictor:
        """Return a copy whose arrays outlive the scratch that it was fitted in."""
        arrays = {name: value for name, value in structs.asdict(self).items() if isinstance(value, Ref)}
        return structs.replace(self, **{name: writer.put(ref.get()) for name, ref in arrays.items()})


class Model(Protocol):
    """A fitted learner. It holds only references, so that it is cheap to send to a task."""

    @property
    def predictor(self) -> Predictor | None:
        """The form that scores new rows, if there is one."""

    def scorer(self, block: int) -> BlockScorer: ...


class Learner(Protocol):
    """Scores are on the scale of log-probabilities, up to the weight that the fusion gives the learner's name."""

    def fit(self, trainings: Sequence[TrainingLabels], geometry: Geometry, writer: ArrayWriter) -> Sequence[Model]:
        """Return a model for each set of labels. They are fitted together so that their tasks run side by side."""


@dataclass(frozen=True)
class FeatureModel:
    """The model of any learner that needs only a row's features."""

    predictor: Predictor
    features: list[Ref]

    def scorer(self, block: int) -> BlockScorer:
        features, predict = self.features[block].get(), self.predictor.load()

        def score(rows: Rows, out: np.ndarray) -> bool:
            points = features[rows]
            out[:] = predict(points, None)
            out[~points.any(1)] = 0  # a row that only a graph knows
            return False

        return score
