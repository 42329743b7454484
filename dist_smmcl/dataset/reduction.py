"""Scaling and PCA of one view, fitted on a sample and applied to any rows."""

import numpy as np
from msgspec import Struct
from scipy import sparse

from dist_smmcl.config.recipe import ScalingRecipe
from dist_smmcl.config.settings import Settings
from dist_smmcl.io.values import Block
from dist_smmcl.linalg.code_products import code_matmul
from dist_smmcl.linalg.compiling import compiled, read_only
from dist_smmcl.linalg.pca import principal_directions
from dist_smmcl.linalg.row_codes import column_codes, write_row_codes
from dist_smmcl.store import ArrayWriter, Ref

CHUNK_VALUES = 1 << 20
"""Values reduced at a time: few enough to stay in the processor's cache from one step to the next."""


class Reduction(Struct, frozen=True):
    """x ↦ unit((unit(√x) − mean)·factors·basis), each step only where it is switched on."""

    width: int
    input_width: int
    root: bool
    unit: bool
    mean: Ref
    factors: Ref
    basis: Ref | None = None
    """Includes the factors, unless it has `steps`."""
    columns: Ref | None = None
    """The columns of a sparse view that the sample used."""
    steps: Ref | None = None
    """If given, the basis is 8-bit codes of these steps, and rows are rounded to 8 bits before they meet it."""

    def apply(self, values: Block) -> np.ndarray:
        """Return the reduced rows."""
        reduced = self._by_floats(values) if self.steps is None else self._by_codes(values) * self.steps.get()
        return unit_rows(reduced) if self.unit else reduced

    def _by_floats(self, values: Block) -> np.ndarray:
        rows, width = values.shape
        reduced = np.empty((rows, self.width), self.factors.get().dtype)
        step = max(rows if sparse.issparse(values) else CHUNK_VALUES // width, 1)
        for start in range(0, rows, step):
            reduced[start : start + step] = self._reduce(values[start : start + step])
        return reduced

    def _by_codes(self, values: Block) -> np.ndarray:
        assert self.basis is not None
        factors, mean = self.factors.get(), self.mean.get()
        codes, steps = np.empty(values.shape, np.int8), np.empty(values.shape[0], np.float32)
        step = max(CHUNK_VALUES // 4 // values.shape[1], 1)
        for start in range(0, len(codes), step):
            rows = slice(start, start + step)
            prepared = _prepare_dense(_dense(values[rows]), self.root, self.unit, factors.dtype, mean)
            write_row_codes(prepared.astype(np.float32, copy=False), factors, codes[rows], steps[rows])
        return code_matmul(codes, self.basis.get()).astype(np.float32) * steps[:, None]

    def _reduce(self, values: Block) -> np.ndarray:
        factors, mean = self.factors.get(), self.mean.get()
        if self.columns is not None and self.basis is not None:
            used = sparse.csr_array(prepare(values, self.root, self.unit, factors.dtype))[:, self.columns.get()]
            return used @ self.basis.get() - mean.astype(factors.dtype) @ self.basis.get()
        prepared = _prepare_dense(_dense(values), self.root, self.unit, factors.dtype, mean)
        return (
            prepared * factors if self.basis is None else prepared.astype(factors.dtype, copy=False) @ self.basis.get()
        )


def fit_reduction(sample: Block, settings: Settings, writer: ArrayWriter) -> Reduction:
    """Choose a view's scaling by its kind, and fit it."""
    dtype, (rows, input_width), by_kind = np.dtype(settings.dtype), sample.shape, settings.scaling == "auto"
    recipe = settings.recipe.scaling
    like_text = by_kind and is_like_text(sample, recipe)
    root = bool(by_kind and recipe.square_roots and sample.min() >= 0)
    values, columns = prepare(sample, root, like_text, dtype), None
    if isinstance(values, sparse.csr_array):
        used, counts = np.unique(values.indices, return_counts=True)
        columns = np.sort(used[np.argsort(-counts, kind="stable")[: recipe.most_columns]])
        values = values[:, columns]
        mean = offset = values.mean(0, dtype=float)
        variances = (values * values).mean(0, dtype=float) - mean * mean
        ranges = (values.max(0) - values.min(0)).toarray()
    else:
        mean, offset, ranges = values.mean(0, dtype=float), np.zeros(input_width), np.ptp(values, 0)
        values -= mean.astype(values.dtype)
        variances = np.einsum("ij,ij->j", values, values, dtype=float) / rows
    # A constant column keeps only rounding noise, which scaling must not blow up.
    spreads, varies = np.sqrt(np.maximum(variances, 0)), (ranges > 0) & (variances > 0)
    factors = varies.astype(float)
    if by_kind and not like_text and varies.any():
        factors[varies] = _column_factors(spreads[varies], ranges[varies].astype(float), recipe)
    factors = (factors / (np.linalg.norm(factors * spreads) or 1)).astype(dtype)

    basis, steps, width = None, None, reduced_width(like_text, settings)
    if columns is not None or input_width > width:
        scaled = sparse.csr_array(values * factors) if columns is not None else np.multiply(values, factors, out=values)
        rng, centre = np.random.default_rng(settings.random_state), (offset * factors).astype(dtype)
        basis = principal_directions(scaled.astype(dtype, copy=False), centre, width, rng)
        if isinstance(scaled, np.ndarray) and dtype == np.float32 and _codes_suffice(scaled, basis, recipe):
            basis, steps = column_codes(basis)
        else:
            basis *= factors[:, None]
    return Reduction(
        width=input_width if basis is None else basis.shape[1],
        input_width=input_width,
        root=root,
        unit=like_text,
        mean=writer.put(mean),
        factors=writer.put(factors),
        basis=None if basis is None else writer.put(basis),
        columns=None if columns is None else writer.put(columns),
        steps=None if steps is None else writer.put(steps),
    )


def _codes_suffice(sample: np.ndarray, basis: np.ndarray, recipe: ScalingRecipe) -> bool:
    """Return whether the view is wide, and rounding its rows to 8 bits would hardly move even the weakest direction."""
    if len(basis) < recipe.coded_width:
        return False
    rows = sample[: recipe.coded_rows]
    rounding = np.square(np.abs(rows).max(1) / 127, dtype=float).mean() / 12
    return bool(rounding <= recipe.coding_error**2 * (rows @ basis).var(0).min())


def _dense(values: Block) -> np.ndarray:
    return values.toarray() if isinstance(values, sparse.csr_array) else values


def is_like_text(sample: Block, recipe: ScalingRecipe) -> bool:
    return bool((sample != 0).sum() <= recipe.sparse_share * sample.shape[0] * sample.shape[1])


def reduced_width(like_text: bool, settings: Settings) -> int:
    return settings.dimensions * (settings.recipe.scaling.text_width if like_text else 1)


def _column_factors(spreads: np.ndarray, ranges: np.ndarray, recipe: ScalingRecipe) -> np.ndarray:
    """Move the columns' spreads a little closer together, after taking out what looks like their units.

    Columns whose ranges differ wildly become z-scores. Others do not, because that would blow up the near-constant
    columns of images and histograms; only a range that dwarfs the rest is cut down.
    """
    low, bulk, high = np.quantile(ranges, [0.1, 0.25, 0.9])
    if high > recipe.mixed_units * low:
        return 1 / spreads
    units = np.minimum(recipe.widest_range * bulk / ranges, 1)
    return units / (units * spreads) ** recipe.spread_power


def unit_rows(values: np.ndarray) -> np.ndarray:
    """Scale rows to length 1, in place."""
    values /= np.maximum(np.sqrt(np.einsum("ij,ij->i", values, values)), np.finfo(values.dtype).tiny)[:, None]
    return values


def prepare(values: Block, root: bool, unit: bool, dtype: np.dtype) -> Block:
    """Return a floating-point copy, wide enough to hold the values until they are centred."""
    if not isinstance(values, sparse.csr_array):
        return _prepare_dense(values, root, unit, dtype)
    values = values.copy()
    values.data = _prepare_dense(values.data[:, None], root, False, dtype)[:, 0]
    if unit:
        values.data /= np.repeat(np.maximum(np.sqrt((values * values).sum(1)), 1e-30), np.diff(values.indptr))
    return values


def _prepare_dense(
    values: np.ndarray, root: bool, unit: bool, dtype: np.dtype, mean: np.ndarray | float = 0.0
) -> np.ndarray:
    """Return the prepared copy less `mean`, in one pass unless rows are scaled."""
    wide = np.float32 if np.result_type(values.dtype, dtype) == np.float32 else np.float64
    raw, offset = read_only(values, wide), np.full(values.shape[1], mean, wide)
    prepared = np.empty_like(raw)
    _root_and_shift(raw, root, 0 * offset if unit else offset, prepared)
    return np.subtract(unit_rows(prepared), offset, out=prepared) if unit else prepared


@compiled()
def _root_and_shift(values: np.ndarray, root: bool, offset: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(values)):
        for j in range(len(offset)):
            value = values[i, j]  # can be negative in rows outside the sample
            out[i, j] = (np.copysign(np.sqrt(abs(value)), value) if root else value) - offset[j]
