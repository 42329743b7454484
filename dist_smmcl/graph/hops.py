"""Which rows a path connects, and how many hops each is from a seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count, product

import numpy as np
from numba.extending import register_jitable
from scipy import sparse

from dist_smmcl.cluster.blocks import deal, even_bounds, spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.graph.halos import Neighbourhood, with_neighbours
from dist_smmcl.importing import IMPORTING
from dist_smmcl.linalg.compiling import compiled, read_only
from dist_smmcl.store import ArrayWriter, Ref, SparseRef, Vector
from dist_smmcl.store.parcels import Parcel, unpack_all

_HOP = 1 << 15
_FAR = np.iinfo(np.uint32).max
_FURTHEST = _FAR - 2 * _HOP + 1
"""A row's mark has its hops in the high bits and a seed's class in the low ones. Hops stop counting here."""
STEPS = 8
"""Steps that each go one hop further. After those a step goes as far as it can, and each so many halve the tasks."""
ROWS_PER_TASK = 100_000
"""Fewer are not worth the steps."""


@dataclass(frozen=True)
class HopDistances:
    nearest_seed: np.ndarray
    """The class of the seed fewest hops from each row, and -1 where the row is unreached."""
    mean_hops: float


def hop_distances(work: Workspace, graphs: Sequence[Adjacency], seeds: np.ndarray) -> HopDistances:
    """Walk out from the seeds over the union of the graphs.

    In a step, each task walks within some blocks, and offers marks to the rows beyond them. A row keeps the least mark,
    which does not depend on the order of the visits.
    """
    bounds, blocks = graphs[0].bounds, len(graphs[0].weights)
    marks = Vector.cut(seeds, bounds).map(lambda own: np.where(own >= 0, own.astype(np.uint32), _FAR)).blocks
    offers: list[list[Parcel]] = [[] for _ in range(blocks)]
    tasks, walked = blocks if bounds[-1] >= ROWS_PER_TASK * 2 and work.plan.slots > 1 else 1, 0
    with work.scratch() as scratch:
        for step in count(1):
            horizon = step * _HOP if step <= STEPS and tasks > 1 else _FAR
            shares = spans(even_bounds(blocks, tasks))
            walk = partial(_walk, graphs, walked, horizon, scratch)
            results = work.map(walk, shares, [marks[own] for own in shares], [offers[own] for own in shares])
            marks, walked = [block for own, _, _ in results for block in own], horizon
            offers = [[parcel for _, sent, _ in results for parcel in sent.get(block, ())] for block in range(blocks)]
            if not any(offers) and not any(waiting for _, _, waiting in results):
                break
            tasks = tasks if step % STEPS or step == STEPS else -(-tasks // 2)
        classes, hops, reached = zip(*work.map(_read_marks, marks), strict=True)
    return HopDistances(np.concatenate(classes), sum(hops) / sum(reached))


def _walk(
    graphs: Sequence[Adjacency],
    walked: int,
    horizon: int,
    scratch: ArrayWriter,
    share: slice,
    marks: list[Ref],
    offers: list[list[Parcel]],
) -> tuple[list[Ref], dict[int, list[Parcel]], bool]:
    """Go on from the rows whose marks are new, or at least `walked`, unless they reach the `horizon`.

    Return the marks of the `share` of blocks, the offers to each other block, and whether any row is left waiting.
    """
    bounds, before = graphs[0].bounds, Vector(marks).get()
    first, best = bounds[share.start], before.copy()
    blocks = list(enumerate(spans([start - first for start in bounds[share.start : share.stop + 1]]), share.start))
    for rows, offered in unpack_all([parcel for own in offers for parcel in own]):
        _accept(read_only(rows), read_only(offered), first, best)

    def is_new() -> np.ndarray:
        return ((best < before) | (best >= walked)) & (best < horizon)

    @lru_cache(len(graphs))
    def structure(weights: SparseRef) -> tuple[np.ndarray, np.ndarray]:
        return read_only(weights.indptr.get()), read_only(weights.indices.get())

    changed = np.tile(is_new(), (len(graphs), 1))
    while changed.any():
        for (block, rows), (number, graph) in product(blocks, enumerate(graphs)):
            if changed[number, rows].any():
                _spread(*structure(graph.weights[block]), rows.start, first, horizon, number, best, changed)

    sent, passed_on = dict[int, list[Parcel]](), is_new()
    for (block, rows), graph in product(blocks if len(best) < bounds[-1] else [], graphs):
        if passed_on[rows].any():
            leaving = _leaving(*structure(graph.weights[block]), passed_on[rows], best[rows], first, first + len(best))
            for receiver, parcel in enumerate(deal(scratch, leaving, bounds) if len(leaving[0]) else []):
                sent.setdefault(receiver, []).append(parcel)
    waiting = bool(((best >= horizon) & (best < _FAR)).any())
    return [scratch.put(best[rows], cached=False) for _, rows in blocks], sent, waiting


def _read_marks(block: Ref) -> tuple[np.ndarray, int, int]:
    marks = block.get()
    reached = marks < _FAR
    classes = np.where(reached, (marks % _HOP).astype(np.int16), np.int16(-1))
    return classes, int((marks[reached] // _HOP).sum()), int(reached.sum())


def crossing_share(work: Workspace, graph: Adjacency, labels: np.ndarray) -> float:
    """Return the share of the edges that join rows with different labels."""

    def tally(block: int, known: Neighbourhood, own: Ref) -> tuple[int, int]:
        weights = graph.weights[block]
        theirs = known.values[known.numbers(weights.indices.get())]
        return int((np.repeat(own.get(), np.diff(weights.indptr.get())) != theirs).sum()), len(theirs)

    vector = Vector.cut(labels, graph.bounds)
    crossing, edges = np.sum(with_neighbours(work, [graph], vector, tally, vector.blocks), 0)
    return crossing / max(edges, 1)


def components(graph: Adjacency) -> np.ndarray:
    """Return the number of each row's connected component."""
    with IMPORTING:
        from scipy.sparse.csgraph import connected_components

    labels = np.arange(graph.bounds[-1], dtype=np.int32)
    for start, block in zip(graph.bounds, graph.weights, strict=False):
        edges, count = block.get().tocoo(), labels.max() + 1
        links = sparse.coo_array(
            (np.ones(edges.nnz, bool), (labels[edges.row + start], labels[edges.col])), (count, count)
        )
        labels = connected_components(links, directed=False)[1][labels]
    return labels


@compiled()
def _accept(rows: np.ndarray, offers: np.ndarray, first: int, best: np.ndarray) -> None:
    for i in range(len(rows)):
        row = np.uint32(rows[i] - first)
        best[row] = min(best[row], offers[i])


@register_jitable
def _further(mark: int) -> int:
    return mark + _HOP if mark < _FURTHEST else mark


@compiled()
def _spread(
    indptr: np.ndarray,
    indices: np.ndarray,
    start: int,
    first: int,
    horizon: int,
    graph: int,
    best: np.ndarray,
    changed: np.ndarray,
) -> None:
    """Pass on what changed in one block of one graph, breadth first, until the block is settled.

    `best` and `changed` begin at the position `first`, and the block at their row `start`.
    """
    size = len(indptr) - 1
    queue, head, tail = np.empty(size, np.int32), 0, 0
    for row in range(size):
        if changed[graph, start + row]:
            queue[tail] = row
            tail += 1
    while head < tail:
        row = queue[head % size]
        head += 1
        changed[graph, start + row] = False
        offer = _further(best[start + row])
        for edge in range(indptr[row], indptr[row + 1]):
            other = indices[edge] - first
            if 0 <= other < len(best) and offer < best[other]:
                best[other] = offer
                if offer < horizon:
                    if start <= other < start + size and not changed[graph, other]:
                        queue[tail % size] = other - start
                        tail += 1
                    for each in range(len(changed)):
                        changed[each, other] = True


@compiled()
def _leaving(
    indptr: np.ndarray, indices: np.ndarray, wanted: np.ndarray, marks: np.ndarray, start: int, stop: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions outside `start` to `stop` that the `wanted` rows have edges to, and the marks offered."""
    rows, offers, found = np.empty(len(indices), np.int32), np.empty(len(indices), np.uint32), np.uint64(0)
    for row in range(len(wanted)):
        if wanted[row]:
            for edge in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
                rows[found], offers[found] = indices[edge], _further(marks[row])
                found += np.uint64((indices[edge] < start) | (indices[edge] >= stop))
    return rows[:found], offers[:found]
