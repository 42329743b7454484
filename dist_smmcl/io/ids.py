"""Ids are text, so `007` is not `7`. Rows without ids answer to their numbers from 0."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.quoting import quoted

PANDAS_INDEX = "__index_level_0__"
_SAVED_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__|\.\.\.1")
_ID_SUFFIX = re.compile(r"(?i:.*[_ .]id)|.*[a-z]I[dD]")
_KEY_WORDS = re.compile(
    r"(?i)(.*[_ ./-])?(ids?|idx|index|indices|keys?|pk|uids?|uuids?|guid|sku|nodes?|rows?|rowid|nodeid|identifier"
    r"|names?|filenames?|paths?|level_0)|(row|node|item|sample|record)[_ .]?(no|nr|num|number)s?"
)


def is_index_column(name: str) -> bool:
    """Whether this is what pandas, Dask or R call a row index that they saved."""
    return bool(_SAVED_INDEX.fullmatch(name))


def has_id_suffix(name: str) -> bool:
    return bool(_ID_SUFFIX.fullmatch(name))


def is_key_name(name: str) -> bool:
    """Whether a column of this name is likely to name the rows."""
    return has_id_suffix(name) or bool(_KEY_WORDS.fullmatch(name.strip()))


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
            f"{place(row)}: duplicate id {quoted(ids[row].as_py())}, first seen at {place(int(codes[row]))}. "
            f"Give each row its own id (repeats in all: {len(ids) - int(codes.max()) - 1:,}); or name another column "
            "with --id, or add '#no-id' to the path to number the rows."
        )
    return ids


def find_rows(wanted: pa.Array, size: int, ids: pa.Array | None) -> np.ndarray:
    """Return the collection row of each wanted id, or -1."""
    if ids is not None:
        return arrow.to_numpy(pc.index_in(wanted, value_set=ids.cast(wanted.type)), missing=-1).astype(np.int64)
    rows = as_numbers(wanted)
    return np.where(rows < size, rows, -1)


def as_numbers(ids: pa.Array) -> np.ndarray:
    """Return the whole number that each id spells, or -1."""
    is_number = arrow.matches(ids, r"^(0|[1-9][0-9]{0,17})$")
    numbers = np.full(len(ids), -1)
    numbers[is_number] = arrow.to_numpy(ids.filter(arrow.from_numpy(is_number)).cast(pa.int64()))
    return numbers


def unknown_id(wanted: str, size: int, ids: pa.Array | None) -> str:
    """Say that an id is in no view, and what the views' ids are like."""
    if ids is None:
        return f"unknown id {quoted(wanted)}: the rows are numbered from 0 to {size - 1}"
    return f"unknown id {quoted(wanted)}: ids are matched as text, and the views' are like {quoted(ids[0].as_py())}"
