"""Arrays cut into row blocks, and the exchange that moves rows between blocks."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dist_smmcl.cluster.memory import WORTH_RELEASING, release_freed
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.linalg.grouping import group_by, group_by_block
from dist_smmcl.store import ArrayWriter, Vector
from dist_smmcl.store.parcels import Parcel, put_parcels, unpack_all


def spans(bounds: Sequence[int]) -> list[slice]:
    """Return the rows of each block, given the first row of every block and the end of the last."""
    return [slice(int(start), int(stop)) for start, stop in pairwise(bounds)]


def even_bounds(rows: int, blocks: int) -> list[int]:
    return [rows * block // blocks for block in range(blocks + 1)]


def by_block(keys: np.ndarray, bounds: Sequence[int]) -> list[np.ndarray]:
    """Return, for each block, where its keys are in `keys`. Negative keys belong to none."""
    order, starts = group_by_block(keys, bounds)
    return [order[start:stop] for start, stop in pairwise(starts)]


def take(work: Workspace, read: Callable[[int], np.ndarray], bounds: Sequence[int], rows: np.ndarray) -> np.ndarray:
    """Gather a few `rows`, in the order given, of the array whose blocks `read` returns."""
    parts = by_block(rows, bounds)
    blocks = [block for block, part in enumerate(parts) if len(part)] or [0]
    found = work.map(
        lambda block, own: read(block)[own], blocks, [rows[parts[block]] - bounds[block] for block in blocks]
    )
    return np.concatenate(found)[np.argsort(np.concatenate(parts))]


def gathered(work: Workspace, vector: Vector) -> np.ndarray:
    """Return all the values of a vector, whose blocks tasks read or compute."""
    return np.concatenate(work.map(lambda block: block.get(), vector.blocks))


def stored(work: Workspace, vector: Vector, writer: ArrayWriter) -> Vector:
    """Have tasks compute and write a vector's blocks."""
    return Vector(work.map(lambda block: writer.put(block.get()), vector.blocks))


def summed(work: Workspace, vector: Vector) -> Any:
    """Return the sum of a vector's blocks, which are totals of one shape."""
    return np.sum(work.map(lambda block: block.get(), vector.blocks), 0)


def deal(scratch: ArrayWriter, records: Sequence[np.ndarray], bounds: Sequence[int]) -> list[Parcel]:
    """Return a parcel for each block, with the records whose keys fall in it. The keys are the first array."""
    parts = by_block(records[0], bounds)
    return put_parcels(scratch, ([array.take(part, axis=0) for array in records] for part in parts))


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

    def join(block: int, parcels: list[Parcel]) -> T:
        pieces = list(unpack_all(parcels))
        keys = np.concatenate([piece[0] for piece in pieces])
        order, _ = group_by(keys - bounds[block], bounds[block + 1] - bounds[block])
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        arrays = [np.empty((len(keys), *part.shape[1:]), part.dtype) for part in pieces[0][1:]]
        for piece in pieces:
            rows, places = np.split(places, [len(piece[0])])
            for array, part in zip(arrays, piece[1:], strict=True):
                array[rows] = part
            piece.clear()
        if sum(array.nbytes for array in arrays) > WORTH_RELEASING:
            release_freed()
        return receive(block, keys[order], *arrays)

    with work.scratch() as scratch:
        parcels = work.map(lambda sender: deal(scratch, send(sender), bounds), senders)
        return work.map(join, range(len(bounds) - 1), zip(*parcels, strict=True))
