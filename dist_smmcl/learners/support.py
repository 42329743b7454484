"""Support: how well the seeds account for each row. It is low in a class that has no seed, and far from all rows.

It has two parts: the seed mass that reaches the row, beside what a row of its class usually gets, and how like the row
and its neighbours are to the seeds of their classes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dist_smmcl.cluster.blocks import by_block, stored, summed, take
from dist_smmcl.cluster.solve import solve
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import SupportRecipe
from dist_smmcl.dataset.census import draw
from dist_smmcl.graph.laplacian import damped_degrees, laplacian_system
from dist_smmcl.graph.right_sides import OneHotRightSide
from dist_smmcl.learners.folds import make_folds
from dist_smmcl.learners.likeness import LikenessRightSide
from dist_smmcl.learners.problem import Problem, class_counts
from dist_smmcl.learners.propagation import Walk
from dist_smmcl.learners.protocol import TrainingLabels
from dist_smmcl.linalg.simd import SIMD_WIDTH
from dist_smmcl.store import ArrayWriter, Ref, Vector

TOLERANCE = 1e-3
LEAST = 0.002
"""Less mass is lost in the solver's tolerance."""


@dataclass(frozen=True)
class Support:
    values: Vector
    """The mean is 1."""
    withheld: np.ndarray
    """Ascending positions of seeds."""
    withheld_values: np.ndarray
    """What each of those gets from the other seeds, which shows what rows of the seeded classes get."""
    far: float
    """The squared distance to its neighbours from which a row loses support."""


def measure_support(work: Workspace, problem: Problem, learned: Vector, writer: ArrayWriter) -> Support:
    """`learned` has the run's labels. Each solve has a column for every fold of the seeds, at the cost of one."""
    recipe, bounds = problem.recipe.support, problem.dataset.bounds
    seeds = TrainingLabels.of_seeds(problem.seeds).seed_vector(bounds)
    labels = stored(work, seeds.map(lambda seeds, learned: np.where(seeds >= 0, seeds, learned), learned), writer)
    with work.scratch() as scratch:
        spread = _Spreader(work, problem, labels, scratch)
        mass, seeds_mass = spread.mass()
        likeness, seeds_likeness = (
            spread.likeness() if problem.dataset.names else (mass.map(np.zeros_like), 0 * seeds_mass)
        )
        parts = mass.map(lambda *parts: np.column_stack(parts), likeness, _neighbour_distances(problem), labels)
        sample = draw(problem.hops.nearest_seed >= 0, problem.keys, recipe.rows)
        sampled, of_seeds = np.split(take(work, parts.block, bounds, np.append(sample, spread.withheld)), [len(sample)])
        of_seeds[:, 0], of_seeds[:, 1] = seeds_mass, seeds_likeness
        formula = _Formula.fit(sampled, problem.seeds[sample] >= 0, recipe)
        return Support(stored(work, parts.map(formula), writer), spread.withheld, formula(of_seeds), formula.far)


@dataclass(frozen=True)
class _Formula:
    """Support from a row's parts: mass, likeness, the mean squared distance to its neighbours, and its label."""

    recipe: SupportRecipe
    far: float
    usual_likeness: float = 0.0
    spread: float = np.inf
    mean: float = 1.0

    @classmethod
    def fit(cls, parts: np.ndarray, is_seed: np.ndarray, recipe: SupportRecipe) -> _Formula:
        _, likeness, distances, labels = parts.T
        formula, inferred = cls(recipe, 0.0), (labels >= 0) & ~is_seed
        if inferred.any():
            low, middle, high = np.quantile(likeness[inferred], [0.16, 0.5, 0.84])
            formula = replace(formula, usual_likeness=middle, spread=max((high - low) / 2, recipe.least_spread))
            formula = replace(formula, mean=formula(parts[inferred]).mean(dtype=float))
        return replace(formula, far=recipe.far * float(np.quantile(distances, 0.99)))

    def __call__(self, parts: np.ndarray) -> np.ndarray:
        mass, likeness, distances, labels = parts.T
        deviations = np.clip((likeness - self.usual_likeness) / self.spread, *self.recipe.deviations)
        values = np.maximum(mass, LEAST) ** self.recipe.mass_power * np.exp(self.recipe.likeness_power * deviations)
        return (values * closeness(distances, self.far) * (labels >= 0) / self.mean).astype(np.float32)


class _Spreader:
    """Each method returns a value for every position, and one for each `withheld` seed as if it were no seed."""

    def __init__(self, work: Workspace, problem: Problem, labels: Vector, writer: ArrayWriter) -> None:
        self.work, self.problem, self.labels, self.writer = work, problem, labels, writer
        self.graph = problem.graphs.combined(work, writer)
        folds = make_folds(problem, SIMD_WIDTH - 1, complete=True)
        self.seeds, self.folds = np.flatnonzero(problem.seeds >= 0), len(folds)
        self.columns = np.full(len(self.seeds), len(folds), np.int16)
        """The fold of each seed, and the number of `folds` for those that are in none."""
        for number, fold in enumerate(folds):
            self.columns[np.searchsorted(self.seeds, problem.with_near_copies(fold))] = number
        self.withheld = np.sort(np.concatenate([np.zeros(0, int), *folds]))
        self.own_columns = np.arange(len(self.withheld)), self.columns[np.searchsorted(self.seeds, self.withheld)]

    def mass(self) -> tuple[Vector, np.ndarray]:
        work, problem, labels, bounds = self.work, self.problem, self.labels, self.graph.bounds
        classes, counts = problem.classes, problem.seed_counts()
        sizes = summed(work, labels.map(partial(class_counts, classes=classes)))
        # A seed weighs as much as the rows that it stands for, so that a large class does not look unsupported.
        strengths = (sizes / np.maximum(counts, 1)).astype(problem.settings.dtype)
        columns = Vector.scattered(self.seeds, self.columns, -1, bounds)
        side = OneHotRightSide.of(work, columns, labels.map(strengths.__getitem__), self.writer)
        damping = max(problem.recipe.support.damping, Walk.of(problem).damping)
        mass, by_fold = self._solve(
            side, damping, lambda each, degrees: np.maximum(each, 0) * np.sqrt(degrees)[:, None], np.sum
        )

        def by_class(mass: np.ndarray, labels: np.ndarray, columns: np.ndarray) -> np.ndarray:
            inferred = (labels >= 0) & (columns < 0)
            return np.bincount(labels[inferred], mass[inferred], classes)

        totals, sizes, usual = summed(work, mass.map(by_class, labels, side.labels)), sizes - counts, np.ones(classes)
        if totals.any():
            usual = (totals + totals.sum() / sizes.sum()) / (sizes + 1)
        by_fold[self.own_columns] = 0
        # A class's other seeds make up for the one that is withheld.
        others = by_fold.sum(1) * (counts / np.maximum(counts - 1, 1) / usual)[problem.seeds[self.withheld]]
        return mass.map(lambda mass, labels: (mass / usual[labels]).astype(mass.dtype), labels), others

    def likeness(self) -> tuple[Vector, np.ndarray]:
        damping = self.problem.recipe.support.smoothing
        weights = self.graph.degrees.map(lambda degrees: degrees * ((1 - damping) / damping))
        side = LikenessRightSide.of(
            self.work, self.problem, self.labels, self.columns, self.folds, weights, self.writer
        )
        likeness, by_fold = self._solve(side, damping, lambda potentials, _: potentials, partial(np.take, indices=-1))
        return likeness, by_fold[self.own_columns]

    def _solve(
        self,
        side: Callable[[int, slice], np.ndarray],
        damping: float,
        prepare: Callable[[np.ndarray, np.ndarray], np.ndarray],
        summarise: Callable[..., np.ndarray],
    ) -> tuple[Vector, np.ndarray]:
        """Return a summary of each row's columns, and all the columns of the withheld seeds.

        The potentials are first prepared, with the degrees.
        """
        graph, withheld, writer = self.graph, self.withheld, self.writer
        system = laplacian_system(graph, damped_degrees(graph, damping), side, self.folds + 1, TOLERANCE)

        def gather(block: int, rows: np.ndarray) -> tuple[Ref, np.ndarray]:
            potentials = prepare(solution.block(block), graph.degrees.block(block))
            return writer.put(summarise(potentials, axis=1)), potentials[rows]

        parts = by_block(withheld, graph.bounds)
        rows = [withheld[part] - start for part, start in zip(parts, graph.bounds, strict=False)]
        with self.work.scratch() as scratch:
            (solution,) = solve(self.work, [system], scratch)
            summaries, by_fold = zip(*self.work.map(gather, range(len(rows)), rows), strict=True)
        return Vector(list(summaries)), np.concatenate(by_fold)


def closeness(squared: np.ndarray, far: float) -> np.ndarray:
    """Return 1 up to the squared distance `far`, and then ever less."""
    return np.square(np.minimum(far / np.maximum(squared, 1e-30), 1)) if far else np.ones(len(squared))


def mean_distance(squared: np.ndarray, count: int) -> np.ndarray:
    """Return the mean of each row's first squared distances, or 0 without any."""
    exists = np.isfinite(squared[:, :count])
    return np.where(exists, squared[:, :count], 0).sum(1) / np.maximum(exists.sum(1), 1).astype(squared.dtype)


def _neighbour_distances(problem: Problem) -> Vector:
    if (neighbours := problem.graphs.neighbours) is None:
        return Vector.counting(problem.dataset.bounds).map(partial(np.zeros_like, dtype=np.float32))
    return Vector(neighbours.squared).map(partial(mean_distance, count=problem.settings.n_neighbors))
