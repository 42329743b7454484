"""Neighbours by pynndescent, for spaces that k-means cells cut badly."""

import threading
import warnings
from typing import Any

import numpy as np

from dist_smmcl.dataset.cells import Index
from dist_smmcl.errors import InputError
from dist_smmcl.graph.visits import by_kind, put_lists
from dist_smmcl.importing import IMPORTING
from dist_smmcl.store import ArrayWriter, Ref

MOST_VALUES = 1 << 26
"""pynndescent works in one process, so the default leaves larger spaces to the cells."""
FEWEST_KEPT = 30
"""pynndescent's own default. With shorter lists the descent stalls."""
_DESCENDING = threading.Lock()
"""Without OpenMP and TBB, as on macOS, Numba aborts a process in which two threads run parallel kernels at once."""


def refuse_too_large(rows: int, width: int, kept: int, memory: int) -> None:
    """Raise unless one worker of `memory` bytes can hold a few copies of the points, and of the lists."""
    if memory and (needed := rows * (16 * width + 32 * kept)) > memory:
        raise InputError(
            f"pynndescent searches in one process, where {rows:,} rows of {width} columns need about "
            f"{needed / 2**30:.1f} GiB, and a worker has {memory / 2**30:.1f} GiB. Use the search 'auto' or 'cells'."
        )


def descend(points: Any, kept: int, random_state: int, metric: str = "euclidean") -> tuple[np.ndarray, np.ndarray]:
    """Return the `kept` nearest rows of each row of `points`, itself included, and their distances."""
    with IMPORTING:
        from pynndescent import NNDescent

    kept = min(max(kept, FEWEST_KEPT), points.shape[0])
    with _DESCENDING, warnings.catch_warnings(action="ignore", category=UserWarning):  # the recall is measured
        # One thread: the result depends on their number.
        return NNDescent(points, metric, n_neighbors=kept, random_state=random_state, n_jobs=1).neighbor_graph


def descent_neighbours(
    index: Index, count: int, kept: int, random_state: int, writer: ArrayWriter
) -> tuple[list[Ref], list[Ref]]:
    """Return the positions and squared distances of the nearest `count` of `kept` neighbours, for each block."""
    blocks, rows = [ref.get() for ref in index.points], np.concatenate([ref.get() for ref in index.rows])
    # Duplicates stall the descent, so it runs on distinct points, and each stands for its first row.
    points, first, point_of = np.unique(np.concatenate(blocks), axis=0, return_index=True, return_inverse=True)
    found, distances = (array[point_of] for array in descend(points, kept, random_state))
    missing = (0, 0), (0, max(count - found.shape[1], 0))
    found, distances = np.pad(found, missing, constant_values=-1), np.pad(distances, missing)
    ids, squared = np.where(found >= 0, rows[first][found], -1), np.square(distances, dtype=points.dtype)
    squared[(ids < 0) | (ids == rows[:, None])] = np.inf
    order = np.argsort(squared, axis=1, kind="stable")[:, :count]
    squared = np.take_along_axis(squared, order, 1)
    ids = np.where(np.isfinite(squared), np.take_along_axis(ids, order, 1), -1).astype(np.int32)
    cuts = np.cumsum([len(block) for block in blocks])[:-1]
    parts = enumerate(zip(np.split(ids, cuts), np.split(squared, cuts), strict=True))
    return by_kind([put_lists(writer, block, *lists) for block, lists in parts])
