"""Logistic regression by scikit-learn, as an affine map."""

import warnings

import numpy as np

from dist_smmcl.linalg.affine import Affine


def fit_logistic(
    rows: np.ndarray, labels: np.ndarray, penalty: float, steps: int, weights: np.ndarray | None = None
) -> Affine:
    """Return log-probabilities after at most `steps` of L-BFGS. `penalty` is scikit-learn's `alpha`."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # stopping early is only a further penalty
        warnings.filterwarnings("ignore", "The number of unique classes")
        model = LogisticRegression(alpha=penalty, max_iter=steps).fit(rows, labels, weights)
    if len(model.classes_) == 2:  # scikit-learn keeps only the second class's log-odds
        return Affine(np.outer(model.coef_, [0, 1]), model.intercept_ * [0, 1])
    return Affine(model.coef_.T, model.intercept_)
