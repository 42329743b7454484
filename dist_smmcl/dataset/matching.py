"""Which rows of one version of a collection are which rows of another: by id, or else by their features."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dist_smmcl.dataset.record import Dataset, RowIndex
from dist_smmcl.io.ids import find_rows

UNKNOWN = np.uint64(2**64 - 1)
"""The digest of a row that was stored in format 1, or without features."""


@dataclass(frozen=True)
class Match:
    earlier: np.ndarray
    """For each later row, the earlier row that it is a version of, or -1."""
    same: np.ndarray
    """Which later rows have an earlier one, and are not known to differ from it."""
    size: int
    """The number of earlier rows."""

    def counts(self) -> tuple[int, int, int]:
        """Return how many rows are new, changed and gone."""
        found = int((self.earlier >= 0).sum())
        return len(self.earlier) - found, found - int(self.same.sum()), self.size - found

    def describe(self) -> str:
        return "{:,} new, {:,} changed and {:,} gone".format(*self.counts())


def digests_by_row(dataset: Dataset | RowIndex) -> np.ndarray:
    """Return the digest of each row's raw features, in the user's order."""
    digests = np.full(dataset.size, UNKNOWN)
    if isinstance(dataset, Dataset) and dataset.names:
        for segment in dataset.segments:
            for rows, block in zip(segment.rows, segment.digests, strict=False):
                digests[rows.get()] = block.get()
    return digests


def match_datasets(before: Dataset | RowIndex, after: Dataset | RowIndex) -> Match:
    return match_rows(digests_by_row(before), before.ids(), digests_by_row(after), after.ids())


def match_rows(old: np.ndarray, old_ids: pa.Array | None, new: np.ndarray, new_ids: pa.Array | None) -> Match:
    """Match rows, given their digests and ids. Without ids, a row whose features are new may have changed in place."""
    if old_ids is not None and new_ids is not None:
        earlier = np.arange(len(new)) if new_ids.equals(old_ids) else find_rows(new_ids, len(old), old_ids)
    else:
        earlier = by_content(old, new)
        taken = np.zeros(len(old), bool)
        taken[earlier[earlier >= 0]] = True
        both = min(len(old), len(new))
        in_place = np.flatnonzero((earlier[:both] < 0) & ~taken[:both])
        earlier[in_place] = in_place
    theirs = old[earlier]
    return Match(earlier, (earlier >= 0) & ((theirs == new) | (theirs == UNKNOWN) | (new == UNKNOWN)), len(old))


def by_content(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Pair equal digests one to one: those at the same number first, and then copies in their order."""
    both = min(len(old), len(new))
    unmoved = np.flatnonzero(old[:both] == new[:both])
    earlier, free = np.full(len(new), -1), old != UNKNOWN
    earlier[unmoved], free[unmoved] = unmoved, False
    theirs, ours = np.flatnonzero(free), np.flatnonzero(earlier < 0)
    theirs, ours = theirs[np.argsort(old[theirs], kind="stable")], ours[np.argsort(new[ours], kind="stable")]
    offered, wanted = old[theirs], new[ours]
    places = np.searchsorted(offered, wanted) + np.arange(len(ours)) - np.searchsorted(wanted, wanted)
    found = places < np.searchsorted(offered, wanted, "right")
    earlier[ours[found]] = theirs[places[found]]
    return earlier


def numbered(ids: pa.Array | None) -> bool:
    """Whether the rows have no ids, or just their numbers, as an index that pandas saved."""
    if ids is None:
        return True
    return ids[-1].as_py() == str(len(ids) - 1) and np.array_equal(find_rows(ids, len(ids), None), np.arange(len(ids)))
