"""Faults that show only when the views and the seeds are seen together."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.cells import cells_of
from dist_smmcl.io.collection import Collection
from dist_smmcl.io.kinds import Kind
from dist_smmcl.io.quoting import quoted
from dist_smmcl.io.seed_files import Entries
from dist_smmcl.io.seeds import Seeds
from dist_smmcl.io.views import View

_GLANCE_ROWS, _BLOCK_ROWS = 256, 4096
_LABEL_WORDS = re.compile(r"(?i)y|gt|.*(label|class|target|truth|categor|outcome).*")
_BITS_IF_ALONE, _BITS_AMONG_OTHERS = 8, 64
"""How unlikely by chance a column's agreement with the seeds must be. An honest discrete feature may well agree with a
few dozen seeds, so the bar is low only for the one column of whole numbers among measurements."""


def refuse_unordered(collection: Collection, files: Sequence[Entries]) -> None:
    """Stop at labels without ids if the rows have no one order."""
    for file in files:
        if collection.no_order and file.is_by_position and not file.is_order_told:
            raise InputError(
                f"{file.origin}: has labels but no ids, and {collection.no_order}. Give a table with the columns "
                "id,label; or add '#by-position' to the path to follow the order in which the ids first appear."
            )


def discrete_columns(view: View) -> np.ndarray:
    """Return the columns that were not asked for by name and begin with whole numbers or text, as classes would."""
    if view.is_graph or view.sparse or not any(view.unasked):
        return np.zeros(0, int)
    if (cells := cells_of(view)) is not None:
        numbers = cells.converted(dict.fromkeys(cells.of_kind(Kind.NUMBER), Kind.NUMBER))[:_GLANCE_ROWS]
        names = {name for name in numbers.column_names if not (arrow.to_numpy(numbers[name]) % 1 > 0).any()}
        names.update(cells.of_kind(Kind.CATEGORY, Kind.TEXT))
        return np.flatnonzero([name in names for name in view.unasked])
    values = np.asarray(view.read(0, _GLANCE_ROWS)[0])
    return np.flatnonzero((values == np.round(values)).all(axis=0) & np.array(view.unasked, bool))


def refuse_labels_as_features(collection: Collection, seeds: Seeds) -> None:
    """Stop at a feature column that spells out the seeds' classes, one value for each."""
    classes = len(seeds.classes)
    if classes < 2 or len(seeds.rows) <= classes:
        return
    codes = np.full(collection.size, -1, np.int32)
    codes[seeds.rows] = seeds.codes
    for view in collection.views:
        discrete = discrete_columns(view)
        columns, count = _matching_columns(view, discrete, codes, classes)
        bits = (count - classes) * np.log2(classes)
        for name in (view.unasked[column] for column in columns):
            needed = _BITS_IF_ALONE if len(discrete) == 1 < view.shape[1] else _BITS_AMONG_OTHERS
            if bits >= needed or _LABEL_WORDS.fullmatch(name):
                raise InputError(
                    f"{view.origin}: column {quoted(name)} gives the class of all {count:,} seeds, so it is either "
                    f"the labels or a perfect feature. Leave it out by adding '#-{name}' to the path, or keep it by "
                    f"adding '#*,{name}'. For a DataFrame, drop the column or give Features(frame)."
                )


def _matching_columns(view: View, columns: np.ndarray, codes: np.ndarray, classes: int) -> tuple[np.ndarray, int]:
    """Return those of `columns` whose values and the seeds' classes determine each other, and the seeds compared."""
    if not len(columns):
        return columns, 0
    value_of, count = np.full((classes, len(columns)), np.nan), 0
    for values, own in _seed_rows(view, codes):
        values = values[:, columns]
        unseen = np.isnan(value_of[own, 0])
        value_of[own[unseen]] = values[unseen]
        seen = np.sort(value_of[~np.isnan(value_of[:, 0])], axis=0)
        agrees = (values == value_of[own]).all(axis=0) & np.diff(seen, axis=0).all(axis=0)
        columns, value_of, count = columns[agrees], value_of[:, agrees], count + len(own)
        if not len(columns):
            break
    return (columns if count > classes and not np.isnan(value_of).any() else columns[:0]), count


def _seed_rows(view: View, codes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the values and the classes of the seeds that have the view, reading only blocks that hold some."""
    own = codes[: view.shape[0]] if view.rows is None else codes[view.rows]
    rows = np.flatnonzero(own >= 0)
    for group in np.split(rows, np.flatnonzero(np.diff(rows // _BLOCK_ROWS)) + 1) if len(rows) else []:
        values, present = view.read(int(group[0]), int(group[-1]) + 1)
        kept = group[present[group - group[0]]]
        yield np.asarray(values)[kept - group[0]], own[kept]
