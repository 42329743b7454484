"""Joins views from any number of files into one collection of rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow, limits
from dist_smmcl.io.array_views import open_array_views
from dist_smmcl.io.cells import cells_of
from dist_smmcl.io.failures import reading
from dist_smmcl.io.graphs import declared_graph, graph_of_edges, recognised_graph
from dist_smmcl.io.ids import as_numbers, find_rows
from dist_smmcl.io.locations import ARRAY_FORMATS
from dist_smmcl.io.opened import EdgeList, OpenedFile, OpenedView
from dist_smmcl.io.quoting import listed, quoted
from dist_smmcl.io.roles import describe_key
from dist_smmcl.io.specs import Spec
from dist_smmcl.io.table_views import open_table_views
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
    description: tuple[str, ...] = ()
    """What each file, column and array was taken for, in short lines."""
    keys: tuple[str, ...] = ()
    """The columns that the ids came from."""
    no_order: str = ""
    """Why labels without ids cannot be matched with the rows, if they cannot."""


def open_collection(
    specs: Sequence[str], graphs: Sequence[str] = (), *, id_column: str = "", labels: Sequence[str] = ()
) -> Collection:
    """Open and join the views and graphs that `[name=]path[#selector]` arguments name.

    `id_column` names the rows of each file that has it. `labels` are the arguments of the seeds: a column that one of
    them selects is no feature of the same file.
    """
    files = [open_file(spec, False, id_column, labels) for spec in specs]
    graph_files = [open_file(spec, True, id_column) for spec in graphs]
    collection = join([opened for file in files + graph_files for opened in file.views])
    views = iter(collection.views)
    lines = [line for file in files + graph_files for line in _described(file, [next(views) for _ in file.views])]
    is_portable = all(file.spec.location.frame is None for file in files)
    return replace(
        collection,
        files=tuple(file.spec.portable() for file in files) if is_portable else (),
        description=tuple(lines),
        keys=tuple(file.key for file in files + graph_files if file.key is not None),
    )


def describe_views(views: Sequence[View]) -> list[str]:
    lines = []
    for view in views:
        if (cells := cells_of(view)) is None:
            lines.append(_describe_numbers(view))
        else:
            lines += [f"view {view.name!r}: to be encoded", *(f"  {line}" for line in cells.describe())]
    return lines


def _describe_numbers(view: View) -> str:
    if view.is_graph:
        return f"view {view.name!r}: a graph" + (
            ", by its look (for features: #as-features)" if view.as_features else ""
        )
    kind = "sparse " if view.sparse else ""
    names = f" ({listed(view.columns, 3)})" if view.columns else ""
    return f"view {view.name!r}: {view.shape[1]:,} {kind}{'number' if view.shape[1] == 1 else 'numbers'}{names}"


def _described(file: OpenedFile, views: list[View]) -> list[str]:
    first = file.views[0]
    if isinstance(first, EdgeList):
        head = f"{len(first.weights):,} edges"
    else:
        head = f"{(views[0].as_features or views[0]).shape[0]:,} rows, {describe_key(file.key)}"
    return [f"{file.spec.origin}: {head}", *(f"  {line}" for line in (*describe_views(views), *file.remarks))]


def open_file(argument: str, is_graph: bool, id_column: str = "", labels: Sequence[str] = ()) -> OpenedFile:
    """Open the views of one file, and name them."""
    spec = _without_labels(Spec.parse(argument), labels)
    with reading(spec.origin):
        if spec.expanded()[0].location.format() in ARRAY_FORMATS:
            file = open_array_views(spec, id_column)
        else:
            file = open_table_views(spec, is_graph, id_column)
    found = file.views

    def name(key: str) -> str:
        if spec.name and len(found) == 1:
            return spec.name
        parts = [spec.name, key] if key or spec.name else [spec.location.file_name.partition(".")[0] or "view"]
        return re.sub(r"[^\w.\-]+", "_", ".".join(filter(None, parts)).replace("*", "")) or "view"

    views: list[OpenedView | EdgeList] = [
        replace(opened, name=name(""))
        if isinstance(opened, EdgeList)
        else replace(
            opened,
            view=replace(opened.view, name=name(opened.view.name), is_graph=is_graph),
            may_be_graph=not spec.as_features,
        )
        for opened in found
    ]
    return replace(file, views=views)


def _without_labels(spec: Spec, labels: Sequence[str]) -> Spec:
    """Leave out the column that the seeds select from the same file."""
    own = [other for other in map(Spec.parse, labels) if other.location.resolved() == spec.location.resolved()]
    return spec.without([term for other in own for term in other.selector if not term.startswith("-")])


def join(opened_views: Sequence[OpenedView | EdgeList]) -> Collection:
    """Match rows across views, by id where they have ids and by position where they have none."""
    if not opened_views:
        raise InputError("No view was given. Give at least one array or file of features, or a graph.")
    limits.enforce("The collection", len(opened_views), limits.MAX_VIEWS, "views", "Join some of them side by side.")
    opened_views = _without_empty_tails(opened_views)
    matrices = [opened for opened in opened_views if isinstance(opened, OpenedView)]
    _refuse_crossed_keys(matrices)
    rows: list = []
    no_order = ""
    if not matrices:
        size, ids, no_order = _nodes([edges for edges in opened_views if isinstance(edges, EdgeList)])
    elif all(opened.ids is not None for opened in matrices):
        ids, rows = _match_ids(matrices)
        size, no_order = len(ids), _rival_orders(matrices, rows, ids)
    else:
        ids = None
        size, rows = _match_numbers(matrices)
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
    return Collection(views, size, ids, no_order=no_order)


def _nodes(edge_lists: Sequence[EdgeList]) -> tuple[int, pa.Array | None, str]:
    """Return the rows of a collection that has only edges: in the order of their numbers, if they are numbers."""
    ids = pa.concat_arrays([end for edges in edge_lists for end in (edges.origins, edges.targets)]).unique()
    ids = ids.filter(arrow.from_numpy(~arrow.is_blank(ids)))
    if not len(ids):
        raise InputError("The graph has no edges and there is no other view. Give some edges, or a view.")
    if ((numbers := as_numbers(ids)) < 0).any():
        return len(ids), ids, f"the nodes of {edge_lists[0].origin} have no order"
    return len(ids), ids.take(arrow.from_numpy(np.argsort(numbers))), ""


def _rival_orders(opened_views: Sequence[OpenedView], rows: list, ids: pa.Array) -> str:
    """Say so if the files give the rows more than one order, or none, and their ids are not their numbers."""
    first = opened_views[0].view
    for opened, own in zip(opened_views[1:], rows[1:], strict=True):
        is_rival = own is not None and (len(own) == len(ids) or first.shape[0] < len(ids))
        if is_rival and not np.array_equal(own, np.arange(len(own))):
            is_numbered = np.array_equal(np.sort(as_numbers(ids)), np.arange(len(ids)))
            return "" if is_numbered else f"{first.origin} and {opened.view.origin} list the rows in different orders"
    return ""


def _refuse_crossed_keys(opened_views: Sequence[OpenedView]) -> None:
    """Stop if files are about to be matched row by row although a column that they share pairs other rows."""
    first_with: dict[str, OpenedView] = {}
    for opened in opened_views:
        for name, values in opened.spare_keys.items():
            first = first_with.setdefault(name, opened)
            theirs = first.spare_keys[name]
            if not values.equals(theirs) and np.mean(find_rows(values, len(theirs), theirs) >= 0) > 0.5:
                raise InputError(
                    f"{first.view.origin} and {opened.view.origin} could be matched row by row or by {quoted(name)}, "
                    f"which pairs other rows. For {quoted(name)} give --id {name}; or else add '#no-id' to the paths."
                )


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


def _match_numbers(opened_views: Sequence[OpenedView]) -> tuple[int, list]:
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
                "array in a .npz), or match them row by row by adding '#no-id' to the first path."
            )
    return size, rows


def _place(opened: OpenedView, rows: np.ndarray | None, size: int) -> View:
    is_in_order = rows is None or np.array_equal(rows, np.arange(size))
    view = replace(opened.view, rows=None if is_in_order else rows)
    if view.is_graph:
        return declared_graph(view, size)
    if opened.may_be_graph and not cells_of(view) and (graph := recognised_graph(view, size)):
        return graph
    limit = limits.MAX_SPARSE_WIDTH if view.sparse else limits.MAX_DENSE_WIDTH
    limits.enforce(view.origin, view.shape[1], limit, "columns", "Reduce the view, or check that it is not transposed.")
    return view


def _unused(name: str, taken: set[str]) -> str:
    candidates = (name if number == 1 else f"{name}-{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)
