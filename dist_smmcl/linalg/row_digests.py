"""A 64-bit digest of each row's values. It is the same for any numeric type, dense or sparse."""

import numpy as np
from scipy import sparse

from dist_smmcl.linalg.compiling import compiled, read_only


def mix(values: np.ndarray) -> np.ndarray:
    """Return SplitMix64's finaliser of unsigned integers. It keeps zero."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)


def row_digests(values: np.ndarray | sparse.csr_array) -> np.ndarray:
    """Return a sum of each value's bits times an odd factor for its column, to which zeros add nothing."""
    if isinstance(values, sparse.csr_array):
        terms = _sums(values.data.astype(float)[:, None], np.ones(1, np.uint64)) * _factors(values.indices)
        totals = np.cumulative_sum(terms, include_initial=True)
        return np.diff(totals[values.indptr])
    wide = read_only(values, np.float32 if values.dtype == np.float32 else float)
    return _sums(wide, _factors(np.arange(values.shape[1])))


def random_keys(digests: np.ndarray, random_state: int) -> np.ndarray:
    """Return a number in [0, 1) for each row that follows from the upper half of its digest."""
    salt = mix(np.array([random_state + 1], np.uint64))
    return (mix((digests >> 32) ^ salt) >> 11) * 2.0**-53


def _factors(columns: np.ndarray) -> np.ndarray:
    return mix(columns.astype(np.uint64) + 1) | 1


@compiled()
def _sums(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    sums = np.empty(len(values), np.uint64)
    for i in range(len(values)):
        total = np.uint64(0)
        for j in range(len(factors)):
            bits = np.float64(np.float64(values[i, j]) + 0.0).view(np.uint64)  # adding zero turns −0 into 0
            total += (bits ^ (bits >> np.uint64(33))) * factors[j]
        sums[i] = total
    return sums
