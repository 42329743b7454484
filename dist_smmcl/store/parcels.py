"""Parcels: the arrays that one task sends to another. A sender writes one object, which is read by ranges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Protocol
from uuid import uuid4

import numpy as np
import obstore

from dist_smmcl.store.arrays import ArrayWriter, bytes_of, damaged, digest
from dist_smmcl.store.objects import objects_at
from dist_smmcl.store.traffic import traffic

ALIGNMENT = 8


class Parcel(Protocol):
    def take(self) -> list[np.ndarray]:
        """Return the arrays. Only their one receiver may ask."""


@dataclass
class _Held:
    arrays: list[np.ndarray]

    def take(self) -> list[np.ndarray]:
        arrays, self.arrays = self.arrays, []  # so that the data is never held twice
        return arrays


@dataclass(frozen=True, slots=True)
class _Range:
    location: str
    path: str
    start: int
    stop: int
    layout: list[tuple[str, tuple[int, ...]]]
    """The type and shape of each array."""
    digest: str

    def take(self) -> list[np.ndarray]:
        try:
            arrays = self._read()
        except (FileNotFoundError, ValueError) as error:
            raise damaged(self.location, self.path) from error
        if digest(*arrays) != self.digest:
            raise damaged(self.location, self.path)
        return arrays

    def _read(self) -> list[np.ndarray]:
        content = memoryview(b"")
        if self.stop > self.start:
            objects = objects_at(self.location)
            content = memoryview(obstore.get_range(objects, self.path, start=self.start, end=self.stop))
            traffic.read(len(content))
        arrays, start = [], 0
        for dtype, shape in self.layout:
            arrays.append(np.frombuffer(content, dtype, prod(shape), start).reshape(shape))
            start += _padded(arrays[-1].nbytes)
        return arrays


def put_parcels(writer: ArrayWriter, contents: Iterable[Sequence[np.ndarray]]) -> list[Parcel]:
    """Return a parcel for each of the `contents`. The writer is one of scratch."""
    if writer.location is None:
        return [_Held(list(arrays)) for arrays in contents]
    path, packed, parcels = f"{writer.prefix}/{uuid4().hex[:16]}", bytearray(), list[Parcel]()
    for arrays in contents:
        start = len(packed)
        for array in arrays:
            packed += bytes_of(array)
            packed += bytes(_padded(array.nbytes) - array.nbytes)
        layout = [(array.dtype.str, array.shape) for array in arrays]
        parcels.append(_Range(writer.location, path, start, len(packed), layout, digest(*arrays)))
    if packed:
        obstore.put(objects_at(writer.location), path, memoryview(packed), use_multipart=False)
        traffic.wrote(len(packed))
    return parcels


def _padded(size: int) -> int:
    return size + -size % ALIGNMENT
