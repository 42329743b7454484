"""Lloyd's k-means, good enough to cut a space into cells."""

import numpy as np

from dist_smmcl.linalg.grouping import group_sums
from dist_smmcl.linalg.nearest import nearest


def kmeans(points: np.ndarray, count: int, iterations: int = 5) -> np.ndarray:
    """Return up to `count` centroids, started from the first points; those that lose all their points are dropped."""
    centroids = points[:count]
    for _ in range(iterations):
        cells = nearest(points, centroids)[:, 0]
        sizes = np.bincount(cells, minlength=len(centroids)).astype(points.dtype)
        centroids = group_sums(points, cells, len(centroids))[sizes > 0] / sizes[sizes > 0, None]
    return centroids
