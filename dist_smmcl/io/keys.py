"""Which column of a table names its rows, and whether another one might."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.containers import VectorTable
from dist_smmcl.io.formats.tables import Table
from dist_smmcl.io.ids import as_ids, as_numbers, has_id_suffix, is_index_column, is_key_name
from dist_smmcl.io.quoting import listed, quoted
from dist_smmcl.io.specs import NO_ID, Spec

_FEWEST_ROWS = 12
"""In fewer rows, a feature may hold distinct small whole numbers by chance."""
_GLANCE_ROWS = 64


def find_key(spec: Spec, table: Table, preferred: str = "") -> str | None:
    """Return the column that `id=` names, or else `preferred`, `id`, a first one such as `image_id`, or an index."""
    if NO_ID in spec.flags:
        return None
    if spec.key is not None:
        if (key := column_called(spec.key, table.names)) is None:
            raise InputError(f"{spec.origin}: has no id column {spec.key!r}. Choose from {listed(table.names)}.")
        return key
    excluded = spec.excluded(list(table.arrays) if isinstance(table, VectorTable) else table.names)
    names = [name for name in table.names if name not in excluded]
    for wanted in filter(None, (preferred, "id")):
        if key := column_called(wanted, names):
            return key
    indexes = [name for name in names if name == table.index] + [name for name in names if is_index_column(name)]
    first = next((name for name in names if not is_index_column(name)), "")
    is_candidate = has_id_suffix(first) and len(names) > 1 and not isinstance(table, VectorTable)
    # Beside an index, a column such as `user_id` may say whose row it is, and not which.
    if is_candidate and (not indexes or is_mostly_distinct(table.head([first]).text(first))):
        return first
    return next(iter(indexes), None)


def is_told(spec: Spec, key: str | None, preferred: str) -> bool:
    """Whether the user has said which column names the rows, or that none does."""
    return NO_ID in spec.flags or spec.key is not None or bool(preferred and column_called(preferred, [key or ""]))


def column_called(wanted: str, names: Sequence[str]) -> str | None:
    if wanted in names:
        return wanted
    return next((name for name in names if name.casefold() == wanted.casefold()), None)


def is_mostly_distinct(values: pa.Array) -> bool:
    return 4 * len(values.unique()) > 3 * len(values)


def refuse_other_key(table: Table, key: str | None, candidates: Sequence[str]) -> list[str]:
    """Stop if rows that have only their numbers, or a saved index, have a column that seeds might mean instead.

    Return the columns that are named like keys and only repeat those numbers.
    """
    repeats: list[str] = []
    if key is not None and not is_index_column(key):
        return repeats
    if key is None and table.partitions:
        raise InputError(
            f"{table.origin}: has no ids, and partitioning by {listed(table.partitions)} may have changed the order of "
            "its rows. Name the id column with --id; or add '#no-id' to the path to number the rows folder by folder."
        )
    candidates = [name for name in candidates if name != key and _may_hold_ids(table.types[name], name)]
    if not candidates:
        return repeats
    glances = [arrow.to_text(column[:_GLANCE_ROWS]) for column in table.head(candidates).columns.values()]
    first_rows = _numbers(pa.concat_arrays(glances)).reshape(len(candidates), -1)
    first_rows = first_rows[:, (first_rows >= 0).any(axis=0)]  # Blank lines say nothing.
    for name, first in zip(candidates, first_rows, strict=True):
        if not _are_distinct_numbers(first):
            continue
        sheet = table.sheet([name] if key is None else [name, key])
        sheet = sheet.without_blank_rows()
        numbers = _numbers(sheet.columns[name])
        own = np.arange(len(numbers)) if key is None else _numbers(sheet.columns[key])
        if not _are_distinct_numbers(numbers) or (own < 0).all():
            continue
        if np.array_equal(numbers, own):
            repeats += [name] if is_key_name(name) else []
            continue
        is_like_row_numbers = len(numbers) >= _FEWEST_ROWS and np.mean(numbers <= len(numbers)) > 0.8
        if is_key_name(name) or is_like_row_numbers:
            usual, remedy = ("their order", "no-id") if key is None else ("the saved row index", f"id={key}")
            raise InputError(
                f"{table.origin}: its rows could be known by {usual} or by {quoted(name)}, which numbers them "
                f"differently. For {quoted(name)} give --id {name}, or add '#id={name}' to the path; "
                f"for {usual}, add '#{remedy}'."
            )
    return repeats


def spare_keys(table: Table, candidates: Sequence[str]) -> dict[str, pa.Array]:
    """Return the columns that were passed over although their names and values are those of ids."""
    names = [name for name in candidates if is_key_name(name) and not table.types[name].num_fields]
    names = [name for name in names if is_mostly_distinct(table.head([name]).text(name))]
    return {name: as_ids(table.sheet([name]).columns[name]) for name in names}


def _may_hold_ids(kind: pa.DataType, name: str) -> bool:
    if pa.types.is_floating(kind):
        return kind == pa.float64() or is_key_name(name)
    return not getattr(kind, "storage_type", kind).num_fields and not pa.types.is_boolean(kind)


def _numbers(column: arrow.Column) -> np.ndarray:
    return as_numbers(pc.replace_substring_regex(as_ids(column), r"\.0+$", ""))


def _are_distinct_numbers(numbers: np.ndarray) -> bool:
    return len(numbers) > 1 and numbers.min() >= 0 and len(np.unique(numbers)) == len(numbers)
