"""What a method is asked to label."""

from dataclasses import dataclass, replace

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.graph.hops import HopDistances, hop_distances
from dist_smmcl.graph.laplacian import combine
from dist_smmcl.graph.neighbours import Neighbours
from dist_smmcl.store import ArrayWriter


@dataclass(frozen=True)
class Problem:
    """Vectors have one entry per position. Tasks get references to parts of them, never the problem itself."""

    key: str
    settings: Settings
    dataset: Dataset
    graphs: list[Adjacency]
    classes: int
    seeds: np.ndarray
    """The class of each seed, and -1 elsewhere. Audit rows are not among the seeds."""
    hops: HopDistances
    shares: np.ndarray | None
    """The collection's class shares, if the user knows them."""
    neighbours: Neighbours | None
    """In the joined views, for the guided metric to re-rank."""
    prior_weights: np.ndarray | None = None
    """The weight of each seed that is only another model's prediction, and zero elsewhere."""

    def real_seeds(self) -> np.ndarray:
        """Return `seeds` without the soft ones, which can neither score a learner nor be sure of their label."""
        return self.seeds if self.prior_weights is None else np.where(self.prior_weights > 0, np.int16(-1), self.seeds)

    def joint_graph(self, work: Workspace, writer: ArrayWriter) -> Adjacency:
        """Return one graph over all views. Only the paper's method has none of its own."""
        return combine(work, self.graphs if self.settings.preset == "paper" else self.graphs[:1], writer)

    def random_keys(self) -> np.ndarray:
        """Return a random number in [0, 1) per position, by which all samples of rows are drawn."""
        return np.random.default_rng(self.settings.random_state).random(len(self.seeds), np.float32)

    def withholding(self, rows: np.ndarray) -> Problem:
        """Return the problem as it would be if `rows` were not seeds."""
        seeds = self.seeds.copy()
        seeds[rows] = -1
        return replace(self, seeds=seeds, hops=hop_distances(self.graphs, seeds))
