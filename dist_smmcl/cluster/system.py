"""A graph system as a task receives it: references and a rule for the right-hand side, but no data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dist_smmcl.linalg.cg import Operator, Shard, conjugate_gradients, keep_right_side, scaled_block, smooth
from dist_smmcl.linalg.simd import SIMD_WIDTH
from dist_smmcl.store import ArrayWriter, Ref, SparseRef, Vector


@dataclass(frozen=True)
class Tall:
    """A matrix with a row per position, as `pieces[column block][row block]`. It can serve as a right-hand side."""

    pieces: list[list[Ref]]

    @staticmethod
    def cut(block: np.ndarray, writer: ArrayWriter) -> list[Ref]:
        """Write the pieces of one row block."""
        return [writer.put(block[:, start : start + SIMD_WIDTH]) for start in range(0, block.shape[1], SIMD_WIDTH)]

    @staticmethod
    def of(blocks: Sequence[list[Ref]]) -> Tall:
        """Return the matrix whose row blocks were `cut`."""
        return Tall([list(column) for column in zip(*blocks, strict=True)])

    def block(self, block: int, rows: np.ndarray | None = None) -> np.ndarray:
        """Return every column of one row block, or of some of its `rows`, as a new array."""
        pieces = (column[block].get() for column in self.pieces)
        return np.hstack([piece if rows is None else piece.take(rows, 0) for piece in pieces])

    def parts(self, block: int, columns: slice) -> list[np.ndarray]:
        """Return some columns of one row block, as they lie in its pieces."""
        starts = range(columns.start - columns.start % SIMD_WIDTH, columns.stop, SIMD_WIDTH)
        return [
            self.pieces[start // SIMD_WIDTH][block].get()[:, max(columns.start - start, 0) : columns.stop - start]
            for start in starts
        ]

    def __call__(self, block: int, columns: slice) -> np.ndarray:
        (part,) = self.parts(block, columns)
        return part


@dataclass(frozen=True)
class System:
    """(diag(δ) − W) X = B, over the rows whose `scale` δ^-½ is not zero; X is zero on the others."""

    weights: Sequence[SparseRef]
    bounds: Sequence[int]
    scale: Ref | Vector
    right_side: Callable[[int, slice], np.ndarray]
    """Returns some columns of one row block of B."""
    columns: int
    tolerance: float
    """If it is infinite, nothing is solved: X = δ⁻¹B."""
    power: int = 0
    """B is first multiplied by this power of Wδ⁻¹."""

    def column_blocks(self) -> list[slice]:
        return [slice(start, min(start + SIMD_WIDTH, self.columns)) for start in range(0, self.columns, SIMD_WIDTH)]

    def iterate(self, operator: Operator) -> int:
        """Solve for the columns that are loaded, and return the number of iterations."""
        for _ in range(self.power):
            smooth(operator)
        if self.tolerance < np.inf:
            return conjugate_gradients(operator, self.tolerance)
        keep_right_side(operator)
        return 0

    def scaled(self, block: int, scale: np.ndarray) -> sparse.csr_array:
        return scaled_block(self.weights[block].get(), self.bounds[block], scale)

    def load(self, shard: Shard, blocks: range, columns: slice, scale: np.ndarray) -> None:
        """Put some columns of B into the shard that holds `blocks`."""

        def load_block(own: int) -> None:
            shard.load(own, self.right_side(blocks[own], columns) * self._rows(scale, blocks[own]))

        shard.crew.map(load_block, len(blocks))

    def save(self, shard: Shard, blocks: range, columns: slice, scale: np.ndarray, writer: ArrayWriter) -> list[Ref]:
        """Write the shard's part of those columns of X."""
        width = columns.stop - columns.start

        def save_block(own: int) -> Ref:
            return writer.put(shard.solution(own)[:, :width] * self._rows(scale, blocks[own]), cached=False)

        return shard.crew.map(save_block, len(blocks))

    def _rows(self, scale: np.ndarray, block: int) -> np.ndarray:
        return scale[self.bounds[block] : self.bounds[block + 1], None]


class NormalisedSystem(System):
    """(I − S) X = B, with S = δ^-½Wδ^-½: the system as CG sees it."""

    def _rows(self, scale: np.ndarray, block: int) -> np.ndarray:
        return np.sign(super()._rows(scale, block))
