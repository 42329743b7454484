"""Distances to known neighbours under another metric, which is far cheaper than a new search."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from dist_smmcl.cluster.blocks import by_block
from dist_smmcl.linalg.top import top_columns
from dist_smmcl.store import Ref


def neighbour_distances(
    points: Sequence[Ref], bounds: Sequence[int], block: int, ids: np.ndarray, metric: tuple[int, np.ndarray]
) -> np.ndarray:
    """Return the squared distances from one block's rows to the positions `ids`.

    The metric is a first column, and a factor for each column from there on. Where an id is -1 the distance is
    infinite. The other blocks of `points` are read one at a time.
    """
    own = points[block].get()
    squared = np.full(ids.shape, np.inf, own.dtype)
    flat = ids.ravel()
    for other, among in enumerate(by_block(flat, bounds)):
        if len(among):
            theirs, origins, targets = points[other].get(), among // ids.shape[1], flat[among] - bounds[other]
            squared.ravel()[among] = pair_distances(
                own, theirs, origins, targets, metric[0], metric[1].astype(own.dtype)
            )
    return squared


def closest(ids: np.ndarray, squared: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` nearest of each row's neighbours, and their squared distances."""
    order, negated = top_columns(-squared, min(count, ids.shape[1]))
    return np.take_along_axis(ids, order, 1), -negated


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def pair_distances(
    own: np.ndarray, theirs: np.ndarray, origins: np.ndarray, targets: np.ndarray, first: int, factors: np.ndarray
) -> np.ndarray:
    squared = np.empty(len(origins), own.dtype)
    for edge in range(len(origins)):
        a, b, total = own[origins[edge], first:], theirs[targets[edge], first:], own.dtype.type(0)
        for d in range(len(factors)):
            gap = (a[d] - b[d]) * factors[d]
            total += gap * gap
        squared[edge] = total
    return squared
