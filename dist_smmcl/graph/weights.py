"""Edge weights on fixed nearest neighbours."""

import numpy as np

from dist_smmcl.config.recipe import GraphRecipe
from dist_smmcl.importing import IMPORTING


def gaussian_weights(squared: np.ndarray, decay: float) -> np.ndarray:
    """Return w_ij = exp(−decay·d_ij²/σ_i²), σ_i the distance to row i's furthest neighbour; 0 for an infinite d."""
    local = np.where(np.isfinite(squared), squared, 0).max(1, keepdims=True, initial=0)
    return np.exp(-decay * squared / np.maximum(local, np.finfo(squared.dtype).tiny))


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
