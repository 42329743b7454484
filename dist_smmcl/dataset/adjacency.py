"""A graph as the store keeps it: row blocks of its symmetric weights W, and the degrees D."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from scipy import sparse

from dist_smmcl.cluster.blocks import exchange
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.store import ArrayWriter, Ref, SparseRef

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Source positions, target positions and weights of directed edges."""


class Quality(Struct, frozen=True):
    """How a search went, measured against exact neighbours on a sample of rows."""

    method: Literal["exact", "cells", "pynndescent", "given", "reranked"]
    recall: float = 1.0
    stretch: float = 0.0
    """How much further away the neighbours found are than the true ones, on average."""

    def suffices(self, settings: Settings) -> bool:
        return self.recall >= settings.recall or self.stretch <= settings.stretch


class Adjacency(Struct, frozen=True):
    name: str
    bounds: list[int]
    weights: list[SparseRef]
    degrees: Ref
    quality: Quality


def build_adjacency(
    work: Workspace,
    name: str,
    senders: Iterable[Any],
    edges: Callable[[Any], Edges],
    bounds: Sequence[int],
    quality: Quality,
    writer: ArrayWriter,
) -> Adjacency:
    """Return the graph W = (A + Aᵀ)/2, where A holds the `edges` of all `senders`, less loops."""

    def send(sender: Any) -> Edges:
        origins, targets, weights = edges(sender)
        real = (weights > 0) & (origins != targets)
        origins, targets, weights = origins[real].astype(np.int32), targets[real].astype(np.int32), weights[real] / 2
        return np.concatenate([origins, targets]), np.concatenate([targets, origins]), np.tile(weights, 2)

    def receive(block: int, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> tuple[SparseRef, np.ndarray]:
        indptr = np.searchsorted(rows, np.arange(bounds[block], bounds[block + 1] + 1, dtype=np.int32)).astype(np.int32)
        matrix = sparse.csr_array((weights, columns, indptr), (len(indptr) - 1, bounds[-1]))
        matrix.sum_duplicates()
        return weights_writer(writer, name, block, bounds).put_sparse(matrix.copy()), matrix.sum(1)

    weights, degrees = zip(*exchange(work, senders, send, bounds, receive), strict=True)
    return Adjacency(
        name, list(bounds), list(weights), degrees_writer(writer, name).put(np.concatenate(degrees)), quality
    )


def weights_writer(writer: ArrayWriter, graph: str, block: int, bounds: Sequence[int]) -> ArrayWriter:
    holds = "rows of the symmetric weights W; rows and columns are positions"
    return writer.named(graph, graph=graph).named("weights", holds=holds).block(block, bounds)


def degrees_writer(writer: ArrayWriter, graph: str) -> ArrayWriter:
    return writer.named(graph, graph=graph).named("degrees", holds="the diagonal of D in L = D − W, by position")
