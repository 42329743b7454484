"""Exact nearest points by matrix products, one cache-sized tile at a time."""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from dist_smmcl.linalg.simd import SIMD_WIDTH, below, load, splat

TILE_QUERIES, TILE_POINTS = 512, 512


class Nearest:
    """The `count` nearest points offered so far to each query, nearest first; -1 and infinity where there are fewer.

    A query is never its own neighbour (`own` holds its id as a point). Of the points within the squared distance
    `twin` of it, it keeps one, so that a crowd of duplicates stays linked to the rows around it.
    """

    def __init__(self, queries: np.ndarray, count: int, own: np.ndarray | None = None, twin: float = -1.0) -> None:
        self.queries, self.twin = np.ascontiguousarray(queries), twin
        self.own = np.full(len(queries), -1, np.int32) if own is None else own.astype(np.int32)
        self.ids = np.full((len(queries), count), -1, np.int32)
        self.squared = np.full((len(queries), count), np.inf, queries.dtype)

    def offer(self, points: np.ndarray, ids: np.ndarray, to: np.ndarray | None = None) -> Nearest:
        """Compare `points` with the queries numbered `to` (all by default)."""
        to = np.arange(len(self.queries)) if to is None else to
        for start in range(0, len(points), TILE_POINTS):
            self._offer_tile(points[start : start + TILE_POINTS], ids[start : start + TILE_POINTS], to)
        return self

    def _offer_tile(self, points: np.ndarray, ids: np.ndarray, to: np.ndarray) -> None:
        # Measured from the tile's own centre, ‖a‖² + ‖b‖² − 2a·b keeps its digits in float32.
        centre, padded = points.mean(0), -(-len(points) // SIMD_WIDTH) * SIMD_WIDTH
        tile, tile_norms = np.zeros((padded, points.shape[1]), points.dtype), np.full(padded, np.inf, points.dtype)
        _gather(np.ascontiguousarray(points), np.arange(len(points)), centre, tile, tile_norms)
        queries, norms = np.empty((TILE_QUERIES, points.shape[1]), points.dtype), np.empty(TILE_QUERIES, points.dtype)
        products = np.empty((TILE_QUERIES, padded), points.dtype)
        ids = ids.astype(np.int32)
        for start in range(0, len(to), TILE_QUERIES):
            rows = to[start : start + TILE_QUERIES]
            _gather(self.queries, rows, centre, queries, norms)
            np.matmul(queries[: len(rows)], tile.T, out=products[: len(rows)])
            _select(products, queries, norms, tile, tile_norms, ids, rows, self.own, self.twin, self.ids, self.squared)


def nearest(queries: np.ndarray, points: np.ndarray, count: int = 1) -> np.ndarray:
    """Return the numbers of the `count` points nearest to each query, shape (queries, count)."""
    return Nearest(queries, count).offer(points, np.arange(len(points))).ids


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _gather(points: np.ndarray, rows: np.ndarray, centre: np.ndarray, out: np.ndarray, norms: np.ndarray) -> None:
    for i in range(len(rows)):
        row, total = points[rows[i]], points.dtype.type(0)
        for d in range(len(centre)):
            out[i, d] = row[d] - centre[d]
        # A loop of its own: one that also stores is vectorised, and so rounded, depending on the arrays' addresses.
        for d in range(len(centre)):
            total += out[i, d] * out[i, d]
        norms[i] = total


@njit(nogil=True, cache=True)
def _select(
    products: np.ndarray,
    queries: np.ndarray,
    norms: np.ndarray,
    tile: np.ndarray,
    tile_norms: np.ndarray,
    tile_ids: np.ndarray,
    rows: np.ndarray,
    own: np.ndarray,
    twin: float,
    ids: np.ndarray,
    squared: np.ndarray,
) -> None:
    real, width, last = products.dtype.type, products.shape[1], ids.shape[1] - 1
    for i in range(len(rows)):
        row = rows[i]
        limit = splat(squared[row, last] - norms[i])
        for start in range(0, width, SIMD_WIDTH):
            hits = below(load(tile_norms, start) - splat(real(2)) * load(products, i * width + start), limit)
            while hits:
                j = start + trailing_zeros(hits)  # type: ignore[call-arg]
                hits &= hits - 1
                distance = norms[i] + tile_norms[j] - real(2) * products[i, j]
                if distance < real(1e-3) * norms[i]:  # too close for the expanded form
                    distance = real(0)
                    for d in range(queries.shape[1]):
                        distance += (queries[i, d] - tile[j, d]) * (queries[i, d] - tile[j, d])
                if distance >= squared[row, last] or tile_ids[j] == own[row] or max(distance, squared[row, 0]) <= twin:
                    continue
                place = last
                while place > 0 and squared[row, place - 1] > distance:
                    squared[row, place], ids[row, place] = squared[row, place - 1], ids[row, place - 1]
                    place -= 1
                squared[row, place], ids[row, place] = distance, tile_ids[j]
                limit = splat(squared[row, last] - norms[i])
