"""`.npy` and `.npz` files. Only headers are read until rows are asked for, and nothing is unpickled."""

import math
import os
import struct
import zipfile
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
from numpy.lib import format as npy_format
from scipy import sparse

from dist_smmcl.errors import InputError
from dist_smmcl.io.locations import Location
from dist_smmcl.io.readers import Array


@dataclass(frozen=True)
class NpyArray:
    """An array whose bytes lie at `offset` in a file."""

    location: Location
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran: bool

    def __getitem__(self, rows: slice) -> np.ndarray:
        if self.location.is_local:
            # Mapped afresh for each read, so that the pages leave the process with the block.
            order = "F" if self.fortran else "C"
            return np.memmap(self.location.path, self.dtype, "r", self.offset, self.shape, order)[rows]  # type: ignore
        start, stop, _ = rows.indices(self.shape[0])
        width = math.prod(self.shape[1:])
        if self.fortran:
            spans = [(column * self.shape[0] + start, column * self.shape[0] + stop) for column in range(width)]
        else:
            spans = [(start * width, stop * width)]
        starts, stops = (self.offset + np.array(spans, np.int64).T * self.dtype.itemsize).tolist()
        return np.frombuffer(self.location.read_ranges(starts, stops), self.dtype).reshape(
            stop - start, *self.shape[1:], order="F" if self.fortran else "C"
        )


@dataclass(frozen=True)
class PackedArray:
    """A member of a `.npz` file that can only be loaded whole."""

    location: Location
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        if self.dtype.hasobject:
            raise _pickled(f"{self.location.origin}#{self.key}")
        with self.location.open() as file:
            return np.load(file, allow_pickle=False)[self.key][rows]


def open_npy(location: Location) -> NpyArray:
    with location.open() as file:
        array = _read_header(file, location)
        size = file.seek(0, os.SEEK_END)
    if array.dtype.hasobject:
        raise _pickled(location.origin)
    expected = array.offset + math.prod(array.shape) * array.dtype.itemsize
    if size < expected:
        raise InputError(f"{location.origin}: truncated at {size:,} of {expected:,} bytes. Copy or save it again.")
    return array


def open_npz(location: Location) -> dict[str, Array]:
    """Return the arrays by key. A SciPy sparse matrix is the only one in its file, and has the key ''."""
    with location.open() as file, zipfile.ZipFile(file) as archive:
        if {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
            file.seek(0)
            return {"": sparse.load_npz(file)}
        arrays: dict[str, Array] = {}
        for member in archive.infolist():
            key = member.filename.removesuffix(".npy")
            with archive.open(member) as stream:
                array = _read_header(stream, location)
            if member.compress_type == zipfile.ZIP_STORED and not array.dtype.hasobject:
                arrays[key] = replace(array, offset=_data_offset(file, member) + array.offset)
            else:
                arrays[key] = PackedArray(location, key, array.shape, array.dtype)
        return arrays


def _read_header(file: IO[bytes], location: Location) -> NpyArray:
    is_first_version = npy_format.read_magic(file) == (1, 0)
    read = npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
    shape, fortran, dtype = read(file)
    return NpyArray(location, file.tell(), shape, dtype, fortran)


def _data_offset(file: IO[bytes], member: zipfile.ZipInfo) -> int:
    """A member's bytes follow a 30-byte header, which ends with the lengths of the two fields after it."""
    file.seek(member.header_offset + 26)
    return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))


def _pickled(origin: str) -> InputError:
    return InputError(
        f"{origin}: holds pickled Python objects, which are never loaded. "
        "Save it again after `.astype(float)` for numbers or `.astype(str)` for text."
    )
