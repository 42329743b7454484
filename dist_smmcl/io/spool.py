"""Keeps numbers that cannot be read again by blocks: in memory, or if many in a temporary file."""

import tempfile
import threading
import weakref
from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dist_smmcl.io.readers import MemoryReader
from dist_smmcl.io.views import Reader

_MEMORY_BYTES = 2**26


class Spool:
    """Blocks of rows that are written once, and then read in any order."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._starts = [0]
        self._blocks: list[tuple[int, np.dtype]] = []
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115 (It lives as long as its readers.)
        weakref.finalize(self, self._file.close)

    def append(self, block: np.ndarray) -> None:
        if len(block):
            self._blocks.append((self._file.tell(), block.dtype))
            self._starts.append(self._starts[-1] + len(block))
            self._file.write(np.ascontiguousarray(block).data)

    def keep(self, block: np.ndarray) -> Reader:
        """Append a block, from any thread, and return a reader of it alone."""
        with self._lock:
            self.append(block)
            return _SpoolReader(self, self._starts[-1] - len(block), self._starts[-1])

    def reader(self) -> Reader:
        return _SpoolReader(self, 0, self._starts[-1])

    def read(self, start: int, stop: int) -> np.ndarray:
        pieces = []
        while start < stop:
            number = bisect_right(self._starts, start) - 1
            offset, dtype = self._blocks[number]
            piece = np.empty((min(stop, self._starts[number + 1]) - start, self.width), dtype)
            with self._lock:
                self._file.seek(offset + (start - self._starts[number]) * piece[0].nbytes)
                self._file.readinto(piece.data)
            pieces.append(piece)
            start += len(piece)
        if len(pieces) == 1:
            return pieces[0]
        return np.concatenate(pieces) if pieces else np.empty((0, self.width))


@dataclass(frozen=True)
class _SpoolReader:
    spool: Spool
    start: int
    stop: int
    sparse: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.stop - self.start, self.spool.width

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.spool.read(self.start + start, min(self.start + stop, self.stop))

    def part(self, start: int, stop: int) -> Reader:
        return replace(self, start=self.start + start, stop=self.start + stop)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot open the temporary file, so it is sent the rows."""
        return MemoryReader, (self.read(0, self.shape[0]),)
