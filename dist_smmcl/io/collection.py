"""Joins views from any number of files into one collection of rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow, limits
from dist_smmcl.io.array_views import open_array_views
from dist_smmcl.io.graphs import declared_graph, graph_of_edges, recognised_graph
from dist_smmcl.io.ids import find_rows
from dist_smmcl.io.locations import TABLE_FORMATS, Spec, reading
from dist_smmcl.io.opened import EdgeList, OpenedView
from dist_smmcl.io.table_views import open_parquet_views, open_sheet_views
from dist_smmcl.io.views import View


@dataclass(frozen=True)
class Collection:
    """The rows to label: the first view's, in its order, then those that only later views have."""

    views: list[View]
    size: int
    ids: pa.Array | None
    """Large strings, or None when the rows are numbered from 0."""
    files: tuple[str, ...] = ()
    """Arguments that open the views again from anywhere, without credentials. Arrays in memory have none."""


def open_collection(specs: Sequence[str], graphs: Sequence[str] = ()) -> Collection:
    """Open and join the views and graphs that `[name=]path[#selector]` arguments name."""
    opened_views = [opened for spec in specs for opened in open_views(spec, is_graph=False)]
    collection = join(opened_views + [opened for spec in graphs for opened in open_views(spec, is_graph=True)])
    return replace(collection, files=tuple(Spec.parse(spec).portable() for spec in specs))


def open_views(argument: str, *, is_graph: bool) -> list[OpenedView | EdgeList]:
    """Open the views of one file, and name them."""
    spec = Spec.parse(argument)
    found: Sequence[OpenedView | EdgeList]
    with reading(spec.origin):
        kind = spec.location.format()
        if kind in TABLE_FORMATS:
            found = (open_parquet_views if kind == "parquet" else open_sheet_views)(spec, is_graph)
        else:
            found = open_array_views(spec)

    def name(key: str) -> str:
        if spec.name and len(found) == 1:
            return spec.name
        parts = [spec.name, key] if key or spec.name else [spec.location.file_name.partition(".")[0] or "view"]
        return re.sub(r"[^\w.\-]+", "_", ".".join(filter(None, parts)))

    return [
        replace(opened, name=name(""))
        if isinstance(opened, EdgeList)
        else replace(
            opened,
            view=replace(opened.view, name=name(opened.view.name), is_graph=is_graph),
            may_be_graph=not spec.as_features,
        )
        for opened in found
    ]


def join(opened_views: Sequence[OpenedView | EdgeList]) -> Collection:
    """Match rows across views, by id where they have ids and by position where they have none."""
    if not opened_views:
        raise InputError("No view was given. Give at least one array or file of features, or a graph.")
    limits.enforce("The collection", len(opened_views), limits.MAX_VIEWS, "views", "Join some of them side by side.")
    opened_views = _without_empty_tails(opened_views)
    matrices = [opened for opened in opened_views if isinstance(opened, OpenedView)]
    if not matrices:
        ends = [end for edges in opened_views if isinstance(edges, EdgeList) for end in (edges.origins, edges.targets)]
        ids = pa.concat_arrays(ends).unique()
        ids = ids.filter(arrow.from_numpy(~arrow.is_blank(ids)))
        size, rows = len(ids), list[np.ndarray]()
        if not size:
            raise InputError("The graph has no edges and there is no other view. Give some edges, or a view.")
    elif all(opened.ids is not None for opened in matrices):
        ids, rows = _match_ids(matrices)
        size = len(ids)
    else:
        size, ids, rows = _match_numbers(matrices)
    limits.enforce("The collection", size, limits.MAX_ROWS, "rows", "Label it in parts.")

    views: list[View] = []
    placements = iter(rows)
    for opened in opened_views:
        view = (
            graph_of_edges(opened, size, ids)
            if isinstance(opened, EdgeList)
            else _place(opened, next(placements), size)
        )
        views.append(replace(view, name=_unused(view.name, {other.name for other in views})))
    return Collection(views, size, ids)


def _without_empty_tails(opened_views: Sequence[OpenedView | EdgeList]) -> list[OpenedView | EdgeList]:
    """Drop the empty rows at the end of a table without ids, unless another view shows that those rows exist."""
    numbered = [opened for opened in opened_views if isinstance(opened, OpenedView) and opened.ids is None]
    size = max((opened.view.shape[0] - opened.empty_tail for opened in numbered), default=0)
    return [
        replace(opened, view=opened.view.part(0, size))
        if isinstance(opened, OpenedView) and opened.empty_tail
        else opened
        for opened in opened_views
    ]


def _match_ids(opened_views: Sequence[OpenedView]) -> tuple[pa.Array, list]:
    columns: list[pa.Array] = [opened.ids for opened in opened_views]
    if all(column.equals(columns[0]) for column in columns[1:]):
        return columns[0], [None] * len(opened_views)
    encoded = pa.concat_arrays(columns).dictionary_encode()
    codes = arrow.to_numpy(encoded.indices).astype(np.int64)
    rows = np.split(codes, np.cumsum([len(column) for column in columns])[:-1])
    is_shared = np.bincount(codes) > 1
    for number in reversed(range(len(opened_views))):
        if not is_shared[rows[number]].any():
            other = 0 if number else 1
            raise InputError(
                f"{opened_views[number].view.origin}: none of its ids (such as {columns[number][0].as_py()!r}) is in "
                f"another view ({opened_views[other].view.origin} has {columns[other][0].as_py()!r}). "
                "Ids are matched as text: write them alike in every file."
            )
    return encoded.dictionary, rows


def _match_numbers(opened_views: Sequence[OpenedView]) -> tuple[int, pa.Array | None, list]:
    """Some view has no ids, so its row numbers are the ids, and any other view's ids must be among them."""
    first, *others = (opened.view for opened in opened_views if opened.ids is None)
    size = first.shape[0]
    for view in others:
        if view.shape[0] != size:
            raise InputError(
                f"{view.origin} has {view.shape[0]:,} rows but {first.origin} has {size:,}. Views without ids are "
                "matched row by row: give them the same rows in the same order, or give each view ids. "
                "If one is not a view, name those that are after '#'."
            )
    rows = [None if opened.ids is None else find_rows(opened.ids, size, None) for opened in opened_views]
    for opened, found in zip(opened_views, rows, strict=True):
        if opened.ids is not None and found is not None and (found < 0).any():
            raise InputError(
                f"{opened.view.origin} has the id {opened.ids[int(found.argmin())].as_py()!r}, but {first.origin} has "
                f"no ids, so its rows are numbered from 0 to {size - 1}. Give both ids (an 'id' column, or an 'id' "
                "array in a .npz), or match them row by row by adding '#-id' to the first path."
            )
    if rows[0] is None or np.array_equal(rows[0], np.arange(len(rows[0]))):
        return size, None, rows
    # The first view's order is the output's, so the numbers become ids in that order.
    order = np.concatenate([rows[0], np.setdiff1d(np.arange(size), rows[0])])
    position = np.argsort(order)
    return (
        size,
        arrow.to_text(arrow.from_numpy(order)),
        [position if found is None else position[found] for found in rows],
    )


def _place(opened: OpenedView, rows: np.ndarray | None, size: int) -> View:
    is_in_order = rows is None or np.array_equal(rows, np.arange(size))
    view = replace(opened.view, rows=None if is_in_order else rows)
    if view.is_graph:
        return declared_graph(view, size)
    if opened.may_be_graph and (graph := recognised_graph(view, size)):
        return graph
    limit = limits.MAX_SPARSE_WIDTH if view.sparse else limits.MAX_DENSE_WIDTH
    limits.enforce(view.origin, view.shape[1], limit, "columns", "Reduce the view, or check that it is not transposed.")
    return view


def _unused(name: str, taken: set[str]) -> str:
    candidates = (name if number == 1 else f"{name}-{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)
