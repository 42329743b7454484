"""Sending some rows of a block to the few other blocks that need them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dist_smmcl.store import ArrayWriter, Ref
from dist_smmcl.store.parcels import Parcel, put_parcels, unpack_all

type Rows = tuple[int, bool, Parcel]
"""Some rows of a block, on their way to one receiver: how many, whether the parcel has their values, and the parcel."""


def send_rows(
    scratch: ArrayWriter,
    values: np.ndarray,
    wanted: Mapping[int, np.ndarray],
    beside: Sequence[np.ndarray] = (),
    columns: slice = slice(None),
) -> dict[int, Rows]:
    """Send each receiver its `wanted` rows of a block's `values`, and of the arrays `beside` those.

    Values are not copied in memory, nor where writing and reading the copy would cost more than reading the block.
    """
    sent: dict[int, Rows] = {}
    narrow = values[:, columns] if scratch.location is None else np.ascontiguousarray(values[:, columns])
    for group in batches({receiver: len(rows) for receiver, rows in wanted.items()}, 2 * len(values)):
        rows = [wanted[receiver] for receiver in group]
        copied = [scratch.location is not None and 2 * len(own) * narrow.shape[1] < values.size for own in rows]
        contents = (
            [own, *(array.take(own, axis=0) for array in [narrow] * copy + list(beside))]
            for own, copy in zip(rows, copied, strict=True)
        )
        sent.update(zip(group, zip(map(len, rows), copied, put_parcels(scratch, contents), strict=True), strict=True))
    return sent


def received_rows(arrivals: Mapping[int, Rows], blocks: Sequence[Ref]) -> Iterator[list[np.ndarray]]:
    """Yield, for each sender, the rows' numbers in its block, their values, and what was sent beside them."""
    contents = unpack_all([parcel for _, _, parcel in arrivals.values()])
    for (sender, (_, copied, _)), (numbers, *rest) in zip(arrivals.items(), contents, strict=True):
        yield [numbers, *rest] if copied else [numbers, blocks[sender].get().take(numbers, axis=0), *rest]


def by_receiver[T](sent: Sequence[Mapping[int, T]]) -> list[dict[int, T]]:
    """Turn what each block sent, by receiver, into what each block receives, by sender."""
    received: list[dict[int, T]] = [{} for _ in sent]
    for sender, parcels in enumerate(sent):
        for receiver, parcel in parcels.items():
            received[receiver][sender] = parcel
    return received


def batches(sizes: Mapping[int, int], most: int) -> Iterator[list[int]]:
    """Yield the keys in order, in groups whose sizes add up to at most `most`, or that have one key."""
    batch, total = list[int](), 0
    for key, size in sizes.items():
        if batch and total + size > most:
            yield batch
            batch, total = [], 0
        batch.append(key)
        total += size
    if batch:
        yield batch
