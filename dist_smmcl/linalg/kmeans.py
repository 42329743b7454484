"""Lloyd's k-means, good enough to cut a space into cells, and the way to a point's nearest cells.

Among many centroids, a point is compared only with a shortlist: those around a place that it is known to be near.
"""

import numpy as np

from dist_smmcl.linalg.grouping import group_by, group_sums
from dist_smmcl.linalg.nearest import nearest

MANY = 768
SHORTLIST, LISTED_PER_CELL = 384, 24
"""The least centroids on a shortlist, and those for each cell that is wanted. Longer lists find hardly more."""
CELLS_PER_HUB = 16


def kmeans(points: np.ndarray, count: int, iterations: int = 5) -> np.ndarray:
    """Return up to `count` centroids, started from the first points; those that lose all their points are dropped."""
    centroids = points[:count]
    for _ in range(iterations):
        cells = assign_cells(points, centroids)
        sizes = np.bincount(cells, minlength=len(centroids)).astype(points.dtype)
        centroids = group_sums(points, cells, len(centroids))[sizes > 0] / sizes[sizes > 0, None]
    return centroids


def assign_cells(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Return each point's cell. Many centroids are reached through a few hubs."""
    if len(centroids) <= MANY:
        return nearest(points, centroids)[:, 0]
    shuffled = centroids[np.random.default_rng(0).permutation(len(centroids))]
    hubs = kmeans(shuffled, len(centroids) // CELLS_PER_HUB, iterations=3)
    return nearest_cells(points, assign_cells(points, hubs), hubs, centroids, 1, assign_cells(centroids, hubs))[:, 0]


def nearest_cells(
    points: np.ndarray,
    own: np.ndarray,
    places: np.ndarray,
    centroids: np.ndarray,
    count: int,
    homes: np.ndarray | None = None,
) -> np.ndarray:
    """Return the `count` nearest cells of each point, which lies near `places[own]`.

    Each centroid is on the shortlist of the place that `homes` gives it. In many columns, an outer one is near none.
    """
    listed = max(SHORTLIST, LISTED_PER_CELL * count)
    if len(centroids) <= max(MANY, listed):
        return nearest(points, centroids, count)
    cells, (order, starts) = np.empty((len(points), count), np.int32), group_by(own, len(places))
    used = np.flatnonzero(np.diff(starts))
    for some in np.array_split(used, len(used) // 128 + 1):
        farness = _farness(places[some], centroids)
        if homes is not None:
            farness[homes == some[:, None]] = -np.inf
        shortlists = np.argpartition(farness, listed)[:, :listed]
        for place, shortlist in zip(some, np.sort(shortlists), strict=True):
            rows = order[starts[place] : starts[place + 1]]
            cells[rows] = shortlist[nearest(points.take(rows, axis=0), centroids[shortlist], count)]
    return cells


def cells_before(
    points: np.ndarray, own: np.ndarray, centroids: np.ndarray, rows: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """Return at most how many others `nearest_cells` must find for `points[rows[i]]` before it finds `cells[i]`.

    The points are in their `own` cells, which count as found.
    """

    def ranks(places: np.ndarray) -> np.ndarray:
        farness = _farness(places, centroids)
        return (farness[rows] < farness[rows, cells][:, None]).sum(1)

    before = ranks(points)
    if len(centroids) > MANY:
        listed_after = ranks(centroids[own])
        before = np.maximum(before, (listed_after >= SHORTLIST) * (listed_after // LISTED_PER_CELL))
    return before * (own[rows] != cells)


def _farness(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Return squared distances, less a term for each point."""
    return np.einsum("ij,ij->i", centroids, centroids) - 2 * points @ centroids.T
