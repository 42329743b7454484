"""The check that every block of every view passes through."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from dist_smmcl.errors import InputError

type Block = np.ndarray | sparse.csr_array
Place = Callable[[int, int], str]
"""Names a block's row and column for a message."""

_LARGEST = float(np.finfo(np.float32).max)


def validate(block: Block, place: Place, *, is_graph: bool = False) -> tuple[Block, np.ndarray]:
    """Return the block with its all-NaN rows zeroed, and a mask of the other rows."""
    present: np.ndarray = np.ones(block.shape[0], bool)
    if not _surely_in_range(_stored(block)):
        if isinstance(block, np.ndarray):
            present = np.asarray(~np.isnan(block).all(axis=1))
            block = np.where(present[:, None], block, 0)
        remedy = "Give a finite number; if the row lacks this view, leave the whole row empty (NaN)."
        values = _stored(block)
        _refuse(block, ~np.isfinite(values), place, f"cannot be used. {remedy}")
        _refuse(block, np.abs(values) > np.float64(_LARGEST), place, "is too large for float32. Rescale the column.")
    if is_graph:
        _refuse(block, _stored(block) < 0, place, "is a negative edge weight. Remove the edge or make it positive.")
    return block, present


def _stored(block: Block) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.data


def _surely_in_range(values: np.ndarray) -> bool:
    """One pass at the speed of memory: the sum of squares is in range only if every value is."""
    if values.dtype.kind != "f":
        return True
    if values.dtype == np.float16:  # BLAS has no half precision.
        return bool(np.isfinite(values).all())
    flat = values.ravel(order="K")
    with np.errstate(all="ignore"):
        return float(np.dot(flat, flat)) <= _LARGEST**2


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
