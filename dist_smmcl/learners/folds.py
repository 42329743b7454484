"""Cross-validation on the seeds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from dist_smmcl.learners.problem import Problem, without


@dataclass(frozen=True)
class Split:
    seeds: np.ndarray
    """A class or -1 for each position, without the withheld ones and their near copies."""
    withheld: np.ndarray
    """Ascending positions."""

    @classmethod
    def of(cls, problem: Problem, fold: np.ndarray) -> Split:
        return cls(without(problem.seeds, problem.with_near_copies(fold)), fold)


def cross_validate(
    problem: Problem,
    folds: Sequence[np.ndarray],
    predict: Callable[[list[Split]], Iterable[np.ndarray]],
    at_once: int | None = None,
) -> np.ndarray:
    """Return what is predicted for each seed while it is withheld, along the first axis and fold after fold.

    `predict` gets `at_once` splits at a time, by default all, so that it can fit them side by side.
    """
    predictions: list[np.ndarray] = []
    for group in batched(folds, at_once or len(folds), strict=False):
        predictions += predict([Split.of(problem, fold) for fold in group])
    return np.concatenate(predictions)


def make_folds(problem: Problem, count: int, *, complete: bool = False) -> list[np.ndarray]:
    """Return the ascending positions of each fold, stratified by class. A class's only seed is never withheld.

    With many seeds, fewer and smaller folds are enough, unless they must be `complete`.
    """
    seeds, recipe = problem.distinct_seeds(), problem.recipe.fusion
    rows = np.flatnonzero(seeds >= 0)
    rows = rows[np.bincount(seeds[rows])[seeds[rows]] > 1]
    rows = rows[np.argsort(problem.keys[rows], kind="stable")]
    _, first, numbers = np.unique(seeds[rows], return_index=True, return_inverse=True)
    rows = rows[np.argsort(first[numbers], kind="stable")]  # class by class, whatever they are called
    needed = count
    if not complete:
        count = max(count, -(-len(rows) // recipe.most_withheld))
        needed = min(count, -(-recipe.enough_withheld * count // max(len(rows), 1)))
    return [np.sort(rows[fold::count]) for fold in range(min(needed, len(rows)))]
