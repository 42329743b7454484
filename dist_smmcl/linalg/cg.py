"""Conjugate gradients on a block of columns, for (diag(δ) − W) X = B with W a symmetric graph.

Every learner and teacher has this form. The Jacobi preconditioner is applied as a symmetric scaling: with
s = δ^-½ and S = sWs, CG solves (I − S) U = sB, and X = sU. A row with s = 0 is left out of the system.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np
from scipy import sparse

from dist_smmcl.errors import ConvergenceError
from dist_smmcl.linalg.compiling import compiled
from dist_smmcl.linalg.crew import Crew
from dist_smmcl.linalg.simd import SIMD_WIDTH, aligned, load, prefetch, splat, store, widen

MAX_ITERATIONS = 20_000
EDGES_AHEAD = 48
"""A product waits mostly for the rows that its edges point to, so it asks for them this early."""


class Operator(Protocol):
    """The vectors of one solve, wherever they live. Dot products are by row block, shape (blocks, SIMD_WIDTH)."""

    def residual(self) -> np.ndarray:
        """Return r·r."""

    def apply(self) -> np.ndarray:
        """Set q = (I − S) p and return p·q."""

    def descend(self, step: np.ndarray) -> np.ndarray:
        """Set r −= step·q and return r·r."""

    def turn(self, step: np.ndarray, momentum: np.ndarray) -> None:
        """Set u += step·p, then p = r + momentum·p."""


def conjugate_gradients(operator: Operator, tolerance: float) -> int:
    """Iterate until ‖r‖ ≤ tolerance·‖r₀‖ in every column, and return the number of iterations.

    Columns are independent: one that has converged is frozen. Dot products are summed in block order, so the
    result does not depend on which process holds which block.
    """
    squared = operator.residual().sum(0)
    goal = tolerance**2 * squared
    for iteration in range(MAX_ITERATIONS):
        if not np.isfinite(squared).all():
            break
        active = squared > goal
        if not active.any():
            return iteration
        step = np.divide(squared, operator.apply().sum(0), out=np.zeros(SIMD_WIDTH), where=active)
        previous, squared = squared, operator.descend(step).sum(0)
        operator.turn(step, np.divide(squared, previous, out=np.zeros(SIMD_WIDTH), where=active))
    raise ConvergenceError(f"conjugate gradients did not reach a tolerance of {tolerance:g}; raise `tolerance`")


def smooth(operator: Operator) -> None:
    """Multiply the right-hand side by S, before a solve."""
    operator.apply()
    operator.descend(np.ones(SIMD_WIDTH))
    operator.turn(np.zeros(SIMD_WIDTH), np.zeros(SIMD_WIDTH))


def keep_right_side(operator: Operator) -> None:
    """Make the right-hand side the solution, in place of a solve."""
    operator.turn(np.ones(SIMD_WIDTH), np.zeros(SIMD_WIDTH))


class Shard:
    """The operator over consecutive row blocks in one process: all of a graph's blocks, or a worker's share.

    `blocks` are rows of S. Their columns number the shard's own rows first, then its halo: the rows of other
    shards that it reads, whose part of `direction` the caller fills before `apply`. A `crew` shares out the
    blocks of every step.
    """

    def __init__(self, blocks: Sequence[sparse.csr_array], crew: Crew | None = None) -> None:
        self.blocks, self.crew = blocks, crew or Crew()
        bounds = np.cumsum([0] + [block.shape[0] for block in blocks])
        self.spans = [slice(*pair) for pair in pairwise(bounds)]
        self.size, self.dtype = int(bounds[-1]), blocks[0].dtype
        self.direction = _aligned(blocks[0].shape[1], self.dtype)
        self._solution, self._residual, self._product = (_aligned(self.size, self.dtype) for _ in range(3))

    def load(self, block: int, columns: np.ndarray) -> None:
        """Begin a solve on one block, with up to SIMD_WIDTH columns of sB."""
        span, residual = self.spans[block], self._residual[self.spans[block]]
        residual[:, : columns.shape[1]], residual[:, columns.shape[1] :] = columns, 0
        self.direction[span], self._solution[span], self._product[span] = residual, 0, 0

    def solution(self, block: int) -> np.ndarray:
        """Return one block of U, valid until the next `load`."""
        return self._solution[self.spans[block]]

    def residual(self) -> np.ndarray:
        return self.descend(np.zeros(SIMD_WIDTH))

    def apply(self) -> np.ndarray:
        sums = np.empty((len(self.spans), SIMD_WIDTH))

        def on_block(block: int) -> None:
            s, span = self.blocks[block], self.spans[block]
            _apply(s.indptr, s.indices, s.data, span.start, self.direction, self._product[span], sums[block])

        self.crew.map(on_block, len(self.spans))
        return sums

    def descend(self, step: np.ndarray) -> np.ndarray:
        sums, step = np.empty((len(self.spans), SIMD_WIDTH)), step.astype(self.dtype)

        def on_block(block: int) -> None:
            _descend(step, self._product[self.spans[block]], self._residual[self.spans[block]], sums[block])

        self.crew.map(on_block, len(self.spans))
        return sums

    def turn(self, step: np.ndarray, momentum: np.ndarray) -> None:
        step, momentum = step.astype(self.dtype), momentum.astype(self.dtype)

        def on_block(block: int) -> None:
            span = self.spans[block]
            _turn(step, momentum, self._residual[span], self.direction[span], self._solution[span])

        self.crew.map(on_block, len(self.spans))


def scaled_block(weights: sparse.csr_array, start: int, scale: np.ndarray) -> sparse.csr_array:
    """Return the rows of S = sWs for the rows of W that begin at `start`, without the edges that s removes."""
    indptr, indices = np.zeros(len(weights.indptr), np.int32), np.empty(weights.nnz, np.int32)
    data = np.empty(weights.nnz, scale.dtype)
    _scale(weights.indptr, weights.indices, weights.data, start, scale, indptr, indices, data)
    if indptr[-1] == weights.nnz:
        indices = weights.indices.astype(np.int32, copy=False)  # the same, and in memory already
    return sparse.csr_array((data[: indptr[-1]], indices[: indptr[-1]], indptr), weights.shape)


def _aligned(rows: int, dtype: np.dtype) -> np.ndarray:
    """Return an array of SIMD_WIDTH columns whose rows do not straddle cache lines."""
    return aligned(rows * SIMD_WIDTH, dtype).reshape(rows, SIMD_WIDTH)


@compiled()
def _scale(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    start: int,
    scale: np.ndarray,
    new_indptr: np.ndarray,
    new_indices: np.ndarray,
    new_weights: np.ndarray,
) -> None:
    kept = 0
    for row in range(len(indptr) - 1):
        for edge in range(indptr[row], indptr[row + 1]):
            # Multiplying the two scales first keeps S symmetric to the last bit.
            new_weights[kept] = weights[edge] * (scale[start + row] * scale[indices[edge]])
            new_indices[kept] = indices[edge]
            kept += new_weights[kept] != 0
        new_indptr[row + 1] = kept


@compiled()
def _apply(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    start: int,
    p: np.ndarray,
    q: np.ndarray,
    out: np.ndarray,
) -> None:
    total, last = splat(0.0), np.uint64(len(indices) - 1)
    for row in range(len(q)):
        own = load(p, (start + row) * SIMD_WIDTH)
        product = own
        for edge in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
            prefetch(p, indices[min(np.uint64(edge + EDGES_AHEAD), last)] * SIMD_WIDTH)
            product = product - splat(weights[edge]) * load(p, indices[edge] * SIMD_WIDTH)
        store(q, row * SIMD_WIDTH, product)
        total = total + widen(own) * widen(product)
    store(out, 0, total)


@compiled()
def _descend(step: np.ndarray, q: np.ndarray, r: np.ndarray, out: np.ndarray) -> None:
    total, alpha = splat(0.0), load(step, 0)
    for at in range(0, r.size, SIMD_WIDTH):
        residual = load(r, at) - alpha * load(q, at)
        store(r, at, residual)
        total = total + widen(residual) * widen(residual)
    store(out, 0, total)


@compiled()
def _turn(step: np.ndarray, momentum: np.ndarray, r: np.ndarray, p: np.ndarray, u: np.ndarray) -> None:
    alpha, beta = load(step, 0), load(momentum, 0)
    for at in range(0, r.size, SIMD_WIDTH):
        direction = load(p, at)
        store(u, at, load(u, at) + alpha * direction)
        store(p, at, load(r, at) + beta * direction)
