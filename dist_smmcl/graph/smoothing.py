"""Features averaged over each row's neighbours, which cancels much of their noise."""

import numpy as np
from msgspec import Struct
from numba import njit

from dist_smmcl.cluster.blocks import by_block, spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.graph.laplacian import Laplacian
from dist_smmcl.store import Ref, Shelf

OWN_SHARE = 1 / 3


class Smoothed(Struct, frozen=True):
    blocks: list[Ref]
    """Half precision is ample for these, and halves what is read in every round."""


def smooth(work: Workspace, features: list[Ref], graph: Laplacian, shelf: Shelf) -> Smoothed:
    """Return (X + 2·D⁻¹WX)/3."""
    blocks = spans(graph.bounds)

    def smooth_block(block: int) -> Ref:
        weights, own = graph.weights[block].get(), features[block].get()
        degrees = weights.sum(1)
        steps = (1 - OWN_SHARE) / np.maximum(degrees, 1e-30)
        total = own * np.where(degrees > 0, OWN_SHARE, 1).astype(own.dtype)[:, None]
        rows = np.repeat(np.arange(len(own)), np.diff(weights.indptr))
        for other, edges in enumerate(by_block(weights.indices, graph.bounds)):
            if not len(edges):
                continue
            sources = rows[edges]
            _add_rows(
                total,
                sources,
                features[other].get(),
                weights.indices[edges] - blocks[other].start,
                weights.data[edges] * steps[sources],
            )
        return shelf.put(total.astype(np.float16))

    return Smoothed(work.map(smooth_block, range(len(blocks))))


@njit(nogil=True, cache=True, fastmath={"contract"})
def _add_rows(
    total: np.ndarray, sources: np.ndarray, theirs: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> None:
    for edge in range(len(sources)):
        out, row, weight = total[sources[edge]], theirs[targets[edge]], weights[edge]
        for d in range(len(out)):
            out[d] += weight * row[d]
