"""A graph as the store keeps it: row blocks of its symmetric weights W, and the degrees D."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from msgspec import Struct
from scipy import sparse

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.linalg.edges import Edges, both_ways, summed_rows
from dist_smmcl.store import ArrayWriter, Ref, SparseRef, Vector
from dist_smmcl.store.parcels import Parcel, put_parcels, unpack_all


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
    degrees: Vector
    quality: Quality

    @classmethod
    def of(
        cls, name: str, bounds: Sequence[int], blocks: Sequence[tuple[SparseRef, Ref]], quality: Quality
    ) -> Adjacency:
        """Return the graph whose blocks `put_rows` wrote."""
        return cls(name, list(bounds), [rows for rows, _ in blocks], Vector([each for _, each in blocks]), quality)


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

    def receive(block: int, rows: slice, parcels: Sequence[Parcel]) -> tuple[SparseRef, Ref]:
        return put_rows(writer, name, block, bounds, summed_rows(list(unpack_all(parcels)), rows, bounds[-1]))

    with work.scratch() as scratch:
        sent = work.map(lambda sender: put_parcels(scratch, both_ways(edges(sender), bounds)), senders)
        blocks = work.map(receive, range(len(bounds) - 1), spans(bounds), zip(*sent, strict=True))
    return Adjacency.of(name, bounds, blocks, quality)


def put_rows(
    writer: ArrayWriter, graph: str, block: int, bounds: Sequence[int], weights: sparse.csr_array
) -> tuple[SparseRef, Ref]:
    """Write one block of a graph's weights, and its degrees."""
    writer = writer.named(graph, graph=graph)
    rows = writer.named("weights", holds="rows of the symmetric weights W; rows and columns are positions")
    degrees = writer.named("degrees", holds="the diagonal of D in L = D − W, by position")
    return rows.block(block, bounds).put_sparse(weights), degrees.block(block, bounds).put(weights.sum(1))
