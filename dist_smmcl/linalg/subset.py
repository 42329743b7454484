"""Subsets of many positions, at a bit each, in which a member's number is found in constant time."""

from collections.abc import Iterable

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from dist_smmcl.linalg.compiling import compiled, read_only
from dist_smmcl.linalg.simd import set_bits


class Subset:
    """The positions up to `size` that any of the arrays has. Negative entries stand for none."""

    def __init__(self, size: int, arrays: Iterable[np.ndarray]) -> None:
        self.words = np.zeros((size // 64 + 1, 2), np.uint64)
        """For each 64 positions: which of them are members, and how many members come before them."""
        for array in arrays:
            _mark(read_only(array.ravel(), np.int32), self.words)
        counts = np.bitwise_count(self.words[:, 0])
        self.words[1:, 1], self.size = np.cumsum(counts[:-1]), int(counts.sum())

    def members(self) -> np.ndarray:
        """Return the positions, ascending."""
        members = np.empty(self.size, np.int32)
        _list(self.words, members)
        return members

    def numbers(self, positions: np.ndarray) -> np.ndarray:
        """Return each position's place among the members, or -1."""
        numbers = np.empty(len(positions), np.int32)
        _number(read_only(positions, np.int32), self.words, numbers)
        return numbers


@compiled()
def _mark(positions: np.ndarray, words: np.ndarray) -> None:
    for position in positions:
        if position >= 0:
            words[np.uint32(position) >> 6, 0] |= np.uint64(1) << np.uint64(position & 63)


@compiled()
def _list(words: np.ndarray, members: np.ndarray) -> None:
    for at in range(len(words)):
        bits, number = words[at, 0], words[at, 1]
        while bits:
            members[number] = 64 * at + np.int64(trailing_zeros(bits))  # type: ignore[call-arg]
            bits &= bits - np.uint64(1)
            number += np.uint64(1)


@compiled()
def _number(positions: np.ndarray, words: np.ndarray, numbers: np.ndarray) -> None:
    for i, position in enumerate(positions):
        at, own = np.uint32(position) >> 6, np.uint64(1) << np.uint64(position & 63)
        number = np.int64(words[at, 1]) + set_bits(words[at, 0] & (own - np.uint64(1)))
        numbers[i] = number if words[at, 0] & own else -1
