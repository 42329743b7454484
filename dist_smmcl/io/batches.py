"""A collection as batches of rows that arrived one after another: cutting one out, and stacking them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, combinations

import numpy as np
import pyarrow as pa

from dist_smmcl.errors import InputError
from dist_smmcl.io.cells import cells_of
from dist_smmcl.io.collection import Collection
from dist_smmcl.io.quoting import listed
from dist_smmcl.io.stacking import StackedReader
from dist_smmcl.io.values import Block
from dist_smmcl.io.views import Reader, View


def cut(collection: Collection, start: int, stop: int) -> Collection | None:
    """Return rows `start:stop`, or None unless they stand together in every view's file."""
    views = []
    for view in collection.views:
        if view.rows is None:
            own = np.arange(start, min(stop, view.shape[0]))
        else:
            own = np.flatnonzero((view.rows >= start) & (view.rows < stop))
        if not len(own) or own[-1] - own[0] >= len(own):
            return None
        rows = (own if view.rows is None else view.rows[own]) - start
        in_order = np.array_equal(rows, np.arange(stop - start))
        views.append(replace(view.part(int(own[0]), int(own[-1]) + 1), rows=None if in_order else rows))
    return Collection(views, stop - start, None if collection.ids is None else collection.ids[start:stop])


def stack(batches: Sequence[Collection]) -> Collection:
    """Return the rows of all batches. They have the same views of features, in the same order."""
    starts, views = [0, *accumulate(batch.size for batch in batches)], []
    for parts in zip(*(batch.views for batch in batches), strict=True):
        rows = np.concatenate(
            [
                start + (np.arange(part.shape[0]) if part.rows is None else part.rows)
                for part, start in zip(parts, starts, strict=False)
            ]
        )
        in_order = np.array_equal(rows, np.arange(starts[-1]))
        views.append(
            View(
                parts[0].name,
                parts[0].origin,
                StackedReader.of_views(parts),
                rows=None if in_order else rows,
                columns=parts[0].columns,
            )
        )
    ids = None if batches[0].ids is None else pa.concat_arrays([batch.ids for batch in batches])
    return Collection(views, starts[-1], ids)


def matched(
    collection: Collection,
    names: Sequence[str],
    widths: Sequence[int],
    columns: Sequence[Sequence[str]],
    model: str = "SMMCL",
) -> Collection:
    """Return rows with their views and columns named and ordered as a model's.

    A view is known by the names of its columns, or else by its own. Only those that have neither go by their order.
    """
    if not names:
        raise InputError("the run has only graphs, which say nothing about new rows. Label all rows together.")
    views = [view for view in collection.views if not view.is_graph]
    if len(views) < len(names):  # A batch with as many rows as columns can look like a graph.
        views = [view.as_features or view for view in collection.views if view.as_features or not view.is_graph]
    if len(views) != len(names):
        raise InputError(
            f"got {len(views)} views of features, but {model} expects {len(names)}: {listed(names)}. Give just those."
        )
    views = [_in_order(*pair, model) for pair in zip(_paired(views, names, columns), columns, strict=True)]
    for view, width in zip(views, widths, strict=True):
        if view.shape[1] != width:  # scikit-learn's estimator checks look for this wording
            raise InputError(
                f"{view.origin} has {view.shape[1]} features, but {model} is expecting {width} features as input. "
                f"Give the same features, with the views in this order or so named: {listed(names)}."
            )
    known = _known_by_columns(views, names, columns)
    for (first, one), (second, other) in combinations(zip(views, names, strict=True), 2):
        if first.shape[1] == second.shape[1] and one not in known and other not in known:
            _refuse_swap(first, one, second, other)
    return replace(collection, views=[replace(view, name=name) for view, name in zip(views, names, strict=True)])


def _paired(views: list[View], names: Sequence[str], columns: Sequence[Sequence[str]]) -> list[View]:
    """Return the view for each of a model's."""
    found = _known_by_columns(views, names, columns)
    others = {view.name: view for view in views if all(view is not taken for taken in found.values())}
    found |= {name: others.pop(name) for name in names if name not in found and name in others}
    rest = iter(others.values())
    return [found.get(name) or next(rest) for name in names]


def _known_by_columns(views: list[View], names: Sequence[str], columns: Sequence[Sequence[str]]) -> dict[str, View]:
    """Return the views whose column names are those of just one of a model's, and of no other view."""
    found, wanted = {}, [set(own) for own in columns]
    for name, own in zip(names, wanted, strict=True):
        alike = [view for view in views if set(view.columns) == own]
        if len(alike) == wanted.count(own) == 1 and _are_names(list(own)):
            found[name] = alike[0]
    return found


def _refuse_swap(first: View, one: str, second: View, other: str) -> None:
    """Refuse two views of the same width whose order may not be the model's."""
    straight = _likeness(first.name, one) + _likeness(second.name, other)
    crossed = _likeness(first.name, other) + _likeness(second.name, one)
    file, is_member, _ = first.origin.partition("#")
    is_one_file = is_member and second.origin.startswith(f"{file}#")  # Then nobody chose their order.
    has_names = not re.fullmatch(r"view\d+", one)
    if crossed > straight or (crossed == straight and is_one_file and has_names):
        raise InputError(
            f"by their order, {first.origin} is the view {one!r} and {second.origin} is {other!r}, but their names "
            f"{'suggest the opposite. Swap them, or give' if crossed > straight else 'do not say so. Give'} "
            "each as NAME=FILE."
        )


def _are_names(columns: Sequence[str]) -> bool:
    """The numbers that pandas gives to unnamed columns are none."""
    return set(columns) != {str(number) for number in range(len(columns))}


def _likeness(one: str, other: str) -> int:
    """Count the words that two names share."""
    return len(set(re.split(r"[\W_]+", one.casefold())) & set(re.split(r"[\W_]+", other.casefold())))


def _in_order(view: View, columns: Sequence[str], model: str) -> View:
    if view.columns == tuple(columns):
        return view
    if sorted(view.columns) != sorted(set(columns)):
        if not _are_names(view.columns) or not _are_names(columns):
            return view
        own, wanted = set(view.columns), set(columns)
        missing = [name for name in columns if name not in own]
        unknown = [name for name in view.columns if name not in wanted]
        faults = [f"lacks {listed(missing, 5)}"] * bool(missing) + [f"has {listed(unknown, 5)}"] * bool(unknown)
        raise InputError(
            f"{view.origin}: {' and '.join(faults) or 'repeats a name'}, unlike what {model} was fitted on. "
            "Columns are matched by name: rename them, or leave one out by adding '#-NAME' to the path. To match them "
            "by their order, add '#by-position', or in Python give an array."
        )
    if (cells := cells_of(view)) is not None:
        return replace(view, reader=cells.renamed({name: name for name in columns}), columns=tuple(columns))
    place = {name: number for number, name in enumerate(view.columns)}
    return replace(view, reader=_Permuted(view.reader, [place[name] for name in columns]), columns=tuple(columns))


@dataclass(frozen=True)
class _Permuted:
    reader: Reader
    order: list[int]

    @property
    def shape(self) -> tuple[int, int]:
        return self.reader.shape

    @property
    def sparse(self) -> bool:
        return self.reader.sparse

    def read(self, start: int, stop: int) -> Block:
        return self.reader.read(start, stop)[:, self.order]

    def part(self, start: int, stop: int) -> Reader:
        return _Permuted(self.reader.part(start, stop), self.order)
