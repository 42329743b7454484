"""Columns of the user's own, such as a text or a path, to show beside ids."""

import numpy as np
import pyarrow as pa

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.failures import reading
from dist_smmcl.io.formats.opening import open_table
from dist_smmcl.io.ids import as_ids, find_rows
from dist_smmcl.io.keys import find_key, is_told, refuse_other_key
from dist_smmcl.io.quoting import listed
from dist_smmcl.io.specs import Spec

_MOST_UNNAMED = 20


def read_shown(argument: str, ids: pa.Array, rows: np.ndarray, size: int) -> dict[str, pa.Array]:
    """Return the columns that `path[#columns]` names, as text, for some rows of a collection of `size` rows.

    A table without ids must have one line for each row. A row that the table lacks gets empty cells.
    """
    spec = Spec.parse(argument)
    with reading(spec.origin):
        keys, columns = _read(spec)
    length = len(next(iter(columns.values())))
    if keys is not None:
        rows = find_rows(arrow.to_text(ids), length, as_ids(keys))
        if len(rows) and (rows < 0).all():
            raise InputError(
                f"{spec.origin}: has none of the ids, such as {ids[0].as_py()!r}. Write them as the views do."
            )
    elif length != size:
        raise InputError(
            f"{spec.origin}: has {length:,} rows and no ids, but the run has {size:,}. Add an 'id' column."
        )
    return {name: arrow.to_text(column.take(arrow.unless(rows, rows < 0))) for name, column in columns.items()}


def _read(spec: Spec) -> tuple[arrow.Column | None, dict[str, arrow.Column]]:
    table = open_table(spec)
    key = find_key(spec, table) if table.names != [""] else None
    names = _chosen(spec, [name for name, kind in table.types.items() if not kind.num_fields], key)
    if not is_told(spec, key, ""):
        refuse_other_key(table, key, names)
    columns = table.sheet(names if key is None else [key, *names]).columns
    stem = spec.location.file_name.partition(".")[0]
    return None if key is None else columns[key], {name or stem: columns[name] for name in names}


def _chosen(spec: Spec, names: list[str], key: str | None) -> list[str]:
    asked, unwanted = spec.chosen(names), {key, *spec.excluded(names)}
    chosen = [name for name in asked or names if name not in unwanted]
    if not chosen or (not asked and len(chosen) > _MOST_UNNAMED):
        raise InputError(f"{spec.origin}: name the columns to show after '#', from {listed(names)}.")
    return chosen
