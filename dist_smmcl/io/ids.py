"""Ids are text, so `007` is not `7`. Rows without ids answer to their numbers from 0."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow

PANDAS_INDEX = "__index_level_0__"


def id_column(names: Sequence[str]) -> str | None:
    """Return `id`; failing that a first column such as `image_id`, or the row index that pandas or R wrote."""
    for name in names:
        if name.casefold() == "id":
            return name
    if len(names) > 1 and re.fullmatch(r"(?i:.*[_ .]id)|.*[a-z]I[dD]", names[0]):
        return names[0]
    return next((name for name in names if is_index_column(name)), None)


def is_index_column(name: str) -> bool:
    return name in ("", "Unnamed: 0", PANDAS_INDEX)


def as_ids(column: arrow.Column) -> pa.Array:
    return pc.utf8_trim_whitespace(arrow.to_text(column))


def unique_ids(column: arrow.Column, place: Callable[[int], str]) -> pa.Array:
    """Return the ids of a view's rows, refusing any that is empty or repeated."""
    ids = as_ids(column)
    if (blank := arrow.is_blank(ids)).any():
        raise InputError(f"{place(int(blank.argmax()))}: the id is empty. Give the row an id, or remove it.")
    # Codes count up in order of first appearance, so they equal the row numbers up to the first repeat.
    codes = arrow.to_numpy(ids.dictionary_encode().indices)
    if (repeats := codes != np.arange(len(ids))).any():
        row = int(repeats.argmax())
        raise InputError(
            f"{place(row)}: duplicate id {ids[row].as_py()!r}, first seen at {place(int(codes[row]))}. "
            f"Give each row its own id (repeats in all: {len(ids) - int(codes.max()) - 1:,})."
        )
    return ids


def find_rows(wanted: pa.Array, size: int, ids: pa.Array | None) -> np.ndarray:
    """Return the collection row of each wanted id, or -1."""
    if ids is not None:
        return arrow.to_numpy(pc.index_in(wanted, value_set=ids.cast(wanted.type)), missing=-1).astype(np.int64)
    is_number = arrow.matches(wanted, r"^(0|[1-9][0-9]{0,17})$")
    rows = np.full(len(wanted), -1)
    rows[is_number] = arrow.to_numpy(wanted.filter(arrow.from_numpy(is_number)).cast(pa.int64()))
    return np.where(rows < size, rows, -1)


def unknown_id(wanted: str, size: int, ids: pa.Array | None) -> str:
    """Say that an id is in no view, and what the views' ids are like."""
    if ids is None:
        return f"unknown id {wanted!r}: the rows are numbered from 0 to {size - 1}"
    return f"unknown id {wanted!r}: ids are matched as text, and the views' are like {ids[0].as_py()!r}"
