"""Finds the ids and the features, or the edges, among the columns of a table."""

from collections.abc import Sequence

import numpy as np

from dist_smmcl.errors import InputError
from dist_smmcl.io.formats.numbers import read_numbers
from dist_smmcl.io.formats.sheets import Sheet, read_sheet
from dist_smmcl.io.ids import as_ids, id_column, is_index_column, unique_ids
from dist_smmcl.io.locations import Spec, listed
from dist_smmcl.io.opened import EdgeList, OpenedView
from dist_smmcl.io.readers import reader_of
from dist_smmcl.io.values import validate
from dist_smmcl.io.views import View

_ENDS = (("source", "target"), ("src", "dst"), ("from", "to"))
_TOTALS = ("total", "totals", "grand total", "sum")
_NEVER_FEATURES = ("label", "audit", "__null_dask_index__")


def open_sheet_views(spec: Spec, is_graph: bool) -> Sequence[OpenedView | EdgeList]:
    sheet = read_sheet(spec.location)
    if is_graph or _is_edge_list(spec, list(sheet.columns)):
        return [_edge_list(spec, sheet)]
    sheet = _without_numbered_header(sheet)
    key, names = _split_columns(spec, list(sheet.columns))
    ids = None
    if key is not None:
        sheet = sheet.without_blank_rows()
        ids = unique_ids(sheet.columns[key], sheet.place)
    matrix = read_numbers(sheet, names)
    reader = reader_of(matrix, spec.origin)
    _, present = validate(matrix, lambda row, column: f"{sheet.place(row)}, column {names[column]!r}")
    view = View("", spec.origin, reader, columns=tuple(names) if sheet.has_header else ())
    if ids is None:
        return [OpenedView(view, empty_tail=int(present[::-1].argmax()))]
    if ids[-1].as_py().casefold() in _TOTALS and np.isclose(matrix[-1], np.nansum(matrix[:-1], axis=0)).any():
        raise InputError(f"{sheet.place(len(sheet) - 1)}: is a row of totals, not an item to label. Remove it.")
    return [OpenedView(view, ids)]


def open_parquet_views(spec: Spec, is_graph: bool) -> Sequence[OpenedView | EdgeList]:
    """Each column of lists is a view. The columns of numbers are one, if there are no lists or they are asked for."""
    from dist_smmcl.io.formats.parquet import is_list, is_numeric, open_parquet

    table = open_parquet(spec.location)
    if is_graph or _is_edge_list(spec, table.names):
        return [_edge_list(spec, table.sheet(table.names))]
    key, names = _split_columns(spec, table.names)
    ids = None if key is None else unique_ids(table.sheet([key]).columns[key], table.place)
    lists = [name for name in names if is_list(table.kind(name))]
    views = [View(name, f"{spec.origin}#{name}", table.reader([name])) for name in lists]
    scalars = [name for name in names if name not in lists]
    if scalars and (not lists or spec.chosen(table.names)):
        for name in scalars:
            if not is_numeric(kind := table.kind(name)):
                raise InputError(
                    f"{spec.origin}: column {name!r} holds {kind}, not numbers. Call it 'id' if it names the rows, "
                    f"or leave it out by adding '#-{name}' to the path."
                )
        views.append(View("", spec.origin, table.reader(scalars), columns=tuple(scalars)))
    return [OpenedView(view, ids) for view in views]


def _split_columns(spec: Spec, names: list[str]) -> tuple[str | None, list[str]]:
    """Return the id column, if any, and the feature columns."""
    excluded = spec.excluded(names)
    key = id_column([name for name in names if name not in excluded])
    usual = [name for name in names if name.casefold() not in _NEVER_FEATURES and not is_index_column(name)]
    features = [name for name in spec.chosen(names) or usual if name != key and name not in excluded]
    if not features:
        raise InputError(f"{spec.origin}: has no feature columns, only {listed(names)}. Is it the seeds table?")
    return key, features


def _without_numbered_header(sheet: Sheet) -> Sheet:
    """Take a first row of 0, 1, 2, ... for the header that pandas writes above unnamed columns."""
    if sheet.has_header or len(sheet) < 2:
        return sheet
    first, second = ([column[row].as_py() for column in sheet.columns.values()] for row in (0, 1))
    if first != [str(number) for number in range(len(first))] or (len(first) < 3 and "." not in "".join(second)):
        return sheet
    body = sheet.keep(np.arange(len(sheet)) > 0)
    return Sheet(sheet.origin, dict(zip(first, body.columns.values(), strict=True)), True, body.place)


def _is_edge_list(spec: Spec, names: Sequence[str]) -> bool:
    return not spec.as_features and {name.casefold() for name in names} - {"weight"} == {"source", "target"}


def _edge_list(spec: Spec, sheet: Sheet) -> EdgeList:
    sheet = sheet.without_blank_rows()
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
    return EdgeList("", spec.origin, origins, targets, weights, sheet.place)


def _edge_columns(sheet: Sheet) -> list[str]:
    if not sheet.has_header:
        return list(sheet.columns)
    for ends in _ENDS:
        if all(map(sheet.find, ends)):
            return [column for name in (*ends, "weight") if (column := sheet.find(name))]
    return []
