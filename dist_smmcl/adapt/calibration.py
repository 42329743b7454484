"""From scores to probabilities: on the source by its labels, and on the target without any."""

import numpy as np
import scipy  # it loads `optimize`, which is slow to import, on first use
from scipy.special import log_softmax, softmax

BLEND_VALUES = 400_000
"""Rows × classes on which a blend is fitted."""
SHARPEST = 1e3


def blend(experts: list[np.ndarray], labels: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the non-negative weights of the experts' held-out scores with the least log-loss, and that loss.

    The logarithms of the class `counts` are added to the blend, so an expert scores as if classes were equally common.
    """
    shares = counts / counts.sum()
    rows = np.random.default_rng(0).permutation(len(labels))[: max(BLEND_VALUES // len(shares), 1000)]
    scores = np.stack([expert[rows] for expert in experts]).astype(float)
    scores -= scores.mean(2, keepdims=True)
    scales = np.maximum(scores.std((1, 2)), 1e-9)
    flat = (scores / scales[:, None, None]).reshape(len(experts), -1)
    # A source that is told apart without a mistake must not be taken for proof that there are none.
    doubt = 1 / (len(rows) + 2)
    wanted = (labels[rows, None] == np.arange(len(shares))) * (1 - doubt) + doubt / len(shares)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax((weights @ flat).reshape(wanted.shape) + np.log(shares), axis=1)
        return -np.vdot(logs, wanted) / len(rows), flat @ (np.exp(logs) - wanted).ravel() / len(rows)

    start, bounds = np.full(len(experts), 1 / len(experts)), [(1e-6, None)] * len(experts)
    found = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6})
    return found.x / scales, float(found.fun)


def inverse_temperature_for(scores: np.ndarray, judged: np.ndarray) -> float:
    """Return the factor on `scores` that makes the mean confidence equal to the accuracy that a judge expects.

    A model that was fitted to its own labels agrees with them, right or wrong. The judge has learned from the source
    alone, and `judged` holds its log-probabilities.
    """
    rows, classes = scores.shape
    opinions = softmax(judged, axis=1)
    expected = opinions[np.arange(rows), scores.argmax(1)].mean()
    expected = np.clip(expected, 1.01 / classes, 1 - 1 / (rows + 2))
    scale = float(scores.std(1).mean()) or 1.0

    def excess(factor: float) -> float:
        return softmax(scores * (factor / scale), axis=1).max(1).mean() - expected

    return (scipy.optimize.brentq(excess, 0, SHARPEST, rtol=1e-4) if excess(SHARPEST) > 0 else SHARPEST) / scale
