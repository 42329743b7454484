"""A Zarr store at a URL, read as other inputs are, so that each chunk is downloaded once."""

import asyncio
import os
from typing import Any

from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, WrapperStore

from dist_smmcl.io.locations import Location


class RemoteZarr(WrapperStore[FsspecStore]):
    def __init__(self, location: Location) -> None:
        # Given a URL, Zarr would open a second connection on its own loop, and never close it.
        filesystem, path = location.filesystem()
        super().__init__(FsspecStore(AsyncFileSystemWrapper(filesystem, asynchronous=True), read_only=True, path=path))
        self._location = location

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker reaches the service by its own settings."""
        return RemoteZarr, (self._location,)

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        try:
            return prototype.buffer.from_bytes(await asyncio.to_thread(self._read, key, byte_range))
        except FileNotFoundError, IsADirectoryError, NotADirectoryError:
            return None

    # This one calls `get`, where the wrapper's would pass it by.
    get_ranges = Store.get_ranges  # type: ignore[assignment]

    def _read(self, key: str, byte_range: ByteRequest | None) -> bytes:
        with self._location.child(key).open() as file:
            match byte_range:
                case RangeByteRequest(start, end):
                    file.seek(start)
                    return file.read(end - start)
                case OffsetByteRequest(offset):
                    file.seek(offset)
                case SuffixByteRequest(suffix):
                    file.seek(max(file.seek(0, os.SEEK_END) - suffix, 0))
            return file.read()
