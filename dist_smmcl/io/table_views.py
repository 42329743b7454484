"""Finds the ids and the features, or the edges, among the columns of a table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.cells import Cells, blank_rows, has_gaps
from dist_smmcl.io.formats.image_folders import ImageTable
from dist_smmcl.io.formats.matrices import is_numeric, matrix_of
from dist_smmcl.io.formats.numbers import NotNumbers, NumberParser, read_numbers
from dist_smmcl.io.formats.opening import open_table
from dist_smmcl.io.formats.sheets import Sheet, concatenated
from dist_smmcl.io.formats.tables import Table
from dist_smmcl.io.ids import as_ids, find_rows, is_index_column, unique_ids
from dist_smmcl.io.keys import find_key, is_told, refuse_other_key, spare_keys
from dist_smmcl.io.kinds import Kind
from dist_smmcl.io.opened import EdgeList, OpenedFile, OpenedView
from dist_smmcl.io.quoting import listed
from dist_smmcl.io.roles import Roles, assign_roles, describe_left_out
from dist_smmcl.io.specs import BY_POSITION, Spec
from dist_smmcl.io.spool import Spool
from dist_smmcl.io.values import validate
from dist_smmcl.io.views import View

_ENDS = (("source", "target"), ("src", "dst"), ("from", "to"))
_TOTALS = ("total", "totals", "grand total", "sum")


def open_table_views(spec: Spec, is_graph: bool, id_column: str = "") -> OpenedFile:
    """Each column of embeddings is a view. The other columns are one, if there are no embeddings or if asked."""
    table = open_table(spec)
    key = find_key(spec, table, id_column)
    if _is_edge_list(spec, table.names) or (is_graph and not _is_square(spec, table, key)):
        return _edge_list(spec, table)
    excluded = spec.excluded(table.names)
    unsettled = [name for name in table.names if name not in excluded and name not in spec.selector]
    spare: dict[str, pa.Array] = {}
    if is_told(spec, key, id_column):
        spec, roles = replace(spec, key=key), assign_roles(spec, table, key)
    else:
        roles = assign_roles(spec, table, key, refuse_other_key(table, key, unsettled))
        if key is None or is_index_column(key):
            spare = spare_keys(table, [name for name in unsettled if name in roles.left_out])
    try:
        views = _plain_views(spec, table, roles)
    except NotNumbers:
        if is_graph:
            raise
        views = _raw_views(spec, table, roles)
        if key is None and not is_told(spec, key, id_column):
            spare |= spare_keys(table, roles.scalars)
    left_out = {} if isinstance(table, ImageTable) else roles.left_out  # its columns are not the user's
    remarks = [*table.notes, *describe_left_out(left_out, [*roles.embeddings, *roles.scalars])]
    return OpenedFile([replace(view, spare_keys=spare) for view in views], spec, key, remarks)


def _plain_views(spec: Spec, table: Table, roles: Roles) -> list[OpenedView]:
    """Return the views of a table that needs no encoder, or raise NotNumbers."""
    if roles.told:
        raise NotNumbers(f"{table.origin}: the columns of a graph have no kinds. Leave them out after '#'.")
    if table.is_text:
        return [_text_view(spec, table, roles)]
    names = roles.scalars
    for name in names:
        if not is_numeric(table.types[name]) and name not in table.partitions:
            raise NotNumbers(f"{table.origin}: column {name!r} does not hold numbers. Add '#-{name}' to the path.")
    if names and (set(names) & set(table.partitions) or table.may_have_nulls(names)):
        for sheet in table.batches(names):
            _refuse_gaps(matrix_of(sheet, len(names)), sheet, names)
    return _typed_views(spec, table, roles)


def _raw_views(spec: Spec, table: Table, roles: Roles) -> list[OpenedView]:
    """Return the embeddings, and all the other columns as one view of cells."""
    key, names = roles.key, roles.scalars
    sheet = table.sheet(names if key is None else list(dict.fromkeys([key, *names])))
    if key is not None and table.is_text:
        sheet = sheet.without_blank_rows()
    if not len(sheet):
        raise _no_rows(table)
    cells = Cells.of(sheet.select(names), roles.told, not table.is_text, spec.location.folder())
    ids = None if key is None else unique_ids(sheet.columns[key], sheet.place)
    if ids is not None and ids[-1].as_py().casefold() in _TOTALS:
        for column in cells.converted(dict.fromkeys(cells.of_kind(Kind.NUMBER), Kind.NUMBER)).columns:
            values = arrow.to_numpy(column)
            _refuse_totals(sheet, values[-1], np.nansum(values))
    blank = blank_rows(list(cells.columns.values()))
    empty_tail = int(blank[::-1].argmin()) if key is None and table.is_text else 0
    views = _typed_views(spec, table, replace(roles, scalars=[])) if roles.embeddings else []
    view = _with_names(View("", spec.origin, cells), spec, table, names)
    return [*views, OpenedView(view, ids, empty_tail=empty_tail)]


def _refuse_gaps(matrix: np.ndarray, sheet: Sheet, names: Sequence[str]) -> None:
    if has_gaps(matrix):
        gaps = np.isnan(matrix)
        row, column = np.argwhere(gaps & ~gaps.all(axis=1, keepdims=True))[0]
        raise NotNumbers(f"{sheet.place(int(row))}, column {names[column]!r}: a missing value. Fill it in.")


def _refuse_totals(sheet: Sheet, last: np.ndarray, sums: np.ndarray) -> None:
    if np.isclose(last, sums - last).any():
        raise InputError(f"{sheet.place(len(sheet) - 1)}: is a row of totals, not an item to label. Remove it.")


def _typed_views(spec: Spec, table: Table, roles: Roles) -> list[OpenedView]:
    first = roles.key or [*roles.embeddings, *roles.scalars][0]
    if not len(table.head([first])):
        raise _no_rows(table)
    ids = None
    if roles.key is not None:
        sheet = table.sheet([roles.key])
        ids = unique_ids(sheet.columns[roles.key], sheet.place)
    views = [View(name, f"{spec.origin}#{name}", table.reader([name], table.width(name))) for name in roles.embeddings]
    if names := _in_row_order(roles.scalars, ids):
        views.append(_with_names(View("", spec.origin, table.reader(names, len(names))), spec, table, names))
    return [OpenedView(view, ids) for view in views]


def _text_view(spec: Spec, table: Table, roles: Roles) -> OpenedView:
    """Parse the table once, for its ids and its numbers. Faults are placed by their lines."""
    key, names = roles.key, roles.scalars
    spool, parser, keys = Spool(len(names)), NumberParser(), []
    sums, last, empty_tail = np.zeros(len(names)), np.zeros(len(names)), 0
    for sheet in table.batches(names if key is None else [key, *names]):
        if key is not None:
            sheet = sheet.without_blank_rows()
            keys.append(sheet.select([key]))
        if len(sheet):
            matrix = parser.parse(sheet, names)
            _refuse_gaps(matrix, sheet, names)
            values, present = _validated(matrix, sheet, names)
            spool.append(matrix)
            sums, last = sums + values.sum(axis=0), values[-1]
            empty_tail = int(present[::-1].argmax()) if present.any() else empty_tail + len(present)
    parser.finish()
    reader = spool.reader()
    if not reader.shape[0]:
        raise _no_rows(table)
    if key is None:
        view = _with_names(View("", spec.origin, reader), spec, table, names)
        return OpenedView(view, empty_tail=empty_tail % reader.shape[0])

    sheet = concatenated(keys)
    ids = unique_ids(sheet.columns[key], sheet.place)
    if ids[-1].as_py().casefold() in _TOTALS:
        _refuse_totals(sheet, last, sums)
    if (ordered := _in_row_order(names, ids)) != names:
        return _text_view(spec, table, replace(roles, scalars=ordered))
    return OpenedView(_with_names(View("", spec.origin, reader), spec, table, names), ids)


def _validated(matrix: np.ndarray, sheet: Sheet, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    values, present = validate(matrix, lambda row, column: f"{sheet.place(row)}, column {names[column]!r}")
    return np.asarray(values), present


def _with_names(view: View, spec: Spec, table: Table, names: Sequence[str]) -> View:
    has_names = table.has_header and BY_POSITION not in spec.flags
    unasked = tuple("" if name in (*spec.selector, *dict(spec.kinds)) else name for name in names)
    return replace(view, columns=tuple(names) if has_names else (), unasked=unasked)


def _in_row_order(names: list[str], ids: pa.Array | None) -> list[str]:
    """Return the columns of a table that has one for each of its ids, such as a graph's, in the order of the rows."""
    if ids is None or len(ids) != len(names) or set(ids.to_pylist()) != set(names):
        return names
    return ids.to_pylist()


def _no_rows(table: Table) -> InputError:
    return InputError(f"{table.origin}: has no rows. Check that it was saved completely.")


def _is_square(spec: Spec, table: Table, key: str | None) -> bool:
    """Whether a table that was given as a graph has a column for each row."""
    names = [name for name in table.names if name != key]
    if spec.selector or len(names) <= 3 or any(set(ends) <= set(map(str.casefold, names)) for ends in _ENDS):
        return False
    rows = table.sheet([names[0] if key is None else key]).without_blank_rows()
    if len(rows) != len(names) or key is None or not table.has_header:
        return len(rows) == len(names)
    is_row = find_rows(arrow.from_strings(names), len(rows), as_ids(rows.columns[key])) >= 0
    if is_row.any() and not is_row.all():
        raise InputError(
            f"{spec.origin}: its column {names[is_row.argmin()]!r} is not among its rows. Name the rows and the "
            "columns of an adjacency matrix alike."
        )
    return True


def _is_edge_list(spec: Spec, names: Sequence[str]) -> bool:
    return not spec.as_features and {name.casefold() for name in names} - {"weight"} == {"source", "target"}


def _edge_list(spec: Spec, table: Table) -> OpenedFile:
    sheet = table.sheet([name for name, kind in table.types.items() if not kind.num_fields]).without_blank_rows()
    names = spec.chosen(list(sheet.columns)) or _edge_columns(sheet)
    names = [name for name in names if name not in spec.excluded(list(sheet.columns))]
    if len(names) not in (2, 3):
        raise InputError(
            f"{spec.origin}: an edge list needs the columns source,target and optionally weight, but this table has "
            f"{listed(list(sheet.columns))}. Rename them, or name yours in that order after '#'."
        )
    weights = np.ones(len(sheet))
    if len(names) == 3:
        weights = read_numbers(sheet, names[2:])[:, 0]
        _, present = validate(weights[:, None], lambda row, _: sheet.place(row), is_graph=True)
        if not present.all():
            raise InputError(f"{sheet.place(int(present.argmin()))}: the weight is missing. Fill it in.")
    origins, targets = (as_ids(sheet.columns[name]) for name in names[:2])
    remarks = list(table.notes)
    if others := [name for name in table.names if name not in names]:
        remarks.append(f"left out: {listed(others, 4)} (name the two ends and a weight after '#')")
    return OpenedFile([EdgeList("", spec.origin, origins, targets, weights, sheet.place)], spec, None, remarks)


def _edge_columns(sheet: Sheet) -> list[str]:
    if not sheet.has_header:
        return list(sheet.columns)
    for ends in _ENDS:
        if all(map(sheet.find, ends)):
            return [column for name in (*ends, "weight") if (column := sheet.find(name))]
    return []
