"""Telling rows without ids that were delivered twice from rows that merely equal earlier ones."""

import numpy as np

from dist_smmcl.errors import InputError

LONGEST_RUN = 10
"""So many stored rows do not recur in their stored order by chance."""


def refuse_repeats(stored: np.ndarray, new: np.ndarray, origin: str) -> None:
    """Refuse a batch that seems to repeat a delivery. Both arrays have a digest per row, in the user's order.

    Only rows that the store has once are evidence. In data with few distinct rows, the others recur all the time, and
    even there these make up at most 1/e of a fresh batch.
    """
    distinct, first, counts = np.unique(stored, return_index=True, return_counts=True)
    places = np.minimum(np.searchsorted(distinct, new), len(distinct) - 1)
    earlier = np.where((distinct[places] == new) & (counts[places] == 1) & (new != 0), first[places], -1)
    repeated = np.flatnonzero(earlier >= 0)
    if not len(repeated):
        return
    offsets = earlier[repeated] - repeated
    in_order = np.unique(offsets, return_counts=True)[1].max()
    overlaps_end = earlier[0] >= 0 and np.array_equal(stored[earlier[0] :], new[: len(stored) - earlier[0]])
    mostly_old = len(np.unique(earlier[repeated])) > max(len(new) / 2, 2)
    # Among many chance matches, some share an offset.
    if overlaps_end or mostly_old or in_order >= LONGEST_RUN + 3 * len(repeated) / len(stored):
        raise InputError(
            f"{origin}: {len(repeated):,} of its {len(new):,} rows seem to come twice: its row {repeated[0]} is the "
            f"store's row {earlier[repeated[0]]}. Give only the new rows, or give all rows without --append. "
            "If they are other items with equal features, add --force."
        )
