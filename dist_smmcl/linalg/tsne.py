"""t-SNE (van der Maaten and Hinton, 2008) for a thousand points or so, with the exact gradient.

At that size scikit-learn's takes several times as long, and longer again to import.
"""

import numpy as np
from scipy import sparse

from dist_smmcl.linalg.compiling import compiled
from dist_smmcl.linalg.nearest import Nearest
from dist_smmcl.linalg.pca import principal_directions

NEIGHBOURS, DECAY = 20, 4.0
PHASES = (100, 12.0, 0.5), (250, 1.0, 0.8)
"""Steps, the exaggeration of the attraction, and the momentum."""


def tsne(points: np.ndarray) -> np.ndarray:
    """Return a place in the plane for each of two or more points."""
    size, every, rng = len(points), np.arange(len(points)), np.random.default_rng(0)
    found = Nearest(points, min(NEIGHBOURS, size - 1), every).offer(points, every)
    beyond_nearest = found.squared - found.squared[:, :1]
    weights = np.exp(-DECAY * beyond_nearest / np.maximum(beyond_nearest[:, -1:], 1e-30))
    weights /= 2 * size * weights.sum(1, keepdims=True)
    directed = sparse.csr_array(
        (weights.ravel(), found.ids.ravel(), np.arange(size + 1) * weights.shape[1]), (size, size)
    )
    affinities = sparse.coo_array(directed + directed.T, dtype=np.float32)

    centred = points - points.mean(0)
    start = centred @ principal_directions(centred, np.zeros_like(centred[0]), 2, rng)
    places = 1e-6 * rng.standard_normal((2, size), np.float32)
    places[: start.shape[1]] += 1e-4 * start.T / (start.std() or 1)
    origins, targets = (each.astype(np.int32) for each in affinities.coords)
    for steps, exaggeration, momentum in PHASES:
        moves, gains, attraction = np.zeros_like(places), np.ones_like(places), exaggeration * affinities.data
        for _ in range(steps):
            _gradient(places, origins, targets, attraction, gradient := np.zeros_like(places))
            gains = np.maximum(np.where(moves * gradient < 0, gains + 0.2, gains * 0.8), 0.01)
            moves = momentum * moves - size / exaggeration * gains * gradient
            places += moves
    return places.T


@compiled(fastmath=True, error_model="numpy")
def _gradient(
    places: np.ndarray, origins: np.ndarray, targets: np.ndarray, attraction: np.ndarray, out: np.ndarray
) -> None:
    x, y, one, total = places[0], places[1], np.float32(1), 0.0
    for i in range(len(x)):
        along_x = along_y = nearness = np.float32(0)
        for j in range(len(x)):
            dx, dy = x[i] - x[j], y[i] - y[j]
            kernel = one / (one + dx * dx + dy * dy)
            along_x += kernel * kernel * dx
            along_y += kernel * kernel * dy
            nearness += kernel
        out[0, i], out[1, i] = -along_x, -along_y
        total += float(nearness) - 1
    for i in range(len(x)):
        out[0, i] /= max(total, 1e-12)
        out[1, i] /= max(total, 1e-12)
    for edge in range(len(origins)):
        i, j = origins[edge], targets[edge]
        dx, dy = x[i] - x[j], y[i] - y[j]
        pull = attraction[edge] / (one + dx * dx + dy * dy)
        out[0, i] += pull * dx
        out[1, i] += pull * dy
