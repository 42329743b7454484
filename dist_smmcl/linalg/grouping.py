"""Grouping by small integer keys, in linear time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from scipy import sparse

from dist_smmcl.linalg.compiling import compiled, read_only

RUNS = 128
"""Of keys in a table, for each bound: so many that few runs have a bound inside them."""


def group_by(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the stable order of `keys` in [0, count), and the count + 1 places where their groups start and end."""
    order, starts = np.empty(len(keys), np.int64), np.zeros(count + 2, np.int64)
    _counting_sort(read_only(keys, np.int32), order, starts)
    return order, starts[:-1]


class Bounds(NamedTuple):
    """Ascending bounds from 0, with a table that tells how many of them the start of each run of keys reaches."""

    values: np.ndarray
    table: np.ndarray
    shift: int

    @classmethod
    def of(cls, bounds: Sequence[int]) -> Bounds:
        values = np.array([*bounds, np.iinfo(np.int32).max], np.int32)
        shift = int(bounds[-1] // (RUNS * len(bounds))).bit_length()
        starts = np.arange((bounds[-1] >> shift) + 1) << shift
        return cls(values, np.searchsorted(values, starts, "right").astype(np.int32), shift)


@register_jitable
def block_of(key: int, values: np.ndarray, table: np.ndarray, shift: int) -> int:
    """Return the last of the `Bounds` that a key reaches. The key is neither negative nor beyond them all."""
    reached = table[np.uint32(key) >> shift]
    while key >= values[np.uint32(reached)]:
        reached += 1
    return reached - 1


def group_by_block(keys: np.ndarray, bounds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return what `group_by` does, for the intervals between `bounds`. Keys outside those are left out."""
    order, starts = np.empty(len(keys), np.int32), np.zeros(len(bounds) + 1, np.int64)
    _sort_by_block(read_only(keys, np.int32), *Bounds.of(bounds), order, starts)
    return order[: starts[-1]], starts[:-1]


def group_sums(values: np.ndarray, groups: np.ndarray, count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the (weighted) sum of the rows of `values` in each of `count` groups."""
    weights = np.ones(len(groups), values.dtype) if weights is None else weights
    return sparse.csc_array((weights, groups, np.arange(len(groups) + 1)), (count, len(groups))) @ values


@compiled()
def _counting_sort(keys: np.ndarray, order: np.ndarray, starts: np.ndarray) -> None:
    for i in range(len(keys)):
        starts[keys[i] + 2] += 1
    for group in range(2, len(starts)):
        starts[group] += starts[group - 1]
    for i in range(len(keys)):
        order[starts[keys[i] + 1]] = i
        starts[keys[i] + 1] += 1


@compiled()
def _sort_by_block(
    keys: np.ndarray, values: np.ndarray, table: np.ndarray, shift: int, order: np.ndarray, starts: np.ndarray
) -> None:
    end = values[-2]
    for key in keys:
        if 0 <= key < end:
            starts[block_of(key, values, table, shift) + 2] += 1
    for group in range(2, len(starts)):
        starts[group] += starts[group - 1]
    for i, key in enumerate(keys):
        if 0 <= key < end:
            slot = np.uint32(block_of(key, values, table, shift) + 1)
            order[np.uint32(starts[slot])] = i
            starts[slot] += 1
