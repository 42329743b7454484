"""Telling a change of features from a change of class shares, without target labels."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.special import logsumexp, softmax

from dist_smmcl.adapt.affine import Affine
from dist_smmcl.adapt.ridge import SHRINKAGE, class_means

NOISE_MARGIN, NEGLIGIBLE, UNEXPLAINED = 0.5, 0.002, 0.2
EM_STEPS, PRIOR_WEIGHT = 25, 3.0
FEW_CLASSES = 32
"""With more, a change of shares moves the mean too little to matter."""
LEAST_GAIN, GAIN_PER_CLASS = 0.15, 0.04
"""Log-likelihood per row. Free shares always fit somewhat better, the more so the more there are."""


@dataclass(frozen=True)
class Gap:
    """The squared distance from the target's mean to the nearest mixture of the source's class means.

    In kernel features of total variance 1 this is a maximum mean discrepancy that ignores class shares.
    """

    excess: float
    """Over `noise`."""
    noise: float
    """What sampling alone would give."""
    whole: float
    """The squared distance to the source's own mean."""

    @classmethod
    def between(cls, source: np.ndarray, labels: np.ndarray, target: np.ndarray) -> "Gap":
        means, centre, counts = class_means(source, labels).astype(float), target.mean(0), np.bincount(labels)
        # The heavy last equation makes the shares sum to 1.
        system, wanted = np.vstack([means.T, np.full(len(means), 10)]), np.append(centre, 10)
        shares, _ = optimize.nnls(system, wanted, maxiter=30 * len(means))
        scatter = np.square(source - means[labels]).sum() / max(len(source) - len(means), 1)
        noise = scatter * (shares**2 / counts).sum() + target.var(0).sum() / len(target)
        nearest, whole = (np.square(mixture - centre).sum() for mixture in (shares @ means, source.mean(0)))
        return cls(float(nearest - noise), float(noise), float(whole))

    def calls_for(self, aligned: "Gap") -> bool:
        """Whether this gap is real, and is narrowed by the alignment that leaves the gap `aligned`."""
        return self.excess > max(NOISE_MARGIN * self.noise, NEGLIGIBLE, UNEXPLAINED * self.whole, aligned.excess)


def target_shares(likelihoods: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Estimate the target's class shares by EM from its log-`likelihoods`, and the source's class `counts`.

    EM magnifies every flaw of the classifier, so the estimate stays near the source's shares unless the first
    guess departs from them by much more than sampling would.
    """
    shares, rows = counts / counts.sum(), len(likelihoods)

    def posteriors(found: np.ndarray) -> np.ndarray:
        return softmax(likelihoods + np.log(found).astype(likelihoods.dtype), axis=1)

    first = posteriors(shares)
    noise = (first.var(0).sum() + 1 / rows) * (1 / rows + 1 / counts.sum())
    prior = PRIOR_WEIGHT * rows * noise / (np.square(first.mean(0) - shares).sum() + 1e-12) + 1
    found = shares
    for _ in range(EM_STEPS):
        found = (posteriors(found).sum(0) + prior * shares) / (rows + prior)
    return found


def recentred(source: np.ndarray, labels: np.ndarray, target: np.ndarray) -> Affine | None:
    """Return log-probabilities of the `target` scores, if their clusters show very different class shares.

    Centring a domain on its mean is right only if the shares are the source's. The scores of both domains are
    log-likelihoods of centred rows.
    """
    if source.shape[1] > FEW_CLASSES:
        return None
    shares, means = np.bincount(labels) / len(labels), class_means(source, labels).astype(float)
    start = softmax(target + np.log(shares), axis=1)
    # Adding a constant to a row of log-likelihoods changes nothing, so that direction is left out.
    contrasts = np.eye(len(shares)) - 1 / len(shares)
    centre = target.mean(0, dtype=float)
    scores, means = (target - centre) @ contrasts, means @ contrasts
    (_, fixed), (classifier, free) = (_mixture(scores, means, start, each) for each in (shares, None))
    if free - fixed < LEAST_GAIN + GAIN_PER_CLASS * (len(shares) - 1):
        return None
    return classifier.after(Affine(contrasts, -centre @ contrasts))


def _mixture(
    scores: np.ndarray, means: np.ndarray, posteriors: np.ndarray, given: np.ndarray | None
) -> tuple[Affine, float]:
    """Fit scores ~ N(a·(means[class] − shares·means), W) by EM, and return the classifier and its likelihood.

    A change of domain weakens the signal by the factor a. The shares are `given`, or else fitted too.
    """
    rows, classes = scores.shape
    total = scores.T @ scores / rows
    damping = (SHRINKAGE * np.trace(total) / classes + 1e-12) * np.eye(classes)
    for _ in range(EM_STEPS):
        found = (posteriors.sum(0) + 0.1) / (rows + 0.1 * classes)
        shares = found if given is None else given
        centres, sums = means - shares @ means, posteriors.T @ scores / rows
        centres *= max(np.vdot(sums, centres) / (found @ np.square(centres).sum(1) + 1e-12), 1e-3)
        within = total - sums.T @ centres - centres.T @ sums + centres.T * found @ centres + damping
        weights = np.linalg.solve(within, centres.T)
        classifier = Affine(weights, np.log(shares) - 0.5 * np.einsum("ij,ji->i", centres, weights))
        posteriors = softmax(classifier(scores), axis=1)
    spread = np.trace(np.linalg.solve(within, total)) + np.linalg.slogdet(within)[1]
    return classifier, float(logsumexp(classifier(scores), axis=1).mean() - 0.5 * spread)
