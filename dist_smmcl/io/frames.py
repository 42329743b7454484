"""DataFrames among an estimator's arguments: the roles of their columns, and their index."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from dist_smmcl.errors import InputError
from dist_smmcl.io.cells import Cells, has_gaps
from dist_smmcl.io.formats.tables import MemoryTable
from dist_smmcl.io.kinds import Kind
from dist_smmcl.io.quoting import listed
from dist_smmcl.io.roles import BESIDE, reason_by_name, refuse_unusable
from dist_smmcl.io.specs import COLUMN_KINDS


def is_frame(data: Any) -> bool:
    """Whether this is a DataFrame of pandas or Dask."""
    return type(data).__module__.partition(".")[0] in ("pandas", "dask") and hasattr(type(data), "columns")


def is_pandas(data: Any) -> bool:
    return type(data).__module__.partition(".")[0] == "pandas" and hasattr(data, "index")


def embedding_columns(frame: Any) -> list[Any]:
    """Return the columns whose cells are arrays or lists."""
    if not is_pandas(frame):
        return []
    found = []
    for number, kind in enumerate(frame.dtypes):
        if kind.kind == "O" and np.ndim(next(iter(frame.iloc[:, number].dropna()), 0)) > 0:
            found.append(frame.columns[number])
    return found


def feature_columns(frame: Any, origin: str) -> tuple[list[Any], list[str]]:
    """Return the columns to use by the rules for files, and lines that name the others. It warns of those too."""
    embeddings = embedding_columns(frame)
    reasons = {
        name: reason_by_name(str(name)) or (BESIDE if embeddings and name not in embeddings else "")
        for name in frame.columns
    }
    lines = []
    for reason in dict.fromkeys(filter(None, reasons.values())):
        names = [str(name) for name, own in reasons.items() if own == reason]
        lines.append(f"left out {reason}: {listed(names, 4)}")
        warnings.warn(f"{origin}: {lines[-1]}. To use columns, give them as a view of Features(...).", stacklevel=2)
    return [name for name, reason in reasons.items() if not reason], lines


def needs_encoding(frame: Any) -> bool:
    """Whether a DataFrame has dates, words or gaps. Of a Dask DataFrame, only the types are looked at."""
    kinds = {dtype.kind for dtype in frame.dtypes}
    if not is_pandas(frame):
        return bool(kinds & set("OUMm"))
    if kinds & set("Mm"):
        return True
    if not frame.size or "c" in kinds or hasattr(frame, "sparse"):
        return False
    if kinds <= set("biuf") and not frame.isna().any(axis=None):
        return False
    try:
        return has_gaps(frame.to_numpy(float, na_value=np.nan))
    except ValueError, TypeError:
        return True


def frame_cells(frame: Any, told: Mapping[str, str], origin: str) -> Cells:
    """Return a DataFrame's cells, with the kinds that were `told` for some columns."""
    frame = (frame if is_pandas(frame) else frame.compute()).reset_index(drop=True)
    for name, kind in told.items():
        if name not in frame.columns:
            raise InputError(f"{origin}: has no column {name!r} to give a kind to. It has {listed(list(frame))}.")
        if kind not in COLUMN_KINDS:
            raise InputError(f"{origin}: {kind!r} is no kind of column. Choose from {listed(COLUMN_KINDS)}.")
    if not len(frame):
        raise InputError(f"{origin}: has no rows. Give at least one.")
    for number in np.flatnonzero(frame.dtypes == "object"):  # such as paths, or numbers among words
        frame.isetitem(number, frame.iloc[:, number].map(_as_cell, na_action="ignore"))
    table = MemoryTable.of_frame(origin, frame.rename_axis(columns=None))
    refuse_unusable(table, table.names)
    return Cells.of(table.sheet(table.names), {str(name): Kind(kind) for name, kind in told.items()}, is_typed=True)


def _as_cell(value: Any) -> Any:
    return value if isinstance(value, bytes | dict | list) else str(value)


def shared_index(arguments: Mapping[str, Any]) -> Any:
    """Return the index of the first pandas object, refusing another that has the same labels in another order."""
    indexes = {origin: data.index for origin, data in arguments.items() if is_pandas(data)}
    if not indexes:
        return None
    (first, index), *others = indexes.items()
    for origin, other in others:
        if len(other) == len(index) and not other.equals(index) and index.is_unique and index.isin(other).all():
            raise InputError(
                f"{first} and {origin} have the same index in different orders, so their rows could be matched by "
                "index or by position. For the index use `.reindex(...)`; for the position, `.reset_index(drop=True)`."
            )
    return index
