"""Neighbours by the cosine of unreduced sparse rows, through an inverted index."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from dist_smmcl.linalg.compiling import compiled


def joined_terms(views: Sequence[sparse.csr_array], weights: np.ndarray, products_per_row: int) -> sparse.csr_array:
    """Return the views side by side, by their `weights`, without the commonest columns.

    A column that f rows have costs f² products, and as many are left out as keep the search within its budget.
    """
    scaled = [view * np.float32(share**0.5) for view, share in zip(views, weights / weights.sum(), strict=True)]
    rows = sparse.hstack(scaled, "csr")
    rows.eliminate_zeros()
    used, columns, counts = np.unique(rows.indices, return_inverse=True, return_counts=True)
    ascending = np.sort(counts)
    too_common = ascending[np.cumsum(np.square(ascending, dtype=float)) > products_per_row * rows.shape[0]]
    compact = sparse.csr_array((rows.data, columns, rows.indptr), (rows.shape[0], len(used)))
    return compact[:, np.flatnonzero(counts < too_common.min(initial=rows.shape[0] + 1))]


def nearest_by_terms(
    queries: sparse.csr_array, first: int, inverted: sparse.csr_array, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's nearest rows and their squared distances, padded with -1 and infinity.

    `inverted` is the transpose of all rows, and the queries are those from `first` on.
    """
    ids = np.full((queries.shape[0], count), -1, np.int32)
    cosines = np.zeros(ids.shape, np.float32)
    sums = np.zeros(inverted.shape[1], np.float32)
    _search(_parts(queries), _parts(inverted), first, sums, ids, cosines)
    return ids, np.where(ids >= 0, np.maximum(2 - 2 * cosines, 0), np.inf)


def _parts(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.indptr, matrix.indices, matrix.data


@compiled()
def _search(
    queries: tuple, inverted: tuple, first: int, sums: np.ndarray, ids: np.ndarray, cosines: np.ndarray
) -> None:
    """Add up each query's products with the rows that share a term. Then visit those again, to rank and clear them."""
    starts, terms, values = queries
    term_starts, holders, held = inverted
    last = ids.shape[1] - 1
    for query in range(len(ids)):
        for entry in range(starts[query], starts[query + 1]):
            for at in range(np.uint32(term_starts[terms[entry]]), np.uint32(term_starts[terms[entry] + 1])):
                sums[np.uint32(holders[at])] += values[entry] * held[at]
        sums[first + query] = 0
        found, best = ids[query], cosines[query]
        for entry in range(starts[query], starts[query + 1]):
            for at in range(np.uint32(term_starts[terms[entry]]), np.uint32(term_starts[terms[entry] + 1])):
                row = np.uint32(holders[at])
                cosine, sums[row] = sums[row], 0
                if cosine > best[last]:
                    place = last
                    while place > 0 and best[place - 1] < cosine:
                        best[place], found[place] = best[place - 1], found[place - 1]
                        place -= 1
                    best[place], found[place] = cosine, row
