"""A change to a store's rows, as far as their ids can tell it, before any features are read."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dist_smmcl.dataset.record import Dataset
from dist_smmcl.dataset.repeats import LONGEST_RUN
from dist_smmcl.dataset.scan import content_key
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, arrow, limits
from dist_smmcl.io.batches import cut
from dist_smmcl.io.ids import find_rows


@dataclass(frozen=True)
class Change:
    """A stored data set, the rows that remain of it, and rows that replace some of those or follow them."""

    dataset: Dataset
    remaining: np.ndarray
    """Row numbers, ascending."""
    rows: Collection | None
    numbers: np.ndarray
    """The number that each of `rows` has afterwards."""

    @property
    def size(self) -> int:
        return max(len(self.remaining), int(self.numbers.max(initial=0)) + 1)

    def kept(self) -> np.ndarray:
        """Return the stored number of each row afterwards, or -1 for one that is added."""
        return np.pad(self.remaining, (0, self.size - len(self.remaining)), constant_values=-1)

    def ids(self) -> pa.Array | None:
        if (stored := self.dataset.ids()) is None:
            return None
        parts = [stored.take(arrow.from_numpy(self.remaining))]
        if self.rows is not None and self.rows.ids is not None:
            parts.append(self.rows.ids.filter(arrow.from_numpy(self.numbers >= len(self.remaining))))
        return pa.concat_arrays(parts)


def change_to(dataset: Dataset, rows: Collection | None, removed: pa.Array | None, upsert: bool) -> Change | Dataset:
    """Check a change against a data set. If there is nothing in it to do, return the data set as it is."""
    if dataset.given or (rows is not None and any(view.is_graph for view in rows.views)):
        raise InputError(
            "rows cannot be appended to, replaced in or removed from a view that is a graph. "
            "Give all rows, without --append, --upsert and --remove."
        )
    ids = dataset.ids()
    if ids is None and (upsert or removed is not None):
        raise InputError(
            "--upsert and --remove name rows by id, but the store's rows are only numbered. Give all rows, with ids."
        )
    remaining = np.arange(dataset.size)
    if removed is not None:
        remaining = np.setdiff1d(remaining, find_rows(removed, dataset.size, ids), assume_unique=True)
    numbers = np.zeros(0, np.int64)
    if rows is not None:
        rows = _checked(dataset, dataset.matched(rows), removed, upsert)
    if rows is not None:
        earlier = np.full(rows.size, -1) if rows.ids is None else find_rows(rows.ids, dataset.size, ids)
        numbers = np.searchsorted(remaining, earlier)
        numbers[earlier < 0] = len(remaining) + np.arange((earlier < 0).sum())
    elif len(remaining) == dataset.size:
        return dataset
    elif not len(remaining):
        raise InputError("--remove names every row of the store. To start afresh, use a new store.")
    change = Change(dataset, remaining, rows, numbers)
    limits.enforce("The collection", change.size, limits.MAX_ROWS, "rows", "Label it in parts.")
    return change


def _checked(dataset: Dataset, rows: Collection, removed: pa.Array | None, upsert: bool) -> Collection | None:
    """Return the rows, or None if they are a batch that has been appended already."""
    ids, origin = dataset.ids(), rows.views[0].origin
    if (ids is None) != (rows.ids is None):
        raise InputError(
            f"{origin}: has ids, but the store's rows are numbered. Add '#-id' to the path to number these too."
            if ids is None
            else f"{origin}: has no ids, but the store's rows do. Give it an 'id' column."
        )
    if rows.ids is None:
        return None if _came_before(dataset, rows) else _not_grown(dataset, rows)
    if removed is not None and (both := find_rows(rows.ids, len(removed), removed) >= 0).any():
        raise InputError(
            f"{origin}: {both.sum():,} of its ids are also to be removed, such as "
            f"{rows.ids[int(both.argmax())].as_py()!r}. Leave them out of one of the two."
        )
    known = find_rows(rows.ids, dataset.size, ids) >= 0
    if upsert or not known.any():
        return rows
    if known.all() and _came_before(dataset, rows):
        return None
    raise InputError(
        f"{origin}: {known.sum():,} of its ids are in the store already, such as "
        f"{rows.ids[int(known.argmax())].as_py()!r}. Give only new rows, or replace the others with --upsert."
    )


def _came_before(dataset: Dataset, rows: Collection) -> bool:
    return any(batch.size == rows.size and batch.key == content_key(rows, batch.blocks) for batch in dataset.batches)


def _not_grown(dataset: Dataset, rows: Collection) -> Collection:
    """Refuse a file that begins with the first or the last batch. This needs no digests, which format 1 lacks."""
    for batch in dataset.batches[0], dataset.batches[-1]:
        head = cut(rows, 0, batch.size) if rows.size > batch.size >= LONGEST_RUN else None
        if head is not None and content_key(head, batch.blocks) == batch.key:
            raise InputError(
                f"{rows.views[0].origin}: begins with the store's own rows, {batch.size:,} of them. "
                "Give only the new rows, or give all rows without --append."
            )
    return rows
