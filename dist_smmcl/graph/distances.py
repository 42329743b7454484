"""Distances to known neighbours under another metric, which is far cheaper than a new search."""

from collections.abc import Callable, Sequence

import numpy as np

from dist_smmcl.cluster.blocks import by_block
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.graph.sending import Rows, by_receiver, send_rows
from dist_smmcl.linalg.compiling import compiled
from dist_smmcl.linalg.top import top_columns
from dist_smmcl.store import ArrayWriter, Ref
from dist_smmcl.store.parcels import Parcel, put_parcels


def neighbour_distances(
    work: Workspace,
    points: Sequence[Ref],
    bounds: Sequence[int],
    neighbours: Callable[[int], np.ndarray],
    metric: tuple[int, np.ndarray],
    scratch: ArrayWriter,
) -> list[Ref]:
    """Return, for each block, the squared distances from its rows to the positions `neighbours(block)`.

    The metric is a first column, and a factor for each column from there on. Where a position is -1 the distance is
    infinite. Unless all is in memory, each block is first sent its halo: the rows of other blocks that it lists.
    """
    blocks, (first, factors) = range(len(points)), metric
    columns = slice(first, first + len(factors))

    def ask(block: int) -> dict[int, Parcel]:
        listed = neighbours(block).ravel()
        wanted = {
            other: [np.flatnonzero(np.bincount(listed[edges] - bounds[other])).astype(np.int32)]
            for other, edges in enumerate(by_block(listed, bounds))
            if len(edges) and other != block
        }
        return dict(zip(wanted, put_parcels(scratch, wanted.values()), strict=True))

    def answer(block: int, asked: dict[int, Parcel]) -> dict[int, Rows]:
        wanted = {asker: parcel.take()[0] for asker, parcel in asked.items()}
        return send_rows(scratch, points[block], points[block].get(), wanted, columns=columns) if wanted else {}

    def measure(block: int, halo: dict[int, Rows]) -> Ref:
        ids, own = neighbours(block), points[block].get()
        listed, squared, weights = ids.ravel(), np.full(ids.size, np.inf, own.dtype), factors.astype(own.dtype)
        narrow = np.ascontiguousarray(own[:, columns]) if halo else own
        for other, edges in enumerate(by_block(listed, bounds)):
            origins, targets = edges // ids.shape[1], listed[edges] - bounds[other]
            if other in halo:
                numbers, sent = halo[other].gathered()
                theirs = np.require(sent, None, ["C", "W"])  # as Numba has compiled it for
                places = np.empty(numbers[-1] + 1, targets.dtype)
                places[numbers] = np.arange(len(numbers))
                squared[edges] = pair_distances(narrow, theirs, origins, places[targets], 0, weights)
            elif len(edges):
                theirs = own if other == block else points[other].get()
                squared[edges] = pair_distances(own, theirs, origins, targets, first, weights)
        return scratch.put(squared.reshape(ids.shape), cached=False)

    if scratch.location is None:
        return work.map(measure, blocks, [{} for _ in blocks])
    return work.map(measure, blocks, by_receiver(work.map(answer, blocks, by_receiver(work.map(ask, blocks)))))


def closest(ids: np.ndarray, squared: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` nearest of each row's neighbours, and their squared distances."""
    order, negated = top_columns(-squared, min(count, ids.shape[1]))
    return np.take_along_axis(ids, order, 1), -negated


@compiled(fastmath={"reassoc", "contract"})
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
