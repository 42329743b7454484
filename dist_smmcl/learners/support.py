"""Support: how much seed mass reaches each row, beside what a row of its class usually gets.

It is low in a class that has no seed, and for a row that is far from all others.
"""

from dataclasses import dataclass

import numpy as np

from dist_smmcl.cluster.blocks import by_block
from dist_smmcl.cluster.solve import solve
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.graph.laplacian import laplacian_system
from dist_smmcl.graph.right_sides import OneHotRightSide
from dist_smmcl.learners.folds import make_folds
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.propagation import Walk
from dist_smmcl.linalg.simd import SIMD_WIDTH

TOLERANCE = 1e-3
LEAST = 0.002
"""Less mass is lost in the solver's tolerance. Only rows that are far from all others have less support."""


@dataclass(frozen=True)
class Support:
    values: np.ndarray
    """For each position. 1 is the mean of the rows with the same label."""
    withheld: np.ndarray
    """Positions of seeds."""
    withheld_values: np.ndarray
    """What each of those gets from the other seeds, which shows what rows of the seeded classes get."""
    far: float
    """The squared distance to its neighbours from which a row loses support."""


def measure_support(work: Workspace, problem: Problem, labels: np.ndarray) -> Support:
    """`labels` are the run's. The solve has a column for each fold of the seeds, at the cost of one."""
    recipe, seeds, bounds = problem.recipe.support, problem.seeds, problem.dataset.bounds
    folds = make_folds(problem, SIMD_WIDTH - 1, complete=True)
    columns = np.where(seeds >= 0, np.int16(len(folds)), np.int16(-1))
    for number, fold in enumerate(folds):
        columns[problem.with_near_copies(fold)] = number
    labels = np.where(seeds >= 0, seeds, labels)
    # A seed weighs as much as the rows that it stands for, so that a large class does not look unsupported.
    sizes = np.bincount(labels[labels >= 0], minlength=problem.classes)
    strengths = (sizes / np.maximum(np.bincount(seeds[seeds >= 0], minlength=problem.classes), 1))[seeds]
    withheld = np.concatenate([np.zeros(0, int), *folds])

    def gather(block: int, rows: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        potentials = np.maximum(solution.block(block), 0)
        others = potentials[rows]
        others[np.arange(len(rows)), own] = 0
        return potentials.sum(1), others.sum(1)

    with work.scratch() as writer:
        graph = problem.graphs.combined(work, writer)
        side = OneHotRightSide.of(columns, strengths.astype(problem.settings.dtype), bounds, writer)
        system = laplacian_system(
            graph,
            graph.degrees.get() / max(recipe.damping, Walk.of(problem).damping),
            side,
            len(folds) + 1,
            TOLERANCE,
            writer,
        )
        (solution,) = solve(work, [system], writer)
        parts = by_block(withheld, bounds)
        rows = [withheld[part] - start for part, start in zip(parts, bounds, strict=False)]
        owns = [columns[withheld[part]] for part in parts]
        mass, from_others = map(np.concatenate, zip(*work.map(gather, range(len(parts)), rows, owns), strict=True))
        scale = graph.degrees.get() ** recipe.degree_power
    withheld = withheld[np.concatenate(parts)]

    distances = _neighbour_distances(work, problem)
    far = recipe.far * float(np.quantile(distances[labels >= 0], 0.99))
    others = (labels >= 0) & (seeds < 0)
    totals = np.bincount(labels[others], (mass * scale)[others], problem.classes)
    counts = np.bincount(labels[others], minlength=problem.classes)
    usual = (totals + totals.sum() / max(counts.sum(), 1)) / (counts + 1) if totals.any() else np.ones(problem.classes)
    scale /= usual[labels]
    # A class's other seeds make up for the one that is withheld.
    per_class = np.bincount(seeds[seeds >= 0])[seeds[withheld]]
    from_others *= scale[withheld] * per_class / np.maximum(per_class - 1, 1)
    near = closeness(distances, far) * (labels >= 0)
    values = (np.maximum(mass * scale, LEAST) * near).astype(np.float32)
    return Support(values, withheld, np.maximum(from_others, LEAST) * near[withheld], far)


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
