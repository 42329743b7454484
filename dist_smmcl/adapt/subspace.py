"""Eqs. 7–12 of Guided Subspace Learning (Fu, Zhang, Zhang and Jia), without the n_s × n_t matrix Z.

X_s and X_t hold one sample per column, as in the paper, and G = XXᵀ. With G = RᵀR, X = RᵀQᵀ for some Q with
orthonormal columns. Z starts at zero, and Eq. 9 only ever adds the directions of X_sᵀP_s and X_tᵀP_t to it. So
Z = Q_s·E_s·C·E_tᵀ·Q_tᵀ, where each E is an orthonormal basis of the columns R·P seen so far, and C is small. L and Y₁
have the same form. Q cancels from every equation, and the rows enter only through G and X(Y∘M)ᵀ.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from dist_smmcl.config.adaptation_recipe import SubspaceRecipe


class Subspaces:
    """Holds all that stays the same from one round of pseudo-labels to the next."""

    def __init__(
        self, source_gram: np.ndarray, target_gram: np.ndarray, source_pull: np.ndarray, recipe: SubspaceRecipe
    ) -> None:
        """`source_pull` is X_s·Y_sᵀ."""
        self._recipe = recipe
        damping = 2 * recipe.beta * np.eye(len(source_gram))
        self._start = linalg.cho_solve(linalg.cho_factor(damping + source_gram), source_pull)
        self._system = linalg.cho_factor(damping + source_gram + 3 * target_gram)
        self._roots = _root(source_gram), _root(target_gram)

    def solve(self, pull: np.ndarray, relaxed_pull: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return P_t. `pull` is XYᵀ, and `relaxed_pull(P_t)` is X(Y∘M)ᵀ for the M of Eq. 11."""
        recipe, beta = self._recipe, self._recipe.beta
        R_s, R_t = self._roots
        E_s = E_t = np.zeros((len(pull), 0))
        L = Y_1 = np.zeros((0, 0))
        P_s, mu = self._start, recipe.mu
        P_t = linalg.cho_solve(self._system, 2 * beta * P_s + pull, check_finite=False)  # Eq. 7 with Z = 0, M = 1
        for _ in range(recipe.iterations - 1):
            pull = relaxed_pull(P_t)  # Eq. 11
            (E_s, A), (E_t, B) = _extended(E_s, R_s @ P_s), _extended(E_t, R_t @ P_t)
            L, Y_1 = (np.pad(each, [(0, len(A) - len(each)), (0, len(B) - each.shape[1])]) for each in (L, Y_1))
            C = np.linalg.solve(2 * A @ A.T + mu * np.eye(len(A)), 2 * A @ B.T + mu * L - Y_1)  # Eq. 9
            L = _shrunk(C + Y_1 / mu, recipe.alpha / mu)  # Eq. 10
            Y_1, mu = Y_1 + mu * (C - L), recipe.rho * mu  # Eq. 12

            H = R_s.T @ (E_s @ C)  # X_sZZᵀX_sᵀ = HHᵀ, and X_sZX_tᵀP_t = HB
            P_s = P_t + H @ np.linalg.solve(beta * np.eye(len(B)) + H.T @ H, B - H.T @ P_t)  # Eq. 8, by Woodbury
            guidance = R_t.T @ (E_t @ (H.T @ P_s))  # X_tZᵀX_sᵀP_s
            P_t = linalg.cho_solve(self._system, 2 * beta * P_s + 2 * guidance + pull, check_finite=False)  # Eq. 7
        return P_t


def label_pull(rows: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Return XYᵀ for some rows, where Y is 1 for a row's class and −1 for the others (Eq. 3)."""
    signs = np.full((len(rows), classes), -1, rows.dtype)
    signs[np.arange(len(rows)), labels] = 1
    return rows.T @ signs


def relaxed_pull(rows: np.ndarray, labels: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Return X(Y∘M)ᵀ for some rows. By Eq. 11, M = max(Y∘PᵀX, 0): Y∘M keeps the scores that have Y's sign."""
    scores, own = rows @ projection, (np.arange(len(rows)), labels)
    kept = np.maximum(scores[own], 0)
    np.minimum(scores, 0, out=scores)
    scores[own] = kept
    return rows.T @ scores


def _root(gram: np.ndarray) -> np.ndarray:
    """Return an R with RᵀR = `gram`, which may be singular."""
    factor, pivots, rank, _ = linalg.lapack.dpstrf(gram)
    root = np.zeros_like(gram)
    root[:rank, pivots - 1] = np.triu(factor)[:rank]
    return root


def _extended(basis: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `basis` with further orthonormal columns so that it spans `columns`, and their coordinates in it."""
    # Householder's QR stays orthonormal even where the new columns add no direction.
    complete = linalg.qr(np.hstack([basis, columns]), mode="economic", check_finite=False)[0]
    basis = np.hstack([basis, complete[:, basis.shape[1] :]])
    return basis, basis.T @ columns


def _shrunk(matrix: np.ndarray, threshold: float) -> np.ndarray:
    """Singular value thresholding."""
    try:
        left, values, right = linalg.svd(matrix, full_matrices=False)
    except linalg.LinAlgError:  # LAPACK's faster driver fails on some finite matrices
        left, values, right = linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")
    return (left * np.maximum(values - threshold, 0)) @ right
