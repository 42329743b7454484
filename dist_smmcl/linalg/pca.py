"""Principal directions of a sample, dense or sparse."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse

OVERSAMPLING, POWER_STEPS = 16, 2
"""Halko's advice for a slowly falling spectrum."""
EXACT_WIDTH = 512
"""Up to this many columns, or rows, the exact decomposition is as fast."""
EXACT_SHARE = 3
"""So it is with up to so many rows for each direction that is wanted."""

type Product = Callable[[np.ndarray], np.ndarray]


def principal_directions(
    sample: np.ndarray | sparse.csr_array, mean: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return up to `count` orthonormal columns along which `sample − mean` varies most. It is never formed."""

    def project(basis: np.ndarray) -> np.ndarray:
        return sample @ basis - mean @ basis

    def combine(weights: np.ndarray) -> np.ndarray:
        return sample.T @ (weights - weights.mean(0))

    rows, width = sample.shape
    if width <= max(rows, EXACT_WIDTH):
        return _leading(project, combine, width, count, mean.dtype, rng)
    # Orthogonalising costs most, so it is done on the shorter side.
    if rows <= max(EXACT_WIDTH, EXACT_SHARE * count):
        directions = combine(_leading_by_rows(sample, count).astype(mean.dtype))
    else:
        directions = combine(_leading(combine, project, rows, count, mean.dtype, rng))
    lengths = np.sqrt(np.einsum("ij,ij->j", directions, directions))
    rank = max(int((lengths > 1e-3 * lengths[0]).sum()), 1)
    return directions[:, :rank] / np.maximum(lengths[:rank], np.finfo(mean.dtype).tiny)


def _leading_by_rows(sample: np.ndarray | sparse.csr_array, count: int) -> np.ndarray:
    """Return the leading left singular vectors of the centred sample, from its rows' inner products."""
    gram = sample @ sample.T
    gram = gram if isinstance(gram, np.ndarray) else gram.toarray()
    means = gram.mean(0, dtype=float)
    return np.linalg.eigh(gram - means - means[:, None] + means.mean())[1][:, ::-1][:, :count]


def _leading(
    forward: Product, backward: Product, size: int, count: int, dtype: np.dtype, rng: np.random.Generator
) -> np.ndarray:
    """Return the leading right singular vectors of A, which has `size` columns, from products with A and Aᵀ."""
    if size <= EXACT_WIDTH:
        basis = np.eye(size, dtype=dtype)
    else:  # subspace iteration (Halko, Martinsson and Tropp, 2011)
        basis = rng.standard_normal((size, min(count + OVERSAMPLING, size)), dtype=dtype)
        for _ in range(POWER_STEPS):
            basis = linalg.qr(backward(forward(basis)), mode="economic", check_finite=False)[0]
    images = forward(basis)
    return basis @ np.linalg.eigh((images.T @ images).astype(float))[1][:, ::-1][:, :count].astype(dtype)
