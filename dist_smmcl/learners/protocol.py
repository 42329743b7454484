"""What a learner is: it fits on weighted labels, scores blocks of rows, and predicts new rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from msgspec import Struct, structs

from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.linalg.nystrom import PLAIN, Metric
from dist_smmcl.store import ArrayWriter, Ref, Vector

type Rows = slice | np.ndarray
type BlockScorer = Callable[[Rows, np.ndarray], np.ndarray | bool]
"""Writes the scores of some of a block's rows into an array (rows, classes), and returns which a label has reached."""


@dataclass(frozen=True)
class Learned:
    """The rows that a round has admitted."""

    labels: Vector
    """A class or -1. At a seed it does not count."""
    counts: np.ndarray
    weights: np.ndarray
    """For each class: its learned rows, and the weight of one."""


@dataclass(frozen=True)
class TrainingLabels:
    """Seeds with their classes and weights, and any learned rows."""

    rows: np.ndarray
    """Ascending positions."""
    labels: np.ndarray
    weights: np.ndarray
    shares: np.ndarray | None = None
    """The collection's class shares, if they are known."""
    learned: Learned | None = None

    @classmethod
    def of_seeds(cls, seeds: np.ndarray, prior_weights: np.ndarray | None = None) -> TrainingLabels:
        """Both arrays have an entry for each position."""
        rows = np.flatnonzero(seeds >= 0)
        weights = np.ones(len(rows), np.float32)
        if prior_weights is not None:
            weights = np.where(prior_weights[rows] > 0, prior_weights[rows], weights)
        return cls(rows, seeds[rows], weights)

    def among(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return which of some ascending positions are seeds, by their numbers, and their labels and weights."""
        _, numbers, own = np.intersect1d(rows, self.rows, assume_unique=True, return_indices=True)
        return numbers, self.labels[own], self.weights[own]

    def mass(self, classes: int) -> np.ndarray:
        """Return the weight of all rows of each class."""
        mass = np.bincount(self.labels, self.weights, classes)
        return mass if self.learned is None else mass + self.learned.counts * self.learned.weights

    def seed_vector(self, bounds: Sequence[int]) -> Vector:
        """Return the class of each seed, and -1 elsewhere."""
        return Vector.scattered(self.rows, self.labels, -1, bounds)

    def by_position(self, bounds: Sequence[int]) -> tuple[Vector, Vector]:
        """Return a class or -1, and a weight, for each position."""
        seeds, weights = self.seed_vector(bounds), Vector.scattered(self.rows, self.weights, 0, bounds)
        if self.learned is None:
            return seeds, weights
        of_class, learned = np.append(self.learned.weights, 0).astype(np.float32), self.learned.labels
        return (
            seeds.map(lambda seeds, learned: np.where(seeds >= 0, seeds, learned), learned),
            seeds.map(lambda seeds, own, learned: np.where(seeds >= 0, own, of_class[learned]), weights, learned),
        )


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
