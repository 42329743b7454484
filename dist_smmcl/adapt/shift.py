"""Telling a change of features from a change of class shares, without target labels."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.special import softmax

from dist_smmcl.adapt.ridge import class_means

NOISE_MARGIN, NEGLIGIBLE = 0.5, 0.002
EM_STEPS = 30
AGREEMENT_MARGIN, LEAST_COSINE, LEAST_CHANGE = 0.02, 0.5, 0.25


@dataclass(frozen=True)
class Gap:
    """The squared distance from the target's mean to the nearest mixture of the source's class means.

    In kernel features of total variance 1 this is a maximum mean discrepancy that ignores class shares.
    """

    excess: float
    """Over `noise`."""
    noise: float
    """What sampling alone would give."""

    @classmethod
    def between(cls, source: np.ndarray, labels: np.ndarray, target: np.ndarray) -> "Gap":
        means, centre, counts = class_means(source, labels).astype(float), target.mean(0), np.bincount(labels)
        # The heavy last equation makes the shares sum to 1.
        system, wanted = np.vstack([means.T, np.full(len(means), 10)]), np.append(centre, 10)
        shares, _ = optimize.nnls(system, wanted, maxiter=30 * len(means))
        scatter = np.square(source - means[labels]).sum() / max(len(source) - len(means), 1)
        noise = scatter * (shares**2 / counts).sum() + target.var(0).sum() / len(target)
        return cls(float(np.square(shares @ means - centre).sum() - noise), float(noise))

    def calls_for(self, aligned: "Gap") -> bool:
        """Whether this gap is real, and is narrowed by the alignment that leaves the gap `aligned`."""
        return self.excess > max(NOISE_MARGIN * self.noise, NEGLIGIBLE, aligned.excess)


def share_bias(likelihoods: np.ndarray, shares: np.ndarray, drift: np.ndarray | None = None) -> np.ndarray:
    """Estimate the target's class shares by EM from the source's, and return what they add to log-`likelihoods`.

    Centring a domain moves its rows by a mixture of the class means. `drift[k]` is what undoing that move adds to
    the log-likelihoods if all rows are of class k.
    """
    drift = np.zeros((len(shares), len(shares))) if drift is None else drift
    found = shares
    for _ in range(EM_STEPS):
        counts = softmax(likelihoods + (found @ drift + np.log(found)).astype(likelihoods.dtype), axis=1).sum(0)
        found = (counts + shares * len(shares)) / (len(likelihoods) + len(shares))  # no class is ruled out
    return found @ drift + np.log(found)


def shares_explain(unaligned: np.ndarray, centred: np.ndarray, recentred: np.ndarray, shares: np.ndarray) -> bool:
    """Whether the target's mean moved mainly because its class shares did, judging by three sets of its labels.

    `unaligned` trusts where the rows lie. `recentred` is blind to that, and finds the shares from their spread alone.
    Either can be far off, but they seldom err alike: it takes both to overrule `centred`, which keeps the `shares`.
    """
    first, second = (np.bincount(each, minlength=len(shares)) / len(each) - shares for each in (unaligned, recentred))
    return bool(
        np.abs(second).sum() / 2 > LEAST_CHANGE
        and first @ second > LEAST_COSINE * np.linalg.norm(first) * np.linalg.norm(second)
        and (unaligned == recentred).mean() > (unaligned == centred).mean() + AGREEMENT_MARGIN
    )
