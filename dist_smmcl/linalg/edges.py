"""Edges between blocks of rows, and the row blocks of the symmetric matrix that they make."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from dist_smmcl.linalg.compiling import compiled, read_only
from dist_smmcl.linalg.grouping import Bounds, block_of

type Edges = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Source positions, target positions and weights of directed edges."""

MOVES = 64
"""Per entry, beyond which a row is left to SciPy's sort. A row of nearest neighbours is in order but for a few."""


def both_ways(edges: Edges, bounds: Sequence[int]) -> list[Edges]:
    """Return the entries of (A + Aᵀ)/2 in each block of rows. Loops and edges without weight are left out."""
    origins, targets = (read_only(each, np.int32) for each in edges[:2])
    weights, starts = read_only(edges[2]), np.zeros(len(bounds) + 1, np.int64)
    rows, columns, values = (np.empty(2 * len(weights), each.dtype) for each in (origins, targets, weights))
    _deal(origins, targets, weights, *Bounds.of(bounds), starts, rows, columns, values)
    return [(rows[start:stop], columns[start:stop], values[start:stop]) for start, stop in pairwise(starts[:-1])]


def summed_rows(pieces: Sequence[Sequence[np.ndarray]], rows: slice, width: int) -> sparse.csr_array:
    """Return the `rows` of the matrix whose entries are the sums of those in the `pieces`."""
    indptr = np.zeros(rows.stop - rows.start + 2, np.int32)
    for own, _, _ in pieces:
        _count(read_only(own), rows.start, indptr)
    np.cumsum(indptr, out=indptr)
    indices, data = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], pieces[0][2].dtype)
    for own, columns, values in pieces:
        _place(read_only(own), read_only(columns), read_only(values), rows.start, indptr, indices, data)
    indptr = indptr[:-1]
    _sort_and_sum(indptr, indices, data)
    matrix = sparse.csr_array(
        (data[: indptr[-1]].copy(), indices[: indptr[-1]].copy(), indptr), (len(indptr) - 1, width)
    )
    matrix.sum_duplicates()
    return matrix


def touched_blocks(indptr: np.ndarray, indices: np.ndarray, bounds: Sequence[int], touched: np.ndarray) -> None:
    """Set `touched[block, row]` where a row of a CSR matrix has an entry in that block of columns."""
    _touch(read_only(indptr), read_only(indices), *Bounds.of(bounds), touched)


@compiled()
def _touch(
    indptr: np.ndarray, indices: np.ndarray, bounds: np.ndarray, table: np.ndarray, shift: int, touched: np.ndarray
) -> None:
    for row in range(len(indptr) - 1):
        for entry in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
            touched[np.uint32(block_of(indices[entry], bounds, table, shift)), row] = True


@compiled()
def _deal(
    origins: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    table: np.ndarray,
    shift: int,
    starts: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    for edge in range(len(weights)):
        if weights[edge] > 0 and origins[edge] != targets[edge]:
            for row in (origins[edge], targets[edge]):
                starts[np.uint32(block_of(row, bounds, table, shift) + 2)] += 1
    for block in range(2, len(starts)):
        starts[block] += starts[block - 1]
    for edge in range(len(weights)):
        origin, target = origins[edge], targets[edge]
        if weights[edge] > 0 and origin != target:
            for row, column in ((origin, target), (target, origin)):
                slot = np.uint32(block_of(row, bounds, table, shift) + 1)
                at = np.uint64(starts[slot])
                rows[at], columns[at], values[at] = row, column, weights[edge] / 2
                starts[slot] += 1


@compiled()
def _count(rows: np.ndarray, first: int, indptr: np.ndarray) -> None:
    for row in rows:
        indptr[np.uint32(row - first + 2)] += 1


@compiled()
def _place(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    first: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> None:
    for entry in range(len(rows)):
        slot = np.uint32(rows[entry] - first + 1)
        at = np.uint32(indptr[slot])
        indices[at], data[at] = columns[entry], values[entry]
        indptr[slot] += 1


@compiled()
def _sort_and_sum(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray) -> None:
    """Sort each row by insertion, and add up its repeated columns, in place."""
    one, start, end = np.uint64(1), np.uint64(0), np.uint64(0)
    for row in range(1, len(indptr)):
        first, stop = end, np.uint64(indptr[row])
        moves = MOVES * np.int64(stop - start)
        for entry in range(start, stop):
            column, value, at = indices[entry], data[entry], end
            while at > first and indices[at - one] > column and moves > 0:
                indices[at], data[at] = indices[at - one], data[at - one]
                at -= one
                moves -= 1
            indices[at], data[at] = column, value
            end += one
        kept = first
        for entry in range(first, end):
            repeats = entry > first and indices[entry] == indices[kept - one]
            kept -= np.uint64(repeats)
            indices[kept], data[kept] = indices[entry], data[entry] + data[kept] if repeats else data[entry]
            kept += one
        start, end, indptr[row] = stop, kept, kept
