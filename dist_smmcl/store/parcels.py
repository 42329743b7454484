"""Parcels: the arrays that one task sends to another. A sender writes one object, which is read by ranges."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import prod
from typing import Any
from uuid import uuid4

import numpy as np
import obstore
from msgspec import Struct, msgpack

from dist_smmcl.store.arrays import ArrayWriter, bytes_of, damaged, digest
from dist_smmcl.store.objects import objects_at
from dist_smmcl.store.traffic import traffic

type Parcel = list[np.ndarray] | bytes
"""The arrays, or where they are. The driver passes on one for each pair of blocks, and bytes cost it least."""

ALIGNMENT = 8
REQUESTS = 8
"""Those that a task has under way at an object store, where each waits longer than a small parcel takes to arrive."""


class _Range(Struct, array_like=True):
    location: str
    path: str
    start: int
    stop: int
    layout: list[tuple[str, tuple[int, ...]]]
    """The type and shape of each array."""
    digest: str

    def read(self) -> list[np.ndarray]:
        content = memoryview(b"")
        if self.stop > self.start:
            objects = objects_at(self.location)
            content = memoryview(obstore.get_range(objects, self.path, start=self.start, end=self.stop))
            traffic.read_range(len(content))
        arrays, start = [], 0
        for dtype, shape in self.layout:
            arrays.append(np.frombuffer(content, dtype, prod(shape), start).reshape(shape))
            start += _padded(arrays[-1].nbytes)
        return arrays


def put_parcels(writer: ArrayWriter, contents: Iterable[Sequence[np.ndarray]]) -> list[Parcel]:
    """Return a parcel for each of the `contents`. The writer is one of scratch."""
    if writer.location is None:
        return [list(arrays) for arrays in contents]
    path, pieces, parcels, size = f"{writer.prefix}/{uuid4().hex[:16]}", list[Any](), list[Parcel](), 0
    for arrays in contents:
        start, arrays = size, [np.ascontiguousarray(array) for array in arrays]
        for array in arrays:
            pieces += bytes_of(array), bytes(_padded(array.nbytes) - array.nbytes)
            size += _padded(array.nbytes)
        layout = [(array.dtype.str, array.shape) for array in arrays]
        parcels.append(msgpack.encode(_Range(writer.location, path, start, size, layout, digest(*arrays))))
    if size:
        obstore.put(objects_at(writer.location), path, pieces, use_multipart=False)
        traffic.wrote(size)
    return parcels


def unpack(parcel: Parcel) -> list[np.ndarray]:
    """Return a parcel's arrays. Only their one receiver may ask."""
    if isinstance(parcel, list):
        return [parcel.pop(0) for _ in range(len(parcel))]  # so that the data is never held twice
    place = msgpack.decode(parcel, type=_Range)
    try:
        arrays = place.read()
    except (FileNotFoundError, ValueError) as error:
        raise damaged(place.location, place.path) from error
    if digest(*arrays) != place.digest:
        raise damaged(place.location, place.path)
    return arrays


def unpack_all(parcels: Collection[Parcel]) -> Iterator[list[np.ndarray]]:
    """Yield the arrays of each parcel in turn."""
    first = next(iter(parcels), None)
    if not isinstance(first, bytes) or "://" not in msgpack.decode(first, type=_Range).location:
        yield from map(unpack, parcels)
        return
    with ThreadPoolExecutor(REQUESTS) as readers:
        yield from readers.map(unpack, parcels, buffersize=min(REQUESTS, len(parcels) // REQUESTS + 1))


def _padded(size: int) -> int:
    return size + -size % ALIGNMENT
