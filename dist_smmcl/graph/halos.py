"""The values of a vector that a block needs to follow its rows' edges: its own, and those of its halo.

Graphs are symmetric, so a block knows from its own edges which of its rows the others need, and nobody has to ask.
"""

from collections.abc import Callable, Sequence

import numpy as np

from dist_smmcl.cluster.blocks import gathered
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.linalg.edges import touched_blocks
from dist_smmcl.linalg.subset import Subset
from dist_smmcl.store import Ref, Vector
from dist_smmcl.store.parcels import Parcel, put_parcels, unpack_all


class Neighbourhood:
    """Values for a block's rows and their neighbours, or for all rows."""

    def __init__(self, values: np.ndarray, positions: Subset | None = None) -> None:
        self.values, self._positions = values, positions

    def numbers(self, positions: np.ndarray) -> np.ndarray:
        """Return where these positions are in `values`."""
        return positions if self._positions is None else self._positions.numbers(positions)


def with_neighbours[T](
    work: Workspace, graphs: Sequence[Adjacency], vector: Vector, use: Callable[..., T], *arguments: Sequence
) -> list[T]:
    """Return `use(block, neighbourhood, *arguments)` for each block, with its neighbours in any of the `graphs`."""
    bounds = graphs[0].bounds
    blocks = range(len(bounds) - 1)

    def send(block: int, own: Ref) -> list[Parcel]:
        values, touched = own.get(), np.zeros((len(blocks), bounds[block + 1] - bounds[block]), bool)
        for graph in graphs:
            touched_blocks(graph.weights[block].indptr.get(), graph.weights[block].indices.get(), bounds, touched)
        touched[block] = True
        wanted = (np.flatnonzero(each).astype(np.int32) for each in touched)
        return put_parcels(scratch, ((rows + bounds[block], values.take(rows, axis=0)) for rows in wanted))

    def receive(block: int, parcels: Sequence[Parcel], *own: object) -> T:
        positions, values = zip(*unpack_all(parcels), strict=True)
        return use(block, Neighbourhood(np.concatenate(values), Subset(bounds[-1], positions)), *own)

    with work.scratch() as scratch:
        if scratch.location is None:
            whole = Neighbourhood(gathered(work, vector))
            return work.map(lambda block, *own: use(block, whole, *own), blocks, *arguments)
        return work.map(receive, blocks, zip(*work.map(send, blocks, vector.blocks), strict=True), *arguments)
