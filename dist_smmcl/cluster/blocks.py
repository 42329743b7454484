"""Arrays cut into row blocks, and the exchange that moves rows between blocks."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.linalg.grouping import group_by, intervals
from dist_smmcl.store import Ref


def spans(bounds: Sequence[int]) -> list[slice]:
    """Return the rows of each block, given the first row of every block and the end of the last."""
    return [slice(int(start), int(stop)) for start, stop in pairwise(bounds)]


def even_bounds(rows: int, blocks: int) -> list[int]:
    return [rows * block // blocks for block in range(blocks + 1)]


def by_block(keys: np.ndarray, bounds: Sequence[int]) -> list[np.ndarray]:
    """Return, for each block, where its keys are in `keys`. Negative keys belong to none."""
    order, starts = group_by(intervals(keys, bounds), len(bounds))
    return [order[start:stop] for start, stop in pairwise(starts[1:])]


def take(work: Workspace, read: Callable[[int], np.ndarray], bounds: Sequence[int], rows: np.ndarray) -> np.ndarray:
    """Gather a few `rows`, in the order given, of the array whose blocks `read` returns."""
    parts = by_block(rows, bounds)
    blocks = [block for block, part in enumerate(parts) if len(part)] or [0]
    found = work.map(
        lambda block, own: read(block)[own], blocks, [rows[parts[block]] - bounds[block] for block in blocks]
    )
    return np.concatenate(found)[np.argsort(np.concatenate(parts))]


def exchange[T](
    work: Workspace,
    senders: Iterable[Any],
    send: Callable[[Any], Sequence[np.ndarray]],
    bounds: Sequence[int],
    receive: Callable[..., T],
) -> list[T]:
    """Move records to the block that their key falls in, each byte once.

    `send(sender)` returns integer keys, then arrays with one record per key. `receive(block, keys, *arrays)`
    gets the records with `bounds[block] <= key < bounds[block + 1]`, sorted by key, ties in the order sent.
    """

    def split(sender: Any) -> list[list[Ref]]:
        keys, *arrays = send(sender)
        parts = by_block(keys, bounds)
        return [[scratch.put(array.take(part, axis=0), cached=False) for array in (keys, *arrays)] for part in parts]

    def join(block: int, pieces: list[list[Ref]]) -> T:
        keys = [piece[0].get() for piece in pieces]
        merged = np.concatenate(keys)
        order, _ = group_by(merged - bounds[block], bounds[block + 1] - bounds[block])
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        arrays: list[np.ndarray] = []
        for piece, rows in zip(pieces, np.split(place, np.cumsum([len(part) for part in keys])[:-1]), strict=True):
            parts = [ref.get() for ref in piece[1:]]
            arrays = arrays or [np.empty((len(merged), *part.shape[1:]), part.dtype) for part in parts]
            for array, part in zip(arrays, parts, strict=True):
                array[rows] = part
            piece.clear()  # frees a piece that is in memory, so that the data is never held twice
        return receive(block, merged[order], *arrays)

    with work.scratch() as scratch:
        pieces = work.map(split, senders)
        return work.map(join, range(len(bounds) - 1), [list(column) for column in zip(*pieces, strict=True)])
