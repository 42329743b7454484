"""Logistic regression, as an affine map.

scikit-learn's warns when it is stopped early, as it is here on purpose, and threads cannot safely silence a warning.
"""

import numpy as np

from dist_smmcl.importing import IMPORTING
from dist_smmcl.linalg.affine import Affine

GRADIENT_TOLERANCE = 1e-4


def fit_logistic(
    rows: np.ndarray, labels: np.ndarray, penalty: float, steps: int, weights: np.ndarray | None = None
) -> Affine:
    """Return the logits of the classes in `labels`, after at most `steps` of L-BFGS.

    It minimises the summed cross-entropy plus `penalty` / 2 times the squared coefficients. Of two classes, the first
    keeps the logit 0.
    """
    with IMPORTING:
        from scipy.optimize import minimize
        from scipy.special import log_softmax

    classes, codes = np.unique(labels, return_inverse=True)
    weights = np.ones(len(rows)) if weights is None else weights
    shares, penalty = (weights / weights.sum()).astype(rows.dtype), penalty / float(weights.sum())
    shape, given = (rows.shape[1] + 1, len(classes)), (np.arange(len(rows)), codes)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = flat.reshape(shape).astype(rows.dtype)
        coefficients, intercepts = parameters[:-1], parameters[-1]
        logs = log_softmax(rows @ coefficients + intercepts, axis=1)
        errors = np.exp(logs)
        errors[given] -= 1
        errors *= shares[:, None]
        if len(classes) == 2:
            errors[:, 0] = 0
        gradient = np.vstack([rows.T @ errors + penalty * coefficients, errors.sum(0)])
        loss = penalty / 2 * np.square(coefficients).sum(dtype=float) - (shares * logs[given]).sum(dtype=float)
        return loss, gradient.ravel().astype(float)

    options = {"maxiter": steps, "maxls": 50, "gtol": GRADIENT_TOLERANCE, "ftol": 64 * np.finfo(float).eps}
    found = minimize(loss_and_gradient, np.zeros(shape).ravel(), method="L-BFGS-B", jac=True, options=options)
    parameters = found.x.reshape(shape).astype(rows.dtype)
    return Affine(parameters[:-1], parameters[-1])
