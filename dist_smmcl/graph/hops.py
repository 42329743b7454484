"""Which rows a path connects. Graphs are read a block at a time, beside vectors of one number per row."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.importing import IMPORTING
from dist_smmcl.linalg.compiling import compiled

_FAR = np.iinfo(np.int64).max
_HOP = 1 << 32


@dataclass(frozen=True)
class HopDistances:
    nearest_seed: np.ndarray
    """The class of the seed fewest hops from each row, and -1 where the row is unreached."""
    mean_hops: float


def hop_distances(graphs: Sequence[Adjacency], seeds: np.ndarray) -> HopDistances:
    """Walk out from the seeds over the union of the graphs."""
    bounds, rows = graphs[0].bounds, np.flatnonzero(seeds >= 0)
    # Hops in the high bits and the class in the low ones: the least value is unique, whatever the order of visits.
    best, changed = np.full(bounds[-1], _FAR), np.zeros((len(graphs), bounds[-1]), bool)
    best[rows], changed[:, rows] = seeds[rows], True
    while changed.any():
        for block, (start, stop) in enumerate(pairwise(bounds)):
            for number, graph in enumerate(graphs):
                if changed[number, start:stop].any():
                    weights = graph.weights[block]
                    _spread(weights.indptr.get(), weights.indices.get(), start, number, best, changed)
    reached = best < _FAR
    return HopDistances(np.where(reached, best % _HOP, -1).astype(np.int16), float((best[reached] // _HOP).mean()))


def crossing_share(graph: Adjacency, labels: np.ndarray) -> float:
    """Return the share of the edges that join rows with different labels."""
    crossing = edges = 0
    for (start, stop), block in zip(pairwise(graph.bounds), graph.weights, strict=True):
        own = np.repeat(labels[start:stop], np.diff(block.indptr.get()))
        crossing += int(np.count_nonzero(own != labels[block.indices.get()]))
        edges += len(own)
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
def _spread(
    indptr: np.ndarray, indices: np.ndarray, start: int, graph: int, best: np.ndarray, changed: np.ndarray
) -> None:
    """Pass on what changed in one block of one graph, breadth first, until the block is settled."""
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
        offer = best[start + row] + _HOP
        for edge in range(indptr[row], indptr[row + 1]):
            other = indices[edge]
            if offer < best[other]:
                best[other] = offer
                if start <= other < start + size and not changed[graph, other]:
                    queue[tail % size] = other - start
                    tail += 1
                for each in range(len(changed)):
                    changed[each, other] = True
