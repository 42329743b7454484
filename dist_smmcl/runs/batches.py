"""The rows that were suggested for the last few runs. Those that still have no label were skipped."""

from contextlib import suppress
from dataclasses import dataclass

import msgspec
import pyarrow as pa
from obstore.exceptions import BaseError

from dist_smmcl.io import arrow
from dist_smmcl.store import Store

FOLDER = "suggested"
REMEMBERED = 5
"""A skipped row waits for so many more batches."""


@dataclass(frozen=True)
class Batches:
    """A store has one batch for each run, the last that was asked for. Without a store, nothing is remembered."""

    store: Store | None
    run: int
    """The number of the run that the next batch is for, or 0 before the first."""

    def earlier_ids(self) -> pa.Array:
        ids: list[str] = []
        for path in self._earlier()[-REMEMBERED:]:
            assert self.store is not None
            with suppress(msgspec.DecodeError):  # the worst that follows is a row which is suggested again
                ids += msgspec.json.decode(self.store.get(path) or b"[]", type=list[str])
        return arrow.from_strings(ids)

    def remember(self, ids: pa.Array) -> None:
        if self.store is None or not len(ids):
            return
        with suppress(OSError, BaseError):  # those who may only read a store can still ask it for suggestions
            self.store.put(self._path, msgspec.json.encode(arrow.to_text(ids).to_pylist()))
            self.store.delete(self._earlier()[:-REMEMBERED])

    @property
    def _path(self) -> str:
        return f"{FOLDER}/{self.run:06}.json"

    def _earlier(self) -> list[str]:
        return [] if self.store is None else sorted(path for path in self.store.paths(FOLDER) if path < self._path)
