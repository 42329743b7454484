"""Principal directions of a sample, dense or sparse."""

import numpy as np
from scipy import linalg, sparse

OVERSAMPLING, POWER_STEPS = 16, 2
"""Halko's advice for a slowly falling spectrum."""
EXACT_WIDTH = 512
"""Up to this many columns, the exact decomposition is as fast."""


def principal_directions(
    sample: np.ndarray | sparse.csr_array, mean: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return up to `count` orthonormal columns along which `sample − mean` varies most. It is never formed."""

    def project(basis: np.ndarray) -> np.ndarray:
        return sample @ basis - mean @ basis

    width = sample.shape[1]
    if width <= EXACT_WIDTH:
        basis = np.eye(width, dtype=mean.dtype)
    else:  # subspace iteration (Halko, Martinsson and Tropp, 2011)
        basis = rng.standard_normal((width, min(count + OVERSAMPLING, *sample.shape)), dtype=mean.dtype)
        for _ in range(POWER_STEPS):
            # Centred projections sum to zero, so the mean drops out of this product.
            basis = linalg.qr(sample.T @ project(basis), mode="economic", check_finite=False)[0]
    projected = project(basis)
    directions = np.linalg.eigh((projected.T @ projected).astype(float))[1][:, ::-1][:, :count]
    return basis @ directions.astype(mean.dtype)
