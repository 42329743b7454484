"""A graph system as a task receives it: references and a rule for the right-hand side, but no data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dist_smmcl.linalg.cg import Shard, scaled_block
from dist_smmcl.linalg.simd import SIMD_WIDTH
from dist_smmcl.store import ArrayWriter, Ref, SparseRef


@dataclass(frozen=True)
class System:
    """(diag(δ) − W) X = B, over the rows whose `scale` δ^-½ is not zero; X is zero on the others."""

    weights: Sequence[SparseRef]
    bounds: Sequence[int]
    scale: Ref
    right_side: Callable[[int, slice], np.ndarray]
    """Returns some columns of one row block of B."""
    columns: int
    tolerance: float

    def column_blocks(self) -> list[slice]:
        return [slice(start, min(start + SIMD_WIDTH, self.columns)) for start in range(0, self.columns, SIMD_WIDTH)]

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
