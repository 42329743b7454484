"""Vectors with a value for each position. They are kept by row blocks, so that no process need hold one whole."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from dist_smmcl.store.arrays import Held, Ref


class Derived(Ref):
    """A function of other arrays, which is computed wherever it is read."""

    def __init__(self, function: Callable[..., np.ndarray], *sources: Ref) -> None:
        self.function, self.sources = function, sources

    def get(self) -> np.ndarray:
        return self.function(*(source.get() for source in self.sources))


class Vector(Struct, frozen=True):
    blocks: list[Ref]

    @classmethod
    def cut(cls, values: np.ndarray, bounds: Sequence[int]) -> Vector:
        """Return an array of this process as a vector. A task should be given only its own block of that."""
        return cls([Held(values[start:stop]) for start, stop in pairwise(bounds)])

    @classmethod
    def scattered(cls, positions: np.ndarray, values: np.ndarray, fill: Any, bounds: Sequence[int]) -> Vector:
        """Return the vector that has `values` at some ascending `positions`, and `fill` at all others."""
        cuts = pairwise(np.searchsorted(positions, bounds))
        return cls(
            [
                _Scattered(stop - start, positions[first:last] - start, values[first:last], fill)
                for (start, stop), (first, last) in zip(pairwise(bounds), cuts, strict=True)
            ]
        )

    @classmethod
    def counting(cls, bounds: Sequence[int]) -> Vector:
        """Return the vector of the positions themselves."""
        return cls([_Counting(start, stop) for start, stop in pairwise(bounds)])

    def block(self, number: int) -> np.ndarray:
        return self.blocks[number].get()

    def get(self) -> np.ndarray:
        """Return all the values."""
        return np.concatenate([block.get() for block in self.blocks])

    def map(self, function: Callable[..., np.ndarray], *others: Vector) -> Vector:
        """Return the function of each block of this vector and of the `others`. Nothing is computed yet."""
        sources = zip(self.blocks, *(other.blocks for other in others), strict=True)
        return Vector([Derived(function, *each) for each in sources])


class _Scattered(Ref):
    def __init__(self, size: int, rows: np.ndarray, values: np.ndarray, fill: Any) -> None:
        self.size, self.rows, self.values, self.fill = size, rows, values, fill

    def get(self) -> np.ndarray:
        dense = np.full(self.size, self.fill, self.values.dtype)
        dense[self.rows] = self.values
        return dense


class _Counting(Ref):
    def __init__(self, start: int, stop: int) -> None:
        self.start, self.stop = start, stop

    def get(self) -> np.ndarray:
        return np.arange(self.start, self.stop, dtype=np.int32)
