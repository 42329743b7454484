"""Grouping by small integer keys, in linear time."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from dist_smmcl.linalg.compiling import compiled


def group_by(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the stable order of `keys` in [0, count), and the count + 1 places where their groups start and end."""
    order, starts = np.empty(len(keys), np.int64), np.zeros(count + 2, np.int64)
    _counting_sort(keys.astype(np.int32, copy=False), order, starts)
    return order, starts[:-1]


def intervals(keys: np.ndarray, bounds: Sequence[int]) -> np.ndarray:
    """Return how many of the few, ascending `bounds` each key reaches."""
    reached = np.zeros(len(keys), np.int32)
    _count_reached(keys.astype(np.int32), np.array(bounds, np.int32), reached)
    return reached


def group_sums(values: np.ndarray, groups: np.ndarray, count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the (weighted) sum of the rows of `values` in each of `count` groups."""
    weights = np.ones(len(groups), values.dtype) if weights is None else weights
    return sparse.csc_array((weights, groups, np.arange(len(groups) + 1)), (count, len(groups))) @ values


@compiled()
def _counting_sort(keys: np.ndarray, order: np.ndarray, starts: np.ndarray) -> None:
    for i in range(len(keys)):
        starts[keys[i] + 2] += 1
    for group in range(2, len(starts)):
        starts[group] += starts[group - 1]
    for i in range(len(keys)):
        order[starts[keys[i] + 1]] = i
        starts[keys[i] + 1] += 1


@compiled()
def _count_reached(keys: np.ndarray, bounds: np.ndarray, reached: np.ndarray) -> None:
    # Comparing with every bound is vectorised and free of branches, which beats a binary search over so few.
    for start in range(0, len(keys), 2048):
        some, counts = keys[start : start + 2048], reached[start : start + 2048]
        for bound in bounds:
            for i in range(len(some)):
                counts[i] += some[i] >= bound
