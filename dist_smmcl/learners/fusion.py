"""Fusing the default learners: a weighted sum of their scores, and a pull towards the classes' shares."""

import numpy as np
from scipy import sparse

USUAL_WEIGHTS = np.array([8.0, 1.0, 0.5])
"""Of the kernel ridge, the joint graph, and the given graphs if there are features too."""
BALANCE, TRUSTED_DIVERGENCE = 0.9, 0.1


def softmax(scores: np.ndarray) -> np.ndarray:
    exponentials = scores - scores.max(-1, keepdims=True)
    np.exp(exponentials, out=exponentials)
    exponentials /= exponentials.sum(-1, keepdims=True)
    return exponentials


def fit_fusion(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the learners' weights and an inverse temperature, from `scores` (learners, withheld seeds, classes).

    They minimise the log loss under a log-normal prior around USUAL_WEIGHTS, which rules when seeds are few.
    """
    from scipy.optimize import minimize

    rows, usual = np.arange(len(labels)), USUAL_WEIGHTS[: len(scores)]
    own = scores[:, rows, labels].sum(1, dtype=float)

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        weights = usual * np.exp(logs[0] + logs[1:])
        probabilities = softmax(np.tensordot(weights.astype(scores.dtype), scores, 1))
        slopes = (scores.reshape(len(scores), -1) @ probabilities.ravel() - own) * weights
        value = logs @ logs - np.log(probabilities[rows, labels] + 1e-30).sum(dtype=float)
        return value, 2 * logs + np.array([slopes.sum(), *slopes])

    start = np.zeros(len(usual) + 1)
    logs = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * len(start), options={"maxiter": 20}).x
    return usual * np.exp(logs[1:]), float(np.exp(logs[0]))


def class_bias(
    classes: np.ndarray, scores: np.ndarray, seed_counts: np.ndarray, shares: np.ndarray | None
) -> np.ndarray:
    """Return a term per class that moves a sample's predicted shares towards `shares` (softened Sinkhorn).

    `classes` and `scores` are the sample's top classes. Without `shares`, those of the seeds stand in, but only
    as far as the predictions bear them out: seeds are often no fair sample of the collection.
    """
    count, strength = len(seed_counts), 1.0
    if shares is None:
        shares, seen = seed_counts / seed_counts.sum(), np.bincount(classes[:, 0], minlength=count) + 1.0
        seen /= seen.sum()
        strength = BALANCE / (1 + (((seen - shares) * np.log(seen / shares)).sum() / TRUSTED_DIVERGENCE) ** 4)
    starts = np.arange(len(classes) + 1) * classes.shape[1]
    likelihoods = sparse.csr_array(
        (softmax(scores.astype(float)).ravel(), classes.ravel(), starts), (len(classes), count)
    )
    bias, by_class = np.zeros(count), likelihoods.T
    for _ in range(20):
        factors = np.exp(bias)
        predicted = factors * (by_class @ (1 / (likelihoods @ factors)) + shares) / (len(classes) + 1)
        bias = strength * (bias + np.log(shares / predicted))
    return bias
