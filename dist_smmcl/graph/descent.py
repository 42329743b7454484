"""Neighbours by pynndescent, for spaces that k-means cells cut badly."""

import numpy as np

from dist_smmcl.dataset.cells import Index
from dist_smmcl.importing import IMPORTING
from dist_smmcl.store import ArrayWriter, Ref

MOST_VALUES = 1 << 26
"""pynndescent works in one process, so larger spaces are mended by probing more cells."""


def descent_neighbours(index: Index, count: int, random_state: int, writer: ArrayWriter) -> tuple[list[Ref], list[Ref]]:
    """Return the neighbours' positions and squared distances for each block of the index."""
    with IMPORTING:
        import numba

    # The fallback layer aborts a process that has other threads.
    numba.config.THREADING_LAYER = "threadsafe"  # type: ignore[attr-defined]
    with IMPORTING:
        from pynndescent import NNDescent

    blocks, rows = [ref.get() for ref in index.points], np.concatenate([ref.get() for ref in index.rows])
    # Duplicates stall the descent, so it runs on distinct points, and each stands for its first row.
    points, first, point_of = np.unique(np.concatenate(blocks), axis=0, return_index=True, return_inverse=True)
    # One thread: the result depends on their number.
    search = NNDescent(points, n_neighbors=max(2 * count, 30), random_state=random_state, n_jobs=1)
    found, distances = (array[point_of] for array in search.neighbor_graph)
    ids, squared = np.where(found >= 0, rows[first][found], -1), np.square(distances, dtype=points.dtype)
    squared[(ids < 0) | (ids == rows[:, None])] = np.inf
    order = np.argsort(squared, axis=1, kind="stable")[:, :count]
    squared = np.take_along_axis(squared, order, 1)
    ids = np.where(np.isfinite(squared), np.take_along_axis(ids, order, 1), -1).astype(np.int32)
    cuts = np.cumsum([len(block) for block in blocks])[:-1]
    return [writer.put(part) for part in np.split(ids, cuts)], [writer.put(part) for part in np.split(squared, cuts)]
