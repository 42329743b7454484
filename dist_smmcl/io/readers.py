"""Readers of arrays: in memory or in a file."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from dist_smmcl.errors import InputError
from dist_smmcl.io.values import Block
from dist_smmcl.io.views import Reader

Array = Any
"""Anything with `shape`, `dtype` and slicing by rows."""


def reader_of(array: Array, origin: str) -> Reader:
    """Return a reader of an array. A vector is one column, and further axes are flattened."""
    check_numbers(array, origin)
    if sparse.issparse(array) or isinstance(array, np.ndarray):
        return MemoryReader(as_block(array))
    return StoredReader(array, 0, array.shape[0])


def check_numbers(array: Array, origin: str) -> None:
    """Refuse an array that is empty, or not of real numbers."""
    # The estimator checks of scikit-learn look for the wording of the first and last messages.
    if array.dtype.kind == "c":
        raise InputError(f"{origin}: Complex data not supported. Give the real and imaginary parts as columns.")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{origin}: holds values of type {array.dtype}. A view must be an array of real numbers.")
    if not array.shape or not array.shape[0]:
        raise InputError(f"{origin}: has no rows. Check that it was saved completely.")
    if 0 in array.shape:
        raise InputError(f"{origin}: has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required.")


@dataclass(frozen=True)
class MemoryReader:
    matrix: Block

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.matrix.shape[1]

    @property
    def sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    def read(self, start: int, stop: int) -> Block:
        return self.matrix[start:stop]

    def part(self, start: int, stop: int) -> Reader:
        return MemoryReader(self.read(start, stop))


@dataclass(frozen=True)
class StoredReader:
    """Rows `start:stop` of an array that fetches what is sliced from it."""

    array: Array = field(repr=False)
    start: int
    stop: int
    sparse: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.stop - self.start, math.prod(self.array.shape[1:])

    def read(self, start: int, stop: int) -> Block:
        return _as_matrix(self.array[self.start + start : self.start + stop])

    def part(self, start: int, stop: int) -> Reader:
        if type(getattr(self.array, "store", None)).__name__ == "MemoryStore":  # Zarr would pickle every chunk.
            return MemoryReader(self.read(start, stop))
        return replace(self, start=self.start + start, stop=self.start + stop)


def as_block(array: Array) -> Block:
    return _canonical(array) if sparse.issparse(array) else _as_matrix(array)


def _as_matrix(array: Array) -> np.ndarray:
    return np.asarray(array).reshape(array.shape[0], math.prod(array.shape[1:]))


def _canonical(matrix: Array) -> sparse.csr_array:
    """Return CSR with sorted, distinct columns in each row, leaving the user's matrix as it is."""
    matrix = sparse.csr_array(matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix)
    matrix.check_format()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
