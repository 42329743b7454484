"""GSL as the paper prints it: Eqs. 7–12 on dense matrices, with Z of n_s × n_t. Samples are columns."""

import numpy as np
from scipy import linalg
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize, scale

ALPHA, BETA, MU, RHO = 0.1, 17, 0.1, 1.01


def scaled(rows):
    if rows.shape[1] > 128:
        return normalize(scale(normalize(rows.astype(float))))
    return scale(rows.astype(float)) / rows.shape[1] ** 0.5


def literal_gsl(source, labels, target):
    """Return P_t, and the target's rows in its subspace."""
    X_s, X_t, classes = scaled(source).T, scaled(target).T, np.unique(labels)
    X, identity = np.hstack([X_s, X_t]), np.eye(len(X_s))
    guessed = LogisticRegression(alpha=1 / 10, max_iter=200).fit(X_s.T, labels).predict(X_t.T)
    for _ in range(10):
        Y = np.where(classes[:, None] == np.append(labels, guessed), 1.0, -1.0)  # Eq. 3
        P_s = np.linalg.solve(2 * BETA * identity + X_s @ X_s.T, X_s @ Y[:, : len(labels)].T)
        M, mu, P_t = np.ones_like(Y), MU, None
        Z = L = Y_1 = np.zeros((len(source), len(target)))
        for _ in range(5):
            if P_t is not None:
                H = X_s @ Z
                P_s = np.linalg.solve(
                    2 * BETA * identity + 2 * H @ H.T, 2 * BETA * P_t + 2 * H @ (X_t.T @ P_t)
                )  # Eq. 8
            P_t = np.linalg.solve(  # Eq. 7
                2 * BETA * identity + 2 * X_t @ X_t.T + X @ X.T,
                2 * BETA * P_s + 2 * X_t @ (Z.T @ (X_s.T @ P_s)) + X @ (Y * M).T,
            )
            M = np.maximum(Y * (P_t.T @ X), 0)  # Eq. 11
            A = X_s.T @ P_s
            Z = np.linalg.solve(2 * A @ A.T + mu * np.eye(len(A)), 2 * A @ (P_t.T @ X_t) + mu * (L - Y_1 / mu))  # Eq. 9
            left, values, right = _svd(Z + Y_1 / mu)
            L = (left * np.maximum(values - ALPHA / mu, 0)) @ right  # Eq. 10
            Y_1, mu = Y_1 + mu * (Z - L), RHO * mu  # Eq. 12
        guessed = classes[(P_t.T @ X_t).argmax(0)]
    return P_t, X_t.T @ P_t


def _svd(matrix):
    for driver in ("gesdd", "gesvd"):
        try:
            return linalg.svd(matrix, full_matrices=False, lapack_driver=driver)
        except linalg.LinAlgError:
            continue
    raise linalg.LinAlgError("no SVD driver converged")
