"""What a method is asked to label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import Recipe
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.dataset.census import Copies, draw
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.graph.hops import HopDistances, hop_distances
from dist_smmcl.graph.laplacian import combine
from dist_smmcl.graph.neighbours import Neighbours
from dist_smmcl.learners.prior_learner import PriorLearner
from dist_smmcl.store import ArrayWriter, Vector


@dataclass(frozen=True)
class Graphs:
    """Those that a method works on."""

    joint: Adjacency | None
    """Of the joined views."""
    views: list[Adjacency]
    neighbours: Neighbours | None = None
    """In the joined views, for another metric to re-rank."""
    further: Sequence[Adjacency] = ()
    """Those in the joint graph that the features cannot show."""

    @property
    def all(self) -> list[Adjacency]:
        return self.views if self.joint is None else [self.joint, *self.views]

    def combined(self, work: Workspace, writer: ArrayWriter) -> Adjacency:
        """Return one graph over all views."""
        return self.joint or combine(work, self.views, writer)


@dataclass(frozen=True)
class Problem:
    """Vectors have one entry per position. Tasks get references to parts of them, never the problem itself."""

    key: str
    settings: Settings
    dataset: Dataset
    graphs: Graphs
    classes: int
    seeds: np.ndarray
    """The class of each seed, and -1 elsewhere. Audit rows are not among the seeds."""
    hops: HopDistances
    shares: np.ndarray | None
    """The collection's class shares, if the user knows them."""
    prior_weights: np.ndarray | None
    """The weight of each seed that is only a guess, and zero elsewhere."""
    keys: np.ndarray
    """A random number in [0, 1] for each position, by which all samples of rows are drawn."""
    featured: np.ndarray
    """Which positions have a view of features."""
    copies: Copies
    """Of identical rows, only the first has edges, or is a seed."""
    near_copies: np.ndarray
    """Seeds that are near copies of an earlier one, and that one, shape (2, seeds)."""
    priors: PriorLearner | None = None

    @property
    def recipe(self) -> Recipe:
        return self.settings.recipe

    def real_seeds(self) -> np.ndarray:
        """Return `seeds` without the priors, which can neither score a learner nor be sure of their label."""
        return self.seeds if self.prior_weights is None else np.where(self.prior_weights > 0, np.int16(-1), self.seeds)

    def distinct_seeds(self) -> np.ndarray:
        """Return the real seeds without the near copies."""
        return without(self.real_seeds(), self.near_copies[0])

    def with_near_copies(self, rows: np.ndarray) -> np.ndarray:
        return np.append(rows, self.near_copies[0, np.isin(self.near_copies[1], rows)])

    def seed_counts(self) -> np.ndarray:
        """Return each class's seeds, priors included."""
        return class_counts(self.seeds, self.classes)

    def candidates(self) -> np.ndarray:
        """Return a mask of the positions that are to be inferred."""
        return (self.hops.nearest_seed >= 0) & (self.real_seeds() < 0)

    def sample(self, count: int) -> np.ndarray:
        """Return up to `count` random candidates. Each stands for its copies."""
        return draw(self.candidates(), self.keys, count)

    def cut(self, values: np.ndarray) -> Vector:
        return Vector.cut(values, self.dataset.bounds)

    def with_seeds(self, work: Workspace, seeds: np.ndarray) -> Problem:
        return replace(self, seeds=seeds, hops=hop_distances(work, self.graphs.all, seeds))


def class_counts(labels: np.ndarray, classes: int) -> np.ndarray:
    """Return how many rows have each class. -1 is none."""
    return np.bincount(labels[labels >= 0], minlength=classes)


def without(seeds: np.ndarray, withheld: np.ndarray) -> np.ndarray:
    rest = seeds.copy()
    rest[withheld] = -1
    return rest
