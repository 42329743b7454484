"""Nearest points. Products of 8-bit codes bound each distance from below, and only pairs that pass are measured.

With a and b taken from the points' centre, â and b̂ what their codes stand for, and e = a − â and f = b − b̂,

    ‖a − b‖² ≥ ‖a‖² + ‖b‖² − 2â·b̂ − 2‖e‖‖b‖ − 2‖f‖‖a‖ − 2‖e‖² − 2‖f‖².

Each point has a scale of its own. Heavy tails and near copies loosen the bound, which costs time but no neighbour.
Where ‖e‖‖b‖ gives way to what e·b is likely to reach, a near copy would be the exception, since it shares a's
rounding. So 2e·a and 2f·b are taken off as well, if they are positive.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import register_jitable

from dist_smmcl.linalg import simd
from dist_smmcl.linalg.code_products import GROUP, OFFSET, PANEL, SHORT_NORM, as_panels, code_products
from dist_smmcl.linalg.compiling import compiled
from dist_smmcl.linalg.simd import SIMD_WIDTH, aligned, below, load, splat, store, total

TILE_QUERIES, TILE_POINTS = 2 * GROUP, 4096
SCALE, NORM, LENGTH, DOUBT = range(4)
"""The terms of a coded point in the bound: a code's unit, what depends on a alone, ‖a‖, and 2‖e‖."""
ROUNDING = 1e-5
"""Of ‖a‖²: more than the floating-point error of the bound."""
LIKELY = 1.25
"""The `deviations` at which a point is missed only if it all but ties with the last in the list."""


class Nearest:
    """The `count` nearest points offered so far to each query, nearest first; -1 and infinity where there are fewer.

    A query is never its own neighbour (`own` holds its id as a point), and lists no id twice. Of the points within the
    squared distance `twin` of it, it keeps one, so that a crowd of duplicates stays linked to the rows around it.

    The result is exact, unless `deviations` is finite. Codes are then short, and the bound allows for only so many
    standard deviations of their rounding errors, rather than for the worst case. The distances are exact either way.
    """

    def __init__(
        self,
        queries: np.ndarray,
        count: int,
        own: np.ndarray | None = None,
        twin: float = -1.0,
        deviations: float = np.inf,
    ) -> None:
        self.queries, self.deviations = np.require(queries, requirements=["C", "W"]), float(deviations)
        shape = len(queries), 1 + _padded(count, SIMD_WIDTH)
        own = np.full(len(queries), -1, np.int32) if own is None else own.astype(np.int32)
        lists = _Lists(np.full(shape, -1, np.int32), np.full(shape, np.inf, queries.dtype), count, own, float(twin))
        lists.squared[:, 0] = -np.inf
        self._lists, self.ids, self.squared = lists, lists.ids[:, 1 : count + 1], lists.squared[:, 1 : count + 1]

    def offer(self, points: np.ndarray, ids: np.ndarray, to: np.ndarray | None = None) -> Nearest:
        """Compare `points` with the queries numbered `to` (all by default)."""
        to = np.arange(len(self.queries)) if to is None else to
        for part in self._tiles(len(points)):
            self._compare(to, points[part], ids[part], self._lists, to[:0])
        return self

    def meet(self, rows: np.ndarray, others: Nearest, their_rows: np.ndarray) -> None:
        """Offer the queries numbered `rows` and some queries of `others` to each other, comparing each pair once."""
        for part in self._tiles(len(their_rows)):
            theirs = their_rows[part]
            self._compare(rows, others.queries.take(theirs, axis=0), others._lists.own[theirs], others._lists, theirs)

    def merge(self, rows: np.ndarray, ids: np.ndarray, squared: np.ndarray) -> None:
        """Offer the point `ids[i]`, whose distance is known, to the query numbered `rows[i]`."""
        _merge(self._lists, rows.astype(np.intp), ids.astype(np.int32), squared.astype(self.squared.dtype))

    def _tiles(self, size: int) -> list[slice]:
        tiles = -(-size // TILE_POINTS) if self.ids.size else 0
        return [slice(size * tile // tiles, size * (tile + 1) // tiles) for tile in range(tiles)]

    def _compare(self, to: np.ndarray, points: np.ndarray, ids: np.ndarray, back: _Lists, rows: np.ndarray) -> None:
        points, ids = np.require(points, self.queries.dtype, ["C", "W"]), ids.astype(np.int32)
        _scan(self.queries, to.astype(np.intp), self._lists, points, ids, rows.astype(np.intp), back, self.deviations)


def nearest(queries: np.ndarray, points: np.ndarray, count: int = 1) -> np.ndarray:
    """Return the numbers of the `count` points nearest to each query, but for near ties, shape (queries, count)."""
    return Nearest(queries, count, deviations=LIKELY).offer(points, np.arange(len(points))).ids.copy()


class _Lists(NamedTuple):
    """A list starts in column 1, after a distance of −∞, and is padded to whole vectors."""

    ids: np.ndarray
    squared: np.ndarray
    length: int
    own: np.ndarray
    twin: float


class _Codes(NamedTuple):
    codes: np.ndarray
    halves: np.ndarray
    terms: np.ndarray
    residual: np.ndarray
    """Room for one row."""


@register_jitable
def _padded(size: int, multiple: int) -> int:
    return size + -size % multiple


@compiled()
def _room(rows: int | np.intp, centre: np.ndarray) -> _Codes:
    columns, real = _padded(len(centre), SIMD_WIDTH), centre.dtype
    codes, halves = np.zeros((rows, columns), np.int8), np.zeros((rows, 2), np.int16)
    return _Codes(codes, halves, aligned(4 * rows, real).reshape(4, rows), aligned(columns, real))


@compiled()
def _centre(points: np.ndarray) -> np.ndarray:
    """Return the mean of a few of the points."""
    centre, some = aligned(points.shape[1], points.dtype), range(0, len(points), len(points) // 32 + 1)
    for row in some:
        for d in range(len(centre)):
            centre[d] += points[row, d] / points.dtype.type(len(some))
    return centre


@compiled(error_model="numpy")
def _encode(
    points: np.ndarray,
    rows: np.ndarray,
    centre: np.ndarray,
    most: np.intp,
    offset: np.intp,
    deviations: float,
    out: _Codes,
) -> None:
    """Code some `rows` by whole numbers of a size up to `most`, which are stored with `offset` added."""
    codes, halves, terms, residual = out
    real, width, columns = points.dtype.type, points.shape[1], len(residual)
    zero, whole = splat(real(0)), width - width % SIMD_WIDTH
    # Rounding adds at most ½ to a code, and at most doubles it.
    longest = real(max(SHORT_NORM - np.sqrt(columns / 2) / 2, SHORT_NORM / 2) if deviations < np.inf else np.inf)
    for i in range(len(rows)):
        for d in range(0, whole, SIMD_WIDTH):
            store(residual, d, load(points, rows[i] * width + d) - load(centre, d))
        for d in range(whole, width):
            residual[d] = points[rows[i], d] - centre[d]
        peak, squares, errors, along, sums = zero, zero, zero, zero, zero
        for d in range(0, columns, SIMD_WIDTH):
            value = load(residual, d)
            peak, squares = simd.maximum(peak, value * value), squares + value * value
        one, other = simd.half_totals(squares)
        scale = max(np.sqrt(simd.largest(peak)) / real(most), np.sqrt(max(one, other)) / longest, real(1e-18))
        unit, inverse = splat(scale), splat(real(1) / scale)
        for d in range(0, columns, SIMD_WIDTH):
            code = simd.rounded(load(residual, d) * inverse)
            error = load(residual, d) - code * unit
            errors, along, sums = errors + error * error, along + error * load(residual, d), sums + code
            simd.store_bytes(codes, i * columns + d, code + splat(real(offset)))
        halves[i, 0], halves[i, 1] = simd.half_totals(sums)
        terms[SCALE, i], terms[LENGTH, i] = scale, np.sqrt(one + other)
        terms[NORM, i] = real(1 - ROUNDING) * (one + other) - real(2) * (total(errors) + max(total(along), real(0)))
        terms[DOUBT, i] = 2 * min(np.sqrt(total(errors)), deviations * scale / 12**0.5)


@compiled(error_model="numpy")
def _scan(
    queries: np.ndarray,
    to: np.ndarray,
    lists: _Lists,
    points: np.ndarray,
    point_ids: np.ndarray,
    back_rows: np.ndarray,
    back: _Lists,
    deviations: float,
) -> None:
    """Offer the points to the queries numbered `to`, and those to the points' lists if they have `back_rows`."""
    ids, squared, count, own, twin = lists
    back_ids, back_squared, back_count, _, back_twin = back
    real, width, padded, centre = points.dtype.type, points.shape[1], _padded(len(points), PANEL), _centre(points)
    theirs, ours = _room(padded, centre), _room(np.intp(TILE_QUERIES), centre)
    _encode(points, np.arange(len(points)), centre, np.intp(OFFSET - 1), np.intp(OFFSET), deviations, theirs)
    panels, terms = as_panels(theirs.codes), theirs.terms
    for j in range(len(points), padded):
        terms[NORM, j] = np.inf
    words, halves, own_terms = ours.codes.view(np.int32), ours.halves, ours.terms
    products, bounds = aligned(GROUP * PANEL, np.int32), aligned(TILE_QUERIES * padded, real).reshape(-1, padded)
    hits, distances, offsets = np.empty(padded, np.uint32), np.empty(padded, real), np.zeros(TILE_QUERIES, real)
    limits = np.full(padded, -np.inf, real)
    for j in range(len(back_rows)):
        limits[j] = back_squared[back_rows[j], back_count]
    for start in range(0, len(to), TILE_QUERIES):
        rows = to[start : start + TILE_QUERIES]
        _encode(queries, rows, centre, np.intp(127), np.intp(0), deviations, ours)
        if deviations == np.inf:
            for i in range(len(rows)):
                offsets[i] = OFFSET * ours.codes[i].sum()
        for panel in range(len(panels)):
            used = min(PANEL, len(points) - panel * PANEL)
            for first in range(0, len(rows), GROUP):
                if deviations < np.inf:
                    code_products(words, first, panels, panel, used, products, halves)
                else:
                    code_products(words, first, panels, panel, used, products, None)
                for i in range(first, first + GROUP):
                    scale, norm = splat(real(2) * own_terms[SCALE, i]), splat(own_terms[NORM, i])
                    length, doubt, offset = splat(own_terms[LENGTH, i]), splat(own_terms[DOUBT, i]), splat(offsets[i])
                    for lane in range(0, PANEL, SIMD_WIDTH):
                        j = panel * PANEL + lane
                        product = simd.as_real(load(products, (i - first) * PANEL + lane), scale) - offset
                        bound = norm + load(terms, NORM * padded + j)
                        bound = bound - doubt * load(terms, LENGTH * padded + j)
                        bound = bound - length * load(terms, DOUBT * padded + j)
                        store(bounds, i * padded + j, bound - scale * load(terms, SCALE * padded + j) * product)
        for i in range(len(rows)):
            row, coming = rows[i], to[min(start + TILE_QUERIES + i, len(to) - 1)]
            for d in range(0, width, SIMD_WIDTH):
                simd.prefetch(queries, coming * width + d)
            for d in range(0, count + SIMD_WIDTH, SIMD_WIDTH):
                simd.prefetch(squared, coming * ids.shape[1] + d)
                simd.prefetch(ids, coming * ids.shape[1] + d)
            floor, ceiling = real(-np.inf), squared[row, count]
            found = _between(bounds, i, floor, ceiling, limits, hits) if ceiling < np.inf else padded
            if found > count + 8:  # the best bounds first, which usually leaves few of the others
                ceiling = min(ceiling, _likely_limit(bounds, i, count, distances))
                found = _between(bounds, i, floor, ceiling, limits, hits)
            while True:
                for hit in range(found):
                    distances[hit] = _distance(queries, row, points, hits[hit])
                for hit in range(found):
                    point, distance = hits[hit], distances[hit]
                    if point_ids[point] != own[row]:
                        _insert(ids, squared, count, twin, row, point_ids[point], distance)
                        if distance < limits[point]:
                            _insert(back_ids, back_squared, back_count, back_twin, back_rows[point], own[row], distance)
                            limits[point] = back_squared[back_rows[point], back_count]
                if ceiling >= squared[row, count]:
                    break
                floor, ceiling = ceiling, squared[row, count]
                found = _between(bounds, i, floor, ceiling, limits, hits)


@compiled(forceinline=True)
def _between(bounds: np.ndarray, i: int, floor: float, ceiling: float, limits: np.ndarray, hits: np.ndarray) -> int:
    """List in `hits` where `bounds[i]` reaches the floor but not both `ceiling` and `limits`. Return how many."""
    found, padded, low, high = 0, bounds.shape[1], splat(floor), splat(ceiling)
    for start in range(0, padded, PANEL):
        mask = 0
        for lane in range(0, PANEL, SIMD_WIDTH):
            limit = simd.maximum(high, load(limits, start + lane))
            mask |= below(load(bounds, i * padded + start + lane), limit) << lane
        if floor > -np.inf:
            for lane in range(0, PANEL, SIMD_WIDTH):
                mask &= ~(below(load(bounds, i * padded + start + lane), low) << lane)
        while mask:
            hits[np.uint64(found)] = start + trailing_zeros(mask)  # type: ignore[call-arg]
            found += 1
            mask &= mask - 1
    return found


@compiled(forceinline=True)
def _likely_limit(bounds: np.ndarray, i: int, count: int, least: np.ndarray) -> float:
    """Return a value with a few more than `count` of `bounds[i]` below it, from the minima of PANEL sets of them.

    One of those can be the query itself. If the rest did not fill its list, every point would have to be measured.
    """
    padded = bounds.shape[1]
    for lane in range(0, PANEL, SIMD_WIDTH):
        values = load(bounds, i * padded + lane)
        for start in range(PANEL, padded, PANEL):
            values = simd.minimum(values, load(bounds, i * padded + start + lane))
        store(least, lane, values)
    real = bounds.dtype.type
    limits = splat(real(-np.inf))
    for lane in range(0, PANEL, SIMD_WIDTH):
        values, ranks = load(least, lane), splat(real(0))
        for other in range(PANEL):
            ranks = ranks + simd.where_below(splat(least[other]), values, splat(real(1)), splat(real(0)))
        limits = simd.maximum(limits, simd.where_below(ranks, splat(real(count + 2)), values, limits))
    return simd.largest(limits)


@compiled(forceinline=True)
def _distance(queries: np.ndarray, row: int, points: np.ndarray, point: int) -> float:
    width, sums = points.shape[1], splat(points.dtype.type(0))
    whole = width - width % SIMD_WIDTH
    for d in range(0, whole, SIMD_WIDTH):
        gap = load(queries, row * width + d) - load(points, point * width + d)
        sums = sums + gap * gap
    distance = total(sums)
    for d in range(whole, width):
        rest = queries[row, d] - points[point, d]
        distance += rest * rest
    return distance


@compiled(forceinline=True)
def _insert(
    ids: np.ndarray, squared: np.ndarray, count: int, twin: float, row: int, point: int, distance: float
) -> None:
    """Shift the further part of a list without a branch, since where it starts cannot be predicted."""
    if distance < squared[row, count] and max(distance, squared[row, 1]) > twin:
        new, first, last = splat(distance), row * ids.shape[1] + 1, (row + 1) * ids.shape[1] - SIMD_WIDTH
        for at in range(first, last + 1, SIMD_WIDTH):
            if simd.any_equal(load(ids, at), splat(point)):
                return
        for at in range(last, first - 1, -SIMD_WIDTH):
            before, here = load(squared, at - 1), load(squared, at)
            unmoved = simd.where_below(new, here, splat(point), load(ids, at))
            store(ids, at, simd.where_below(new, before, load(ids, at - 1), unmoved))
            store(squared, at, simd.minimum(here, simd.maximum(before, new)))


@compiled()
def _merge(lists: _Lists, rows: np.ndarray, points: np.ndarray, distances: np.ndarray) -> None:
    ids, squared, count, _, twin = lists
    for i in range(len(rows)):
        _insert(ids, squared, count, twin, rows[i], points[i], distances[i])
