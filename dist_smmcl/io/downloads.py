"""Reads objects by ranges, and keeps on the local disk what was fetched, since a job reads a view several times.

The bytes are in a temporary folder of the process that opened the input. Workers on its machine share that folder, and
a worker elsewhere has its own. An object is known by its ETag, so one that is replaced is fetched anew.
"""

import io
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

import xxhash

from dist_smmcl.importing import IMPORTING

PAGE = 2**16
"""The unit in which bytes are kept."""
SEGMENT = 2**24
"""The bytes of an object that share a file and a lock. The file starts with a flag for each page that it holds."""
_PAGES = SEGMENT // PAGE
_MOST_READ_AHEAD = 2**23
LINGER_S = 600
"""A worker on another machine does not learn when the input is closed, so it deletes its folder when idle so long."""

type Fetch = Callable[[int, int], bytes]
"""Returns the bytes `start:stop` of an object."""


class Downloads:
    """A folder of fetched bytes. It is made on first use, and deleted when no input refers to it any more."""

    _shared: Callable[[], Downloads | None] = staticmethod(lambda: None)
    _stand_ins: ClassVar[weakref.WeakValueDictionary[str, Downloads]] = weakref.WeakValueDictionary()
    _lock = threading.RLock()

    def __init__(self, place: tuple[str, int] | None = None) -> None:
        self._place = place
        self._timer: threading.Timer | None = None

    @classmethod
    def shared(cls) -> Downloads:
        """Return the one that this process's open inputs use, so that a file that is named twice is fetched once."""
        with cls._lock:
            downloads = cls._shared() or cls()
            cls._shared = weakref.ref(downloads)
            return downloads

    def __reduce__(self) -> tuple[Any, ...]:
        return Downloads, (self._folder(),)

    def read(self, version: str, size: int, fetch: Fetch, start: int, stop: int) -> bytes:
        """Return the bytes `start:stop` of an object. `version` tells it from all other objects and versions."""
        name, pieces = xxhash.xxh3_128_hexdigest(version.encode()), []
        here = self._on_this_machine()
        for base in range(start - start % SEGMENT, stop, SEGMENT):
            first, last = max(start, base), min(stop, base + SEGMENT)
            pieces.append(here._segment(f"{name}-{base}", size, fetch, first, last) or fetch(first, last))
        return b"".join(pieces)

    def _on_this_machine(self) -> Downloads:
        with self._lock:
            if Path(folder := self._folder()[0]).is_dir():
                return self
            stand_in = self._stand_ins.setdefault(folder, Downloads())
            if stand_in._timer is not None:
                stand_in._timer.cancel()
            stand_in._timer = threading.Timer(LINGER_S, [stand_in].clear)  # The list is what keeps it alive.
            stand_in._timer.daemon = True
            stand_in._timer.start()
            return stand_in

    def _segment(self, name: str, size: int, fetch: Fetch, start: int, stop: int) -> bytes | None:
        """Read within one segment. Return None if the bytes are not there and cannot be kept."""
        with IMPORTING:
            import locket

        (folder, reserve), base = self._folder(), start - start % SEGMENT
        if not folder:
            return None
        with ExitStack() as stack:
            try:
                # Whoever wants the same pages waits for them, be it a thread or a process.
                stack.enter_context(locket.lock_file(f"{folder}/{name}.lock"))
                Path(folder, name).touch()
                file = stack.enter_context(Path(folder, name).open("r+b", buffering=0))
            except OSError:  # the folder is another user's, or its disk is full
                return None
            is_held = file.read(_PAGES).ljust(_PAGES, b"\0")
            pages = range((start - base) // PAGE, (stop - base - 1) // PAGE + 1)
            for run in [list(run) for held, run in groupby(pages, is_held.__getitem__) if not held]:
                if shutil.disk_usage(folder).free < reserve + len(run) * PAGE:
                    return None
                data = fetch(base + run[0] * PAGE, min(base + (run[-1] + 1) * PAGE, size))
                if not (_write(file, _PAGES + run[0] * PAGE, data) and _write(file, run[0], b"\1" * len(run))):
                    return None
            file.seek(_PAGES + start - base)
            return file.read(stop - start)

    def _folder(self) -> tuple[str, int]:
        """Return the folder, or '' if none can be made, and the bytes of its disk that are to stay free."""
        with IMPORTING:
            import dask
            from distributed.diskutils import WorkSpace

        with self._lock:
            if self._place is None:
                self._place = "", 0
                with suppress(OSError):
                    # Dask's scratch space deletes the folders of processes that were killed.
                    root = Path(dask.config.get("temporary-directory") or tempfile.gettempdir(), "dask-scratch-space")
                    self._owned = WorkSpace(str(root)).new_work_dir(prefix="dist-smmcl-")
                    self._place = self._owned.dir_path, shutil.disk_usage(self._owned.dir_path).free // 2
            return self._place


def _write(file: io.FileIO, offset: int, data: bytes) -> bool:
    try:
        file.seek(offset)
        return file.write(data) == len(data)
    except OSError:
        return False


class RemoteFile(io.BufferedIOBase):
    """An object as a file. It reads ahead by a quarter of what has been read in a row, so little is read in vain."""

    def __init__(self, fetch: Fetch, size: int) -> None:
        self._fetch, self._size, self._position = fetch, size, 0
        self._buffer, self._start, self._in_a_row = b"", 0, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("a position before the start of the file was sought")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        start, end = self._position, self._start + len(self._buffer)
        stop = self._size if size is None or size < 0 else min(start + size, self._size)
        if stop <= start:
            return b""
        data = self._buffer[start - self._start : stop - self._start] if start >= self._start else b""
        if (first := start + len(data)) < stop:
            self._in_a_row = self._in_a_row + len(self._buffer) if end <= first < end + PAGE else 0
            ahead = max(PAGE, min(self._in_a_row // 4, _MOST_READ_AHEAD))
            self._buffer, self._start = self._fetch(first, min(max(stop, first + ahead), self._size)), first
            data += self._buffer[: stop - first]
        self._position = stop
        return data

    def read1(self, size: int = -1) -> bytes:
        return self.read(size)
