"""The check that every block of every view passes through."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from dist_smmcl.errors import InputError

type Block = np.ndarray | sparse.csr_array
Place = Callable[[int, int], str]
"""Names a block's row and column for a message."""

_LARGEST = float(np.finfo(np.float32).max)
_HUGE = 1e15
"""Beside a value of this size, float32 keeps nothing of ordinary ones."""
_FILL_RATIO, _HUGE_RATIO = 1e3, 1e9
"""How many times a row of one repeated value, or a single huge value, must exceed the usual row to be a fill value."""


def validate(block: Block, place: Place, *, is_graph: bool = False) -> tuple[Block, np.ndarray]:
    """Return the block with its all-NaN rows zeroed, and a mask of the other rows."""
    present: np.ndarray = np.ones(block.shape[0], bool)
    if not _surely_in_range(_stored(block)):
        if isinstance(block, np.ndarray):
            present = np.asarray(~np.isnan(block).all(axis=1))
            block = np.where(present[:, None], block, 0)
        remedy = "Give a finite number; if the row lacks this view, leave the whole row empty (NaN). "
        remedy += "Gaps are filled in only in a DataFrame or a table; for NaN in Parquet, add '#*:number' to the path."
        values = _stored(block)
        _refuse(block, ~np.isfinite(values), place, f"cannot be used. {remedy}")
        _refuse(block, np.abs(values) > np.float64(_LARGEST), place, "is too large for float32. Rescale the column.")
        if not is_graph:
            huge = np.abs(values) >= np.float64(_HUGE)
            if huge.ndim == 2:  # A column that is mostly huge has a unit of its own, such as nanoseconds.
                huge &= huge.mean(axis=0) <= 0.5
            _refuse_fill(block, huge, _HUGE_RATIO, place)
    if not is_graph and isinstance(block, np.ndarray) and block.shape[1] > 1:
        _refuse_constant_rows(block, place)
    if is_graph:
        _refuse(block, _stored(block) < 0, place, "is a negative edge weight. Remove the edge or make it positive.")
    return block, present


def _stored(block: Block) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.data


def _surely_in_range(values: np.ndarray) -> bool:
    """One pass at the speed of memory: the sum of squares is moderate only if every value is."""
    if values.dtype.kind != "f":
        return True
    if values.dtype == np.float16:  # BLAS has no half precision.
        return bool(np.isfinite(values).all())
    flat = values.ravel(order="K")
    with np.errstate(all="ignore"):
        return float(np.dot(flat, flat)) < _HUGE**2


def _refuse_constant_rows(block: np.ndarray, place: Place) -> None:
    rows = np.flatnonzero(np.abs(block[:, 0].astype(float)) >= _FILL_RATIO)
    rows = rows[block[rows, 0] == block[rows, -1]]
    rows = rows[(block[rows] == block[rows, :1]).all(axis=1)]
    if len(rows):
        suspects = np.zeros(block.shape, bool)
        suspects[rows] = True
        _refuse_fill(block, suspects, _FILL_RATIO, place)


def _refuse_fill(block: Block, suspects: np.ndarray, ratio: float, place: Place) -> None:
    """Refuse suspect values that dwarf the others, whose differences scaling would then lose."""
    sizes = np.abs(_stored(block).astype(float))
    others = np.where(suspects, 0, sizes)
    usual = others.max(axis=1) if others.ndim == 2 else others
    if usual.any():
        remedy = "If the row lacks this view, leave the whole row empty (NaN); otherwise correct the value."
        is_fill = suspects & (sizes > ratio * np.median(usual[usual > 0]))
        _refuse(block, is_fill, place, f"dwarfs the other values, as a fill value does. {remedy}")


def _refuse(block: Block, bad: np.ndarray, place: Place, complaint: str) -> None:
    if not bad.any():
        return
    first = int(bad.argmax())
    if isinstance(block, np.ndarray):
        row, column = divmod(first, block.shape[1])
    else:
        row, column = int(np.searchsorted(block.indptr, first, side="right")) - 1, int(block.indices[first])
    value = _stored(block).flat[first]
    raise InputError(f"{place(row, column)}: {'a missing value (NaN)' if np.isnan(value) else value} {complaint}")
