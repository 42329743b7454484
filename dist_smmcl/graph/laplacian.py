"""A graph's Laplacian L = D − W, kept as row blocks of W and the degrees D."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from scipy import sparse

from dist_smmcl.cluster.blocks import exchange
from dist_smmcl.cluster.system import System
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.graph.neighbours import Quality
from dist_smmcl.store import Ref, Shelf, SparseRef

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Source positions, target positions and weights of directed edges."""


class Laplacian(Struct, frozen=True):
    name: str
    bounds: list[int]
    weights: list[SparseRef]
    degrees: Ref
    quality: Quality

    def system(
        self,
        diagonal: np.ndarray,
        right_side: Callable[[int, slice], np.ndarray],
        columns: int,
        tolerance: float,
        shelf: Shelf,
    ) -> System:
        """Return (diag(`diagonal`) − W) X = B, on the rows where `diagonal` is not zero, in that vector's precision."""
        scale = np.divide(1, np.sqrt(diagonal), out=np.zeros_like(diagonal), where=diagonal > 0)
        return System(self.weights, self.bounds, shelf.put(scale), right_side, columns, tolerance)

    def exact_degrees(self, work: Workspace) -> np.ndarray:
        """Return D in float64, for solves with the singular L: its least eigenvalues drown in float32's rounding."""
        return np.concatenate(work.map(lambda block: block.get().astype(float).sum(1), self.weights))


def build_laplacian(
    work: Workspace,
    name: str,
    sources: Iterable[Any],
    edges: Callable[[Any], Edges],
    bounds: Sequence[int],
    quality: Quality,
    shelf: Shelf,
    base: Laplacian | None = None,
) -> Laplacian:
    """Return the Laplacian of W = (A + Aᵀ)/2, where A holds the `edges` of all `sources`, less loops.

    `base` is a graph of the first rows, to which that is added.
    """
    earlier = [] if base is None else base.weights

    def send(source: Any) -> Edges:
        origins, targets, weights = edges(source)
        real = (weights > 0) & (origins != targets)
        origins, targets, weights = origins[real].astype(np.int32), targets[real].astype(np.int32), weights[real] / 2
        return np.concatenate([origins, targets]), np.concatenate([targets, origins]), np.tile(weights, 2)

    def receive(block: int, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> tuple[SparseRef, np.ndarray]:
        indptr = np.searchsorted(rows, np.arange(bounds[block], bounds[block + 1] + 1, dtype=np.int32)).astype(np.int32)
        matrix = sparse.csr_array((weights, columns, indptr), (len(indptr) - 1, bounds[-1]))
        matrix.sum_duplicates()
        if block < len(earlier):
            old = earlier[block].get()
            starts = np.pad(old.indptr, (0, matrix.shape[0] - old.shape[0]), "edge")
            matrix += sparse.csr_array((old.data, old.indices, starts), matrix.shape)
        return shelf.put_sparse(matrix.copy()), matrix.sum(1)

    weights, degrees = zip(*exchange(work, sources, send, bounds, receive), strict=True)
    return Laplacian(name, list(bounds), list(weights), shelf.put(np.concatenate(degrees)), quality)


def combine(work: Workspace, graphs: Sequence[Laplacian], shelf: Shelf) -> Laplacian:
    """Return the sum of graphs, each scaled to the total weight of the first, under the first one's name."""
    first = graphs[0]
    if len(graphs) == 1:
        return first
    volumes = [float(graph.degrees.get().sum(dtype=float)) or 1.0 for graph in graphs]
    factors = [volumes[0] / volume for volume in volumes]

    def add_block(block: int) -> SparseRef:
        return shelf.put_sparse(
            sum(graph.weights[block].get() * factor for graph, factor in zip(graphs, factors, strict=True))
        )

    degrees = np.sum([graph.degrees.get() * factor for graph, factor in zip(graphs, factors, strict=True)], 0)
    return Laplacian(
        first.name, first.bounds, work.map(add_block, range(len(first.weights))), shelf.put(degrees), first.quality
    )
