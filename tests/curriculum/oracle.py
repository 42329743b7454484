"""SMMCL as the paper writes it, with dense matrices. It shares no code with the product.

Points that the paper leaves open are decided as in docs/method.md.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, inv, solve_triangular
from scipy.optimize import minimize
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist


def adjacency(points, k, edge_weights):
    squared = cdist(points, points, "sqeuclidean")
    np.fill_diagonal(squared, np.inf)
    neighbours = np.argsort(squared, axis=1, kind="stable")[:, :k]
    squared = np.take_along_axis(squared, neighbours, 1)
    if edge_weights == "gaussian":
        weights = np.exp(-4 * squared / squared[:, -1:])
    else:
        weights = adaptive_weights((points[neighbours] - points[:, None]) / np.sqrt(squared).mean(1)[:, None, None])
    directed = np.zeros((len(points), len(points)))
    np.put_along_axis(directed, neighbours, weights, 1)
    return (directed + directed.T) / 2


def adaptive_weights(offsets):
    def kernel(a):
        return np.exp(-np.einsum("ijd,d->ij", offsets**2, a**2) / 2)

    def error_and_gradient(a):
        weights = kernel(a) + 1e-3
        degrees = weights.sum(1)
        errors = np.einsum("ij,ijd->id", weights, offsets) / degrees[:, None]
        by_weight = 2 * np.einsum("id,ijd->ij", errors, offsets - errors[:, None]) / degrees[:, None]
        return (errors**2).sum(), -a * np.einsum("ij,ijd->d", by_weight * kernel(a), offsets**2)

    start = np.ones(offsets.shape[2])
    return kernel(minimize(error_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 20}).x) + 1e-3


class Teacher:
    def __init__(self, weights):
        self.weights, self.laplacian = weights, np.diag(weights.sum(1)) - weights
        self.covariance = inv(self.laplacian + np.eye(len(weights)) / 100, assume_a="pos")
        component = connected_components(weights > 0)[1]
        self.together = component[:, None] == component
        null = self.together / self.together.sum(1)
        pseudo = inv(self.laplacian + null, assume_a="pos") - null
        self.commute = (pseudo.diagonal()[:, None] + pseudo.diagonal() - 2 * pseudo) * self.together  # Eq. 4

    def reliability(self, labels):
        """Eq. 1, which is zero on learned rows."""
        learned, entropy = labels >= 0, np.zeros(len(labels))
        factor = cholesky(self.covariance[np.ix_(learned, learned)], lower=True)
        explained = solve_triangular(factor, self.covariance[np.ix_(learned, ~learned)], lower=True)
        entropy[~learned] = self.covariance.diagonal()[~learned] - (explained**2).sum(0)
        return entropy

    def margin(self, labels):
        """Eqs. 2 and 3."""
        members = (labels[:, None] == np.arange(labels.max() + 1)).astype(float)
        counts = self.together @ members
        with np.errstate(invalid="ignore"):
            times = np.sort(np.where(counts > 0, self.commute @ members / counts, np.inf), 1)
            return times[:, 1] - times[:, 0]

    def difficulty(self, labels):
        """Eq. 5."""
        margin = self.margin(labels)
        return np.where(np.isnan(margin), np.inf, self.reliability(labels) + 1 / np.maximum(margin, 1e-6))


def optimum(difficulty, alpha, beta, gamma):
    """Return S and S* of Eq. 8 from its optimality conditions, without ADMM.

    With λ the multiplier of S = S* + E, S = (γ − λ)/2R. On a row of S* with norm t > 0, λ = min(β, α·S*/t).
    """
    voting = np.isfinite(difficulty)
    price = min(beta, gamma)

    def common(norm):
        return np.minimum(gamma / (2 * difficulty + alpha / norm), price * norm / alpha)

    low, high = np.full((len(difficulty), 1), 1e-14), np.full((len(difficulty), 1), 1e8)
    for _ in range(100):
        middle = np.sqrt(low * high)
        too_small = np.linalg.norm(common(middle), axis=1, keepdims=True) > middle
        low, high = np.where(too_small, middle, low), np.where(too_small, high, middle)
    selected = np.sqrt(voting.sum(1, keepdims=True)) * price > alpha
    star = common(low) * selected
    return (gamma - np.where(selected, alpha * star / low, price)) / (2 * difficulty), star


def propagate(laplacian, scores, learned, chosen, theta):
    """Eq. 25."""
    inner = laplacian[np.ix_(learned, learned)] + theta * np.eye(learned.sum())
    cross = cho_solve(cho_factor(inner), laplacian[np.ix_(learned, chosen)]).T
    schur = laplacian[np.ix_(chosen, chosen)] - cross @ laplacian[np.ix_(learned, chosen)]
    return -theta * np.linalg.solve(schur, cross @ scores[learned])


@dataclass
class Result:
    scores: np.ndarray
    rounds: np.ndarray
    view_weights: np.ndarray


def smmcl(teachers, seeds, alpha=1.0, beta=0.1, gamma=1.0, theta=0.01):
    """Algorithm 2."""
    scores = (seeds[:, None] == np.arange(seeds.max() + 1)).astype(float)
    rounds, view_weights = np.where(seeds >= 0, 0, -1), np.zeros((len(seeds), len(teachers)))
    while True:
        learned = rounds >= 0
        candidates = np.flatnonzero(~learned & (sum(teacher.weights @ learned for teacher in teachers) > 0))
        if not len(candidates):
            return Result(scores, rounds, view_weights)
        labels = np.where(learned, scores.argmax(1), -1)
        difficulty = np.column_stack([teacher.difficulty(labels)[candidates] for teacher in teachers])
        selections, star = optimum(difficulty, alpha, beta, gamma)
        picked = np.flatnonzero(star.any(1))
        if not len(picked):
            star, count = selections, int(np.ceil(max(0.3 * len(candidates), 0.02 * len(seeds))))
            picked = np.sort(np.argsort(-np.linalg.norm(star, axis=1), kind="stable")[:count])
        chosen = candidates[picked]
        views = np.stack([propagate(teacher.laplacian, scores, learned, chosen, theta) for teacher in teachers], 1)
        mass = views.sum(2)
        weights = star[picked] * (mass > 0)
        weights = np.where(weights.any(1, keepdims=True), weights, mass > 0)
        view_weights[chosen] = weights / weights.sum(1, keepdims=True)  # Eq. 26
        scores[chosen] = np.einsum("iv,ivc->ic", view_weights[chosen] / np.maximum(mass, 1e-300), views)  # Eq. 27
        rounds[chosen] = rounds.max() + 1
