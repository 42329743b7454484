"""Sending some rows of a block to the few other blocks that need them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dist_smmcl.store import ArrayWriter, Ref
from dist_smmcl.store.parcels import Parcel, put_parcels


@dataclass(frozen=True)
class Rows:
    """Some rows of a block, on their way to one receiver."""

    size: int
    parcel: Parcel
    source: Ref | None
    """The block, if the receiver takes the rows from there rather than from the parcel."""
    columns: slice

    def gathered(self) -> list[np.ndarray]:
        """Return the rows' numbers in their block, their values, and what was sent beside them."""
        numbers, *rest = self.parcel.take()
        return [numbers, *rest] if self.source is None else [numbers, self.source.get()[numbers, self.columns], *rest]


def send_rows(
    scratch: ArrayWriter,
    source: Ref,
    values: np.ndarray,
    wanted: Mapping[int, np.ndarray],
    beside: Sequence[np.ndarray] = (),
    columns: slice = slice(None),
) -> dict[int, Rows]:
    """Send each receiver its `wanted` rows of `values`, which is what `source` holds, and of the arrays `beside` it.

    Values are not copied in memory, nor where writing and reading the copy would cost more than reading the source.
    """
    sent, width = {}, values[:, columns].shape[1]
    for group in batches({receiver: len(rows) for receiver, rows in wanted.items()}, 2 * len(values)):
        copied = [
            scratch.location is not None and 2 * len(wanted[receiver]) * width < values.size for receiver in group
        ]
        contents = (
            [wanted[receiver], *(array[wanted[receiver]] for array in [values[:, columns]] * copy + list(beside))]
            for receiver, copy in zip(group, copied, strict=True)
        )
        for receiver, copy, parcel in zip(group, copied, put_parcels(scratch, contents), strict=True):
            sent[receiver] = Rows(len(wanted[receiver]), parcel, None if copy else source, columns)
    return sent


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
