"""References to immutable arrays, and the writers that tasks hand arrays to.

A reference is small, so tasks return references and the arrays stay where they were written.
"""

import json
import re
import threading
from collections import OrderedDict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

import numpy as np
import obstore
import xxhash
from scipy import sparse

from dist_smmcl.errors import StoreError
from dist_smmcl.importing import IMPORTING
from dist_smmcl.store.objects import objects_at
from dist_smmcl.store.traffic import traffic

SCRATCH = "scratch"
CHUNK_BYTES = 1 << 22
COMPRESSED_BYTES = 1 << 16
"""A smaller array is not worth a codec."""


class Ref:
    """An array that some task wrote. Callers never write to what `get` returns."""

    def get(self) -> np.ndarray:
        raise NotImplementedError


class Held(Ref):
    """An array in this process's memory."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def get(self) -> np.ndarray:
        return self.array


class Stored(Ref):
    """A Zarr array, checked against the digest taken when it was written."""

    def __init__(self, location: str, path: str, digest: str, cached: bool = True) -> None:
        self.location, self.path, self.digest, self.cached = location, path, digest, cached

    def get(self) -> np.ndarray:
        array = cache.find(self.path)
        if array is None:
            array = self._read()
            if self.cached:
                cache.add(self.path, array)
        return array

    def _load(self) -> np.ndarray:
        import zarr

        stored = zarr.open_array(_zarr_store(self.location), path=self.path, mode="r", zarr_format=3)
        traffic.read(stored.nbytes, objects=1 + stored.nchunks)
        return np.asarray(stored[...])

    def _read(self) -> np.ndarray:
        try:
            array = self._load()
        except (FileNotFoundError, ValueError, TypeError, KeyError) as error:
            raise damaged(self.location, self.path) from error
        # Zarr reads an absent chunk as zeros, so the digest catches a missing chunk as well as a changed one.
        if digest(array) != self.digest:
            raise damaged(self.location, self.path)
        return array


class Spilled(Stored):
    """A scratch array as one object of raw bytes. A step writes thousands, and a Zarr array costs 10 times as much."""

    def __init__(self, location: str, path: str, array: np.ndarray, cached: bool) -> None:
        super().__init__(location, path, digest(array), cached)
        self.dtype, self.shape = array.dtype, array.shape
        if array.size:
            obstore.put(objects_at(location), path, bytes_of(array), use_multipart=False)
            traffic.wrote(array.nbytes)

    def _load(self) -> np.ndarray:
        content: Any = obstore.get(objects_at(self.location), self.path).bytes() if all(self.shape) else b""
        traffic.read(len(content), objects=all(self.shape))
        return np.frombuffer(content, self.dtype).reshape(self.shape).copy()


class Excerpt(Ref):
    """Some rows of a stored array."""

    def __init__(self, whole: Stored, start: int, stop: int) -> None:
        self.whole, self.start, self.stop = whole, start, stop

    def get(self) -> np.ndarray:
        return self.whole.get()[self.start : self.stop].copy()


@dataclass(frozen=True)
class SparseRef:
    """A CSR matrix as three arrays."""

    indptr: Ref
    indices: Ref
    data: Ref
    columns: int

    def get(self) -> sparse.csr_array:
        indptr = self.indptr.get()
        return sparse.csr_array((self.data.get(), self.indices.get(), indptr), (len(indptr) - 1, self.columns))


@dataclass(frozen=True)
class ArrayWriter:
    """Where arrays are put: under `prefix` in the store at `location`, or in memory if that is None."""

    location: str | None = None
    prefix: str = ""
    name: str = "array"
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def named(self, name: str, **attributes: Any) -> ArrayWriter:
        """Return a writer of arrays that say what they are. Names and attributes add to those of this writer."""
        name = re.sub(r"[^A-Za-z0-9]+", "_", name)[:40]  # it can be a view's
        return replace(
            self, name=f"{self.name}.{name}".removeprefix("array."), attributes={**self.attributes, **attributes}
        )

    def block(self, number: int, bounds: Sequence[int]) -> ArrayWriter:
        """Return the writer of one row block's arrays."""
        return self.named(f"{number:04}", block=number, positions=[int(bounds[number]), int(bounds[number + 1])])

    def put(self, array: np.ndarray, *, cached: bool = True, compressed: bool = True) -> Ref:
        """Write an array. One that will be read only once should not be `cached`.

        Measured numbers, which hardly shrink, should not be `compressed` if they are read often. Scratch never is.
        """
        array = np.ascontiguousarray(array)
        if self.location is None:
            return Held(array)
        # A fresh name for every write: a task that runs twice never shares an object with its twin.
        path = f"{self.prefix}/{self.name}-{uuid4().hex[:12]}"
        if cached:
            cache.add(path, array)
        if path.startswith(SCRATCH):
            return Spilled(self.location, path, array, cached)
        _write_zarr(self.location, path, array, self.attributes, compressed and array.nbytes >= COMPRESSED_BYTES)
        return Stored(self.location, path, digest(array), cached)

    def put_sparse(self, matrix: sparse.csr_array) -> SparseRef:
        indptr, indices = (part.astype(np.int32, copy=False) for part in (matrix.indptr, matrix.indices))
        parts = {"indptr": indptr, "indices": indices, "data": matrix.data}
        shape = [int(size) for size in matrix.shape]
        indptr_ref, indices_ref, data_ref = (
            self.named(name, csr_part=name, csr_shape=shape).put(part) for name, part in parts.items()
        )
        return SparseRef(indptr_ref, indices_ref, data_ref, shape[1])


def damaged(location: str, path: str) -> StoreError:
    return StoreError(
        f"{location}/{path} is missing or damaged. "
        "Unless its run was pruned, restore it from a backup, or label into a new store."
    )


def digest(*arrays: np.ndarray) -> str:
    """Return a hash of the arrays' types, shapes and content."""
    hasher = xxhash.xxh3_128()
    for array in arrays:
        hasher.update(f"{array.dtype.str}{array.shape}".encode())
        hasher.update(bytes_of(array))
    return hasher.hexdigest()


class Cache:
    """The stored arrays that this process used last, up to `capacity` bytes."""

    def __init__(self) -> None:
        self.capacity, self._size = 0, 0
        self._arrays: OrderedDict[str, np.ndarray] = OrderedDict()
        self._lock = threading.RLock()

    def find(self, path: str) -> np.ndarray | None:
        with self._lock:
            if path in self._arrays:
                self._arrays.move_to_end(path)
            return self._arrays.get(path)

    def add(self, path: str, array: np.ndarray) -> None:
        with self._lock:
            if path not in self._arrays:
                self._arrays[path] = array
                self._size += array.nbytes
                self.resize(self.capacity)

    def drop_scratch(self, live: Collection[str]) -> None:
        """Forget scratch arrays, but for those of the writers whose prefixes are `live`."""
        with self._lock:
            for path in list(self._arrays):
                if path.startswith(SCRATCH) and path.rpartition("/")[0] not in live:
                    self._size -= self._arrays.pop(path).nbytes

    def resize(self, capacity: int) -> None:
        with self._lock:
            self.capacity = capacity
            while self._size > capacity:
                self._size -= self._arrays.popitem(last=False)[1].nbytes


cache = Cache()


def bytes_of(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _write_zarr(location: str, path: str, array: np.ndarray, attributes: Mapping[str, Any], compressed: bool) -> None:
    """Write to a fresh path. A chunk is the bytes of its rows, and the library's writer costs 1.4 ms more an array."""
    objects, chunks = objects_at(location), _chunks(array)
    codecs: list[dict[str, Any]] = [{"name": "bytes", "configuration": {"endian": "little"}}]
    if compressed:
        blosc = {"cname": "zstd", "clevel": 1, "shuffle": "shuffle", "typesize": array.itemsize, "blocksize": 0}
        codecs.append({"name": "blosc", "configuration": blosc})
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "attributes": dict(attributes),
        "shape": array.shape,
        "data_type": array.dtype.name,
        "fill_value": array.dtype.type(0).item(),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
        "chunk_key_encoding": {"name": "default"},
        "codecs": codecs,
    }
    obstore.put(objects, f"{path}/zarr.json", json.dumps(metadata).encode(), use_multipart=False)
    starts = range(0, len(array) if array.size else 0, chunks[0])
    for number, start in enumerate(starts):
        chunk = array[start : start + chunks[0]]
        if lacking := chunks[0] - len(chunk):
            chunk = np.concatenate([chunk, np.zeros((lacking, *chunks[1:]), chunk.dtype)])
        content = _compressed(chunk) if compressed else bytes_of(chunk)
        obstore.put(objects, f"{path}/c/{number}{'/0' * (array.ndim - 1)}", content, use_multipart=False)
    traffic.wrote(array.nbytes, objects=1 + len(starts))


def _compressed(chunk: np.ndarray) -> bytes:
    with IMPORTING:
        from numcodecs import Blosc

    return Blosc("zstd", 1, Blosc.SHUFFLE).encode(chunk)


def _chunks(array: np.ndarray) -> tuple[int, ...]:
    """Cut the rows into equal chunks of a few MB, whose buffers the allocator can reuse."""
    rows, *rest = (max(size, 1) for size in array.shape)
    return -(-rows // (array.nbytes // CHUNK_BYTES + 1)), *rest


def _zarr_store(location: str) -> Any:
    from zarr.storage import ObjectStore

    return ObjectStore(objects_at(location))
