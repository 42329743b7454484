"""Block Lanczos for the low end of the spectrum of A = I − S, the operator that CG solves with.

Each step applies (A + σI)⁻¹ to the newest block by CG (shift and invert), so the slowest modes come first, however
close together they lie. The solves may be rough: every block is orthogonalised against all earlier ones, and the
Ritz pairs are those of A itself in the space that the blocks span (Rayleigh–Ritz).
"""

from typing import Protocol

import numpy as np

from dist_smmcl.errors import ConvergenceError

MAX_PASSES = 8


class Basis(Protocol):
    """A's null vectors N, the orthonormal vectors V found so far, and a new block X, wherever their rows live."""

    def start(self, width: int) -> None:
        """Set X to so many random columns."""

    def invert(self, width: int) -> None:
        """Set X = (A + σI)⁻¹X, of the first `width` columns."""

    def products(self) -> tuple[np.ndarray, np.ndarray]:
        """Return [N V]ᵀX and XᵀX."""

    def subtract(self, overlaps: np.ndarray, factor: np.ndarray) -> None:
        """Set X = (X − [N V]·overlaps)·factor."""

    def accept(self) -> None:
        """Append X to V."""

    def projected(self) -> np.ndarray:
        """Return VᵀAV."""


def block_lanczos(basis: Basis, dimension: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Grow V to `dimension` columns, `width` at a time. Return the Ritz values, ascending, and Y: the vectors are VY.

    If `dimension` is the rank of A, the pairs are exact.
    """
    basis.start(min(width, dimension))
    _orthonormalise(basis)
    for size in range(0, dimension, width):
        basis.invert(min(width, dimension - size))
        _orthonormalise(basis)
        basis.accept()
    projected = basis.projected()
    return np.linalg.eigh((projected + projected.T) / 2)


def _orthonormalise(basis: Basis) -> None:
    """Make X orthonormal, and orthogonal to N and V, by passes of block Gram–Schmidt until one has lost no digits.

    Where the Krylov space is exhausted, a pass blows up rounding errors, which then serve as new random columns.
    """
    for _ in range(MAX_PASSES):
        overlaps, gram = basis.products()
        lengths = np.sqrt(gram.diagonal())
        values, vectors = np.linalg.eigh((gram - overlaps.T @ overlaps) / np.outer(lengths, lengths))
        basis.subtract(overlaps, vectors / np.sqrt(np.maximum(values, 1e-14)) / lengths[:, None])
        if values[0] > 0.5:
            return
    raise ConvergenceError("block Lanczos found no further direction in the graph; lower `probes`")
