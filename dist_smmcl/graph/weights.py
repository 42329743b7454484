"""Edge weights on fixed nearest neighbours."""

import numpy as np

from dist_smmcl.config.recipe import GraphRecipe
from dist_smmcl.importing import IMPORTING
from dist_smmcl.linalg.compiling import compiled, read_only
from dist_smmcl.linalg.simd import SIMD_WIDTH, load, splat, store, where_below


def gaussian_edges(ids: np.ndarray, squared: np.ndarray, count: int, decay: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` nearest of each row's neighbours, and the weights w_ij = exp(−decay·d_ij²/σ_i²).

    σ_i is the distance to the furthest of those. An infinite distance has no weight.
    """
    shape = len(ids), min(count, ids.shape[1])
    nearest, exponents = np.empty(shape, np.int32), np.empty(shape, squared.dtype)
    _nearest(read_only(ids, np.int32), read_only(squared), decay, np.finfo(squared.dtype).tiny, nearest, exponents)
    return nearest, np.exp(exponents, out=exponents)


def adaptive_weights(scaled: np.ndarray, squared: np.ndarray, floor: float) -> np.ndarray:
    """Return w_ij = exp(−Σ_d a_d²(x_id − x_jd)²/2σ_i²) + floor, given that sum and the plain squared distances."""
    exists = np.isfinite(squared)
    sigmas = np.sqrt(np.where(exists, squared, 0)).sum(1, keepdims=True) / np.maximum(exists.sum(1, keepdims=True), 1)
    return np.where(exists, np.exp(-scaled / np.maximum(2 * sigmas**2, 1e-30)) + floor, 0).astype(squared.dtype)


def fit_bandwidths(points: np.ndarray, neighbours: np.ndarray, recipe: GraphRecipe) -> np.ndarray:
    """Return a_d for each column: adaptive edge weighting (Karasuyama and Mamitsuka, 2013), with a local σ.

    `points` is (m, d) and `neighbours` (m, k, d). σ_i is row i's mean neighbour distance. From a = 1, L-BFGS
    minimises the error Σ_i ‖x_i − Σ_j w_ij x_j/D_i‖²/σ_i² of rebuilding each point from its neighbours.
    """
    with IMPORTING:
        from scipy.optimize import minimize

    floor = recipe.adaptive_floor
    offsets = neighbours.astype(float) - points[:, None]
    offsets /= np.maximum(np.linalg.norm(offsets, axis=2).mean(1), 1e-30)[:, None, None]
    halves = (offsets * offsets / 2).reshape(-1, points.shape[1])

    def error_and_gradient(a: np.ndarray) -> tuple[float, np.ndarray]:
        kernel = np.exp(-halves @ (a * a)).reshape(offsets.shape[:2])
        degrees = (kernel + floor).sum(1, keepdims=True)
        errors = (((kernel + floor) / degrees)[:, None] @ offsets)[:, 0]
        lengths = (errors * errors).sum(1, keepdims=True)
        by_weight = 2 * ((offsets @ errors[:, :, None])[:, :, 0] - lengths) / degrees
        return float(lengths.sum()), -2 * a * ((by_weight * kernel).ravel() @ halves)

    start = np.ones(points.shape[1])
    fitted = minimize(
        error_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": recipe.adaptive_iterations}
    )
    return np.abs(fitted.x).astype(points.dtype)


@compiled(error_model="numpy")
def _nearest(
    ids: np.ndarray, squared: np.ndarray, decay: float, tiny: float, nearest: np.ndarray, exponents: np.ndarray
) -> None:
    """A neighbour's rank is the number of nearer ones, which is counted without a branch. Ties go by column."""
    real, width, count = squared.dtype.type, ids.shape[1], nearest.shape[1]
    padded, zero, one = width + -width % SIMD_WIDTH, splat(real(0)), splat(real(1))
    own, ranks = np.zeros(padded, real), np.empty(padded, real)
    order, ties = np.zeros(width, np.uint32), np.zeros(width, np.uint32)
    for row in range(len(ids)):
        for column in range(width):
            own[column], ties[column] = squared[row, column], 0
        for first in range(0, padded, SIMD_WIDTH):
            values, nearer = load(own, first), zero
            for column in range(width):
                nearer = nearer + where_below(splat(squared[row, column]), values, one, zero)
            store(ranks, first, nearer)
        for column in range(width):
            rank = np.uint32(ranks[column])
            order[rank + ties[rank]] = column
            ties[rank] += 1
        local = tiny
        for place in range(count):
            distance = own[order[place]]
            local = max(local, distance) if distance < np.inf else local
        for place in range(count):
            nearest[row, place], exponents[row, place] = (
                ids[row, order[place]],
                -real(decay) * own[order[place]] / local,
            )
