"""How like each row is to the nearest seed of its class, by the cosine of their features."""

from dataclasses import dataclass

import numpy as np

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.reduction import unit_rows
from dist_smmcl.learners.problem import Problem
from dist_smmcl.linalg.compiling import compiled
from dist_smmcl.linalg.grouping import group_by
from dist_smmcl.store import ArrayWriter, Ref, Vector


@dataclass(frozen=True)
class LikenessRightSide:
    """Column f has each row's likeness to the seeds outside fold f, times the row's weight. The last has all seeds."""

    blocks: list[Ref]
    """For each row: its weighted likeness, the fold of that seed, and the same likeness without that fold."""
    folds: int

    @classmethod
    def of(
        cls,
        work: Workspace,
        problem: Problem,
        labels: Vector,
        folds: np.ndarray,
        count: int,
        weights: Vector,
        writer: ArrayWriter,
    ) -> LikenessRightSide:
        """`folds` has the fold of each seed, from 0, and `count` for those that are never withheld."""
        recipe, features, classes = problem.recipe.support, problem.dataset.features, problem.classes
        rows = np.flatnonzero(problem.seeds >= 0)
        order = np.lexsort((problem.keys[rows], problem.seeds[rows]))
        ranks = np.arange(len(rows)) - np.searchsorted(problem.seeds[rows[order]], problem.seeds[rows[order]])
        order = order[ranks < max(recipe.compared_seeds // classes, recipe.compared_per_class)]
        rows, seed_folds = rows[order], folds[order]
        starts = np.searchsorted(problem.seeds[rows], np.arange(classes + 1))
        points = take(work, lambda block: features[block].get(), problem.dataset.bounds, rows)
        # Angles are seen from amid the classes. A large class would lie around the collection's own mean.
        centre = np.average(points, 0, 1 / np.diff(starts)[problem.seeds[rows]]).astype(points.dtype)
        seeds = writer.put(unit_rows(points - centre))

        def compare(*blocks: Ref) -> Ref:
            points, labels, weights = (block.get() for block in blocks)
            found = np.zeros((len(labels), 3), weights.dtype)
            order, ends = group_by(labels + 1, classes + 1)
            for label in np.flatnonzero(np.diff(ends[1:]) * np.diff(starts)):
                members, own = order[ends[label + 1] : ends[label + 2]], slice(starts[label], starts[label + 1])
                centred = points[members]
                centred -= centre
                _best_two(centred @ seeds.get()[own].T, centred, seed_folds[own], members, weights, found)
            return writer.put(found)

        return cls(work.map(compare, features, labels.blocks, weights.blocks), count)

    def __call__(self, block: int, columns: slice) -> np.ndarray:
        best, fold, second = self.blocks[block].get().T[:, :, None]
        return np.where((fold == np.arange(columns.start, columns.stop)) & (fold < self.folds), second, best)


@compiled(fastmath={"reassoc", "contract"})
def _best_two(
    products: np.ndarray, points: np.ndarray, folds: np.ndarray, rows: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Write to the `rows` of `out` the weighted largest cosine, its fold, and the weighted largest of other folds."""
    for number, row in enumerate(rows):
        point, squared = points[number], points.dtype.type(0)
        for column in range(len(point)):
            squared += point[column] * point[column]
        length, own = max(np.sqrt(squared), 1e-30), products[number]
        best, second = own.argmax(), -length
        for seed in range(len(own)):
            if folds[seed] != folds[best]:
                second = max(second, own[seed])
        out[row, 0] = own[best] / length * weights[row]
        out[row, 1] = folds[best]
        out[row, 2] = second / length * weights[row]
