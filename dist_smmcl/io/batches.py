"""A collection as batches of rows that arrived one after another: cutting one out, and stacking them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, combinations

import numpy as np
import pyarrow as pa
from scipy import sparse

from dist_smmcl.errors import InputError
from dist_smmcl.io.collection import Collection
from dist_smmcl.io.locations import listed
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
                _Stacked(parts),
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
    """Return rows with their views named and ordered as a model's: by name where it matches, and else in order.

    Named columns are put in the order of the model's `columns`, if they are the same ones.
    """
    views = [view for view in collection.views if not view.is_graph]
    if not names:
        raise InputError("the run has only graphs, which say nothing about new rows. Label all rows together.")
    if len(views) != len(names):
        raise InputError(
            f"got {len(views)} views of features, but {model} expects {len(names)}: {listed(names)}. Give just those."
        )
    named, others = {view.name: view for view in views}, (view for view in views if view.name not in names)
    views = [named.get(name) or next(others) for name in names]
    for view, width in zip(views, widths, strict=True):
        if view.shape[1] != width:  # scikit-learn's estimator checks look for this wording
            raise InputError(
                f"{view.origin} has {view.shape[1]} features, but {model} is expecting {width} features as input. "
                f"Give the same features, with the views in this order or so named: {listed(names)}."
            )
    for (first, one), (second, other) in combinations(zip(views, names, strict=True), 2):
        straight = _likeness(first.name, one) + _likeness(second.name, other)
        if first.shape[1] == second.shape[1] and _likeness(first.name, other) + _likeness(second.name, one) > straight:
            raise InputError(
                f"by their order, {first.origin} is the view {one!r} and {second.origin} is {other!r}, but their names "
                "suggest the opposite. Swap them, or give each as NAME=FILE."
            )
    wanted = zip(views, names, columns, strict=True)
    return replace(collection, views=[replace(_in_order(view, order), name=name) for view, name, order in wanted])


def _likeness(one: str, other: str) -> int:
    """Count the words that two names share."""
    return len(set(re.split(r"[\W_]+", one.casefold())) & set(re.split(r"[\W_]+", other.casefold())))


def _in_order(view: View, columns: Sequence[str]) -> View:
    if view.columns == tuple(columns) or sorted(view.columns) != sorted(set(columns)) or not columns:
        return view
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


@dataclass(frozen=True)
class _Stacked:
    views: Sequence[View]

    @property
    def shape(self) -> tuple[int, int]:
        return sum(view.shape[0] for view in self.views), self.views[0].shape[1]

    @property
    def sparse(self) -> bool:
        return any(view.sparse for view in self.views)

    def read(self, start: int, stop: int) -> Block:
        blocks = []
        for view in self._within(start, stop):
            values, present = view.read(0, view.shape[0])
            if self.sparse:
                values = sparse.csr_array(values)
            elif not present.all():
                values = np.where(present[:, None], values, np.float32(np.nan))
            blocks.append(values)
        return sparse.vstack(blocks, "csr") if self.sparse else np.concatenate(blocks)

    def part(self, start: int, stop: int) -> Reader:
        # An empty part of a sparse view keeps every part of the stack sparse.
        return _Stacked([*self._within(start, stop), *[view.part(0, 0) for view in self.views if view.sparse][:1]])

    def _within(self, start: int, stop: int) -> list[View]:
        ends = accumulate(view.shape[0] for view in self.views)
        spans = [(view, end - view.shape[0], end) for view, end in zip(self.views, ends, strict=True)]
        return [
            view.part(max(start - first, 0), stop - first)
            for view, first, end in spans
            if max(first, start) < min(end, stop)
        ]
