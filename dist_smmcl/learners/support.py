"""Support: how well the seeds account for each row. It is low in a class that has no seed, and far from all rows.

It has two parts: the seed mass that reaches the row, beside what a row of its class usually gets, and how like the row
and its neighbours are to the seeds of their classes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dist_smmcl.cluster.blocks import by_block
from dist_smmcl.cluster.solve import solve
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.graph.laplacian import laplacian_system
from dist_smmcl.graph.right_sides import OneHotRightSide
from dist_smmcl.learners.folds import make_folds
from dist_smmcl.learners.likeness import LikenessRightSide
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.propagation import Walk
from dist_smmcl.linalg.simd import SIMD_WIDTH
from dist_smmcl.store import ArrayWriter

TOLERANCE = 1e-3
LEAST = 0.002
"""Less mass is lost in the solver's tolerance."""


@dataclass(frozen=True)
class Support:
    values: np.ndarray
    """For each position. The mean is 1."""
    withheld: np.ndarray
    """Positions of seeds."""
    withheld_values: np.ndarray
    """What each of those gets from the other seeds, which shows what rows of the seeded classes get."""
    far: float
    """The squared distance to its neighbours from which a row loses support."""


def measure_support(work: Workspace, problem: Problem, labels: np.ndarray) -> Support:
    """`labels` are the run's. Each solve has a column for every fold of the seeds, at the cost of one."""
    recipe, seeds = problem.recipe.support, problem.seeds
    folds = make_folds(problem, SIMD_WIDTH - 1, complete=True)
    columns = np.where(seeds >= 0, np.int16(len(folds)), np.int16(-1))
    for number, fold in enumerate(folds):
        columns[problem.with_near_copies(fold)] = number
    withheld = np.sort(np.concatenate([np.zeros(0, int), *folds]))
    labels = np.where(seeds >= 0, seeds, labels)
    inferred = (labels >= 0) & (seeds < 0)
    with work.scratch() as writer:
        graph = problem.graphs.combined(work, writer)
        spread = _Spreader(work, problem, graph, labels, columns, len(folds), withheld, writer)
        values, of_seeds = (np.maximum(each, LEAST) ** recipe.mass_power for each in spread.mass(inferred))
        if problem.dataset.names and inferred.any():
            likeness, seeds_likeness = spread.likeness()
            low, middle, high = np.quantile(likeness[inferred], [0.16, 0.5, 0.84])
            for each, own in (values, likeness), (of_seeds, seeds_likeness):
                deviations = (own - middle) / max((high - low) / 2, recipe.least_spread)
                each *= np.exp(recipe.likeness_power * np.clip(deviations, *recipe.deviations))
    distances = _neighbour_distances(work, problem)
    far = recipe.far * float(np.quantile(distances[labels >= 0], 0.99))
    scale = closeness(distances, far) * (labels >= 0) / (values[inferred].mean() if inferred.any() else 1)
    return Support((values * scale).astype(np.float32), withheld, of_seeds * scale[withheld], far)


@dataclass(frozen=True)
class _Spreader:
    """Each method returns a value for every position, and one for each `withheld` seed as if it were no seed."""

    work: Workspace
    problem: Problem
    graph: Adjacency
    labels: np.ndarray
    columns: np.ndarray
    """The fold of each seed, and the number of `folds` for those that are in none."""
    folds: int
    withheld: np.ndarray
    writer: ArrayWriter

    def mass(self, inferred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        problem, labels, classes, counts = self.problem, self.labels, self.problem.classes, self.problem.seed_counts()
        # A seed weighs as much as the rows that it stands for, so that a large class does not look unsupported.
        strengths = np.bincount(labels[labels >= 0], minlength=classes) / np.maximum(counts, 1)
        side = OneHotRightSide.of(
            self.columns, strengths.astype(problem.settings.dtype)[labels], self.graph.bounds, self.writer
        )
        damping = max(problem.recipe.support.damping, Walk.of(problem).damping)
        mass, by_fold = self._solve(side, damping, lambda potentials: np.maximum(potentials, 0).sum(1))
        by_fold[np.arange(len(by_fold)), self.columns[self.withheld]] = 0
        # A class's other seeds make up for the one that is withheld.
        others = np.maximum(by_fold, 0).sum(1) * (counts / np.maximum(counts - 1, 1))[labels[self.withheld]]
        scale = np.sqrt(self.graph.degrees.get())
        totals, sizes = (np.bincount(labels[inferred], each, classes) for each in ((mass * scale)[inferred], None))
        if totals.any():
            scale /= ((totals + totals.sum() / sizes.sum()) / (sizes + 1))[labels]
        return mass * scale, others * scale[self.withheld]

    def likeness(self) -> tuple[np.ndarray, np.ndarray]:
        damping = self.problem.recipe.support.smoothing
        weights = self.graph.degrees.get() * ((1 - damping) / damping)
        side = LikenessRightSide.of(
            self.work, self.problem, self.labels, self.columns, self.folds, weights, self.writer
        )
        likeness, by_fold = self._solve(side, damping, lambda potentials: potentials[:, -1].copy())
        return likeness, by_fold[np.arange(len(by_fold)), self.columns[self.withheld]]

    def _solve(
        self, side: Callable[[int, slice], np.ndarray], damping: float, summarise: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a summary of each row's columns, and all the columns of the withheld seeds."""
        graph, withheld = self.graph, self.withheld
        system = laplacian_system(graph, graph.degrees.get() / damping, side, self.folds + 1, TOLERANCE, self.writer)
        (solution,) = solve(self.work, [system], self.writer)

        def gather(block: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            potentials = solution.block(block)
            return summarise(potentials), potentials[rows]

        parts = by_block(withheld, graph.bounds)
        rows = [withheld[part] - start for part, start in zip(parts, graph.bounds, strict=False)]
        summaries, by_fold = zip(*self.work.map(gather, range(len(rows)), rows), strict=True)
        return np.concatenate(summaries), np.concatenate(by_fold)


def closeness(squared: np.ndarray, far: float) -> np.ndarray:
    """Return 1 up to the squared distance `far`, and then ever less."""
    return np.square(np.minimum(far / np.maximum(squared, 1e-30), 1)) if far else np.ones(len(squared))


def mean_distance(squared: np.ndarray, count: int) -> np.ndarray:
    """Return the mean of each row's first squared distances, or 0 without any."""
    exists = np.isfinite(squared[:, :count])
    return np.where(exists, squared[:, :count], 0).sum(1) / np.maximum(exists.sum(1), 1).astype(squared.dtype)


def _neighbour_distances(work: Workspace, problem: Problem) -> np.ndarray:
    neighbours, count = problem.graphs.neighbours, problem.settings.n_neighbors
    if neighbours is None:
        return np.zeros(problem.dataset.size, np.float32)
    return np.concatenate(work.map(lambda block: mean_distance(block.get(), count), neighbours.squared))
