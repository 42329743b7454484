"""Scaling and PCA of one view, fitted on a sample and applied to any rows."""

import numpy as np
from msgspec import Struct
from scipy import sparse

from dist_smmcl.inputs.values import Block
from dist_smmcl.linalg.pca import principal_directions
from dist_smmcl.settings import Settings
from dist_smmcl.store import Ref, Shelf

CHUNK_VALUES = 1 << 20
"""Values reduced at a time: few enough to stay in the processor's cache from one step to the next."""
SPARSE_SHARE = 0.1
"""A view with no more non-zeros than this is scaled like text, however it is stored."""
TEXT_WIDTH = 4
"""Such a view keeps this many times `dimensions`, because its variance is spread thinly."""
MOST_COLUMNS = 100_000
WIDEST_RANGE, SPREAD_POWER = 4.0, 0.25


class Reduction(Struct, frozen=True):
    """x ↦ unit((unit(√x) − mean)·factors·basis), each step only where it is switched on."""

    width: int
    input_width: int
    root: bool
    unit: bool
    mean: Ref
    factors: Ref
    basis: Ref | None = None
    """Includes the factors."""
    columns: Ref | None = None
    """The columns of a sparse view that the sample used."""

    def apply(self, values: Block) -> np.ndarray:
        """Return the reduced rows."""
        rows, width = values.shape
        reduced = np.empty((rows, self.width), self.factors.get().dtype)
        step = max(rows if sparse.issparse(values) else CHUNK_VALUES // width, 1)
        for start in range(0, rows, step):
            reduced[start : start + step] = self._linear(
                _prepared(values[start : start + step], self.root, self.unit, reduced.dtype)
            )
        return unit_rows(reduced) if self.unit else reduced

    def _linear(self, prepared: Block) -> np.ndarray:
        factors, mean = self.factors.get(), self.mean.get()
        if self.columns is not None and self.basis is not None:
            return sparse.csr_array(prepared)[:, self.columns.get()] @ self.basis.get() - mean @ self.basis.get()
        prepared = prepared.toarray() if isinstance(prepared, sparse.csr_array) else prepared
        prepared -= mean.astype(prepared.dtype)
        return (
            prepared * factors if self.basis is None else prepared.astype(factors.dtype, copy=False) @ self.basis.get()
        )


def fit_reduction(sample: Block, settings: Settings, shelf: Shelf) -> Reduction:
    """Choose a view's scaling by its kind, and fit it."""
    dtype, is_sparse, (rows, input_width) = np.dtype(settings.dtype), sparse.issparse(sample), sample.shape
    by_kind = settings.scaling == "auto"
    like_text = by_kind and (sample != 0).sum() <= SPARSE_SHARE * rows * input_width
    root = bool(by_kind and sample.min() >= 0)
    values, columns = _prepared(sample, root, like_text, dtype), None
    if isinstance(values, sparse.csr_array):
        used, counts = np.unique(values.indices, return_counts=True)
        columns = np.sort(used[np.argsort(-counts, kind="stable")[:MOST_COLUMNS]])
        values = values[:, columns]
    mean = values.mean(0, dtype=float)
    if is_sparse:
        offset, spreads = mean, np.sqrt(np.maximum((values * values).mean(0, dtype=float) - mean * mean, 0))
    else:
        values -= mean.astype(values.dtype)
        offset, spreads = np.zeros_like(mean), np.sqrt(np.einsum("ij,ij->j", values, values, dtype=float) / rows)
    # A constant column keeps only rounding noise, which scaling must not blow up.
    varies = spreads > 4 * np.finfo(values.dtype).eps * np.abs(mean)
    factors = varies.astype(float)
    if by_kind and not like_text and varies.any():
        ranges = (values.max(0) - values.min(0)).astype(float)
        factors[varies] = _column_factors(
            spreads[varies], (ranges.toarray() if sparse.issparse(ranges) else ranges)[varies]
        )
    factors = (factors / (np.linalg.norm(factors * spreads) or 1)).astype(dtype)

    basis, width = None, settings.dimensions * (TEXT_WIDTH if like_text else 1)
    if is_sparse or input_width > width:
        scaled = (values.multiply(factors).tocsr() if is_sparse else np.multiply(values, factors, out=values)).astype(
            dtype, copy=False
        )
        rng = np.random.default_rng(settings.random_state)
        basis = factors[:, None] * principal_directions(scaled, (offset * factors).astype(dtype), width, rng)
    return Reduction(
        width=input_width if basis is None else basis.shape[1],
        input_width=input_width,
        root=root,
        unit=bool(like_text),
        mean=shelf.put(mean),
        factors=shelf.put(factors),
        basis=None if basis is None else shelf.put(basis),
        columns=None if columns is None else shelf.put(columns),
    )


def _column_factors(spreads: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Take the unit out of columns whose range dwarfs the others', then move all spreads a little closer together.

    Full z-scores would blow up the near-constant columns of images and histograms.
    """
    units = np.minimum(WIDEST_RANGE * np.quantile(ranges, 0.25) / ranges, 1)
    return units / (units * spreads) ** SPREAD_POWER


def unit_rows(values: np.ndarray) -> np.ndarray:
    """Scale rows to length 1, in place."""
    values /= np.maximum(np.sqrt(np.einsum("ij,ij->i", values, values)), np.finfo(values.dtype).tiny)[:, None]
    return values


def _prepared(values: Block, root: bool, unit: bool, dtype: np.dtype) -> Block:
    """Return a floating-point copy, wide enough to hold the values until they are centred."""
    wide = np.result_type(values.dtype, dtype)
    if isinstance(values, sparse.csr_array):
        values = values.astype(wide, copy=True)
        values.data = _prepared(values.data, root, False, wide)
        if unit:
            values.data /= np.repeat(np.maximum(np.sqrt((values * values).sum(1)), 1e-30), np.diff(values.indptr))
        return values
    if not root:
        prepared = values.astype(wide)
    elif values.min(initial=0) >= 0:
        prepared = np.sqrt(values, dtype=wide)
    else:  # rows outside the sample can be negative
        prepared = np.copysign(np.sqrt(np.abs(values), dtype=wide), values, dtype=wide)
    return unit_rows(prepared) if unit else prepared
