"""Distances to known neighbours under another metric, which is far cheaper than a new search."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from dist_smmcl.cluster.blocks import by_block
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.graph.sending import Rows, by_receiver, send_rows
from dist_smmcl.linalg.compiling import compiled, read_only
from dist_smmcl.linalg.simd import SIMD_WIDTH, load, prefetch, splat, total
from dist_smmcl.linalg.subset import Subset
from dist_smmcl.store import Ref
from dist_smmcl.store.parcels import Parcel, put_parcels, unpack_all

EDGES_AHEAD = 8


def neighbour_distances[T](
    work: Workspace,
    points: Sequence[Ref],
    bounds: Sequence[int],
    neighbours: Sequence[Ref],
    parts: Sequence[slice],
    use: Callable[[int, np.ndarray], T],
) -> list[T]:
    """Return `use(block, squared)` for each block, with the squared distances to its rows' `neighbours`.

    There is a distance for each of the ascending `parts` of the columns, so the shape is (parts, rows, neighbours).
    It is infinite where a neighbour is -1. Unless all is in memory, each block is first sent its halo: the rows of
    other blocks that it lists.
    """
    blocks, columns = range(len(points)), slice(parts[0].start, parts[-1].stop)

    def ask(block: int) -> dict[int, Parcel]:
        listed = Subset(bounds[-1], [neighbours[block].get()]).members()
        cuts = enumerate(pairwise(np.searchsorted(listed, np.array(bounds, listed.dtype))))
        wanted = {other: [listed[a:b] - bounds[other]] for other, (a, b) in cuts if a < b and other != block}
        return dict(zip(wanted, put_parcels(scratch, wanted.values()), strict=True))

    def answer(block: int, asked: dict[int, Parcel]) -> dict[int, Rows]:
        wanted = {asker: rows for asker, (rows,) in zip(asked, unpack_all(asked.values()), strict=True)}
        return send_rows(scratch, points[block].get(), wanted, columns=columns) if wanted else {}

    def measure(block: int, halo: dict[int, Rows]) -> T:
        ids, own = neighbours[block].get(), points[block].get()
        copies = {sender: parcel for sender, (_, copied, parcel) in halo.items() if copied}
        squared, arriving = np.full((len(parts), *ids.shape), np.inf, own.dtype), unpack_all(copies.values())
        for other, edges in enumerate(by_block(ids.ravel(), bounds)):
            if not len(edges):
                continue
            targets, skipped = ids.ravel().take(edges) - bounds[other], 0
            if other in copies:
                numbers, theirs = next(arriving)
                targets, skipped = Subset(numbers[-1], [numbers]).numbers(targets), columns.start
            else:
                theirs = own if other == block else points[other].get()
            measure_edges(own, theirs, edges, targets, parts, squared, skipped)
        return use(block, squared)

    with work.scratch() as scratch:
        if scratch.location is None:
            return work.map(measure, blocks, [{} for _ in blocks])
        return work.map(measure, blocks, by_receiver(work.map(answer, blocks, by_receiver(work.map(ask, blocks)))))


def measure_edges(
    own: np.ndarray,
    theirs: np.ndarray,
    edges: np.ndarray,
    targets: np.ndarray,
    parts: Sequence[slice],
    squared: np.ndarray,
    skipped: int = 0,
) -> None:
    """Write some squared distances, of shape (parts, rows, neighbours), from `own` rows to `theirs[targets]`.

    `edges` are flat places in (rows, neighbours). `theirs` lacks the first `skipped` columns.
    """
    limits, out = np.array([(part.start, part.stop) for part in parts], np.intp), squared.reshape(len(parts), -1)
    pairs = read_only(edges, np.int32), read_only(targets, np.int32)
    _measure(read_only(own), read_only(theirs), *pairs, squared.shape[2], limits, skipped, out)


@compiled()
def _measure(
    own: np.ndarray,
    theirs: np.ndarray,
    edges: np.ndarray,
    targets: np.ndarray,
    count: int,
    limits: np.ndarray,
    skipped: int,
    out: np.ndarray,
) -> None:
    zero, last = splat(own.dtype.type(0)), len(edges) - 1
    for i in range(len(edges)):
        ahead = min(i + EDGES_AHEAD, last)
        origin, target = np.uint32(edges[ahead]) // np.uint32(count), targets[ahead]
        for d in range(limits[0, 0], limits[-1, 1], SIMD_WIDTH):
            prefetch(own, origin * own.shape[1] + d)
            prefetch(theirs, target * theirs.shape[1] + d - skipped)
        origin, target = np.uint32(edges[i]) // np.uint32(count), np.uint32(targets[i])
        here, there = origin * own.shape[1], target * theirs.shape[1] - skipped
        for part in range(len(limits)):
            start, stop = limits[part, 0], limits[part, 1]
            whole, sums = stop - (stop - start) % SIMD_WIDTH, zero
            for d in range(start, whole, SIMD_WIDTH):
                gap = load(own, here + d) - load(theirs, there + d)
                sums = sums + gap * gap
            distance = total(sums)
            for d in range(whole, stop):
                rest = own[origin, np.uint32(d)] - theirs[target, np.uint32(d - skipped)]
                distance += rest * rest
            out[part, np.uint32(edges[i])] = distance
