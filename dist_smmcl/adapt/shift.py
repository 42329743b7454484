"""Telling a change of features from a change of class shares, without target labels."""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # it loads `optimize`, which is slow to import, on first use
from scipy.special import logsumexp, softmax

from dist_smmcl.adapt.ridge import class_means
from dist_smmcl.config.adaptation_recipe import AdaptationRecipe, ShiftRecipe
from dist_smmcl.linalg.affine import Affine
from dist_smmcl.linalg.class_shares import ShareCorrection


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
    def between(cls, source: np.ndarray, labels: np.ndarray, target: np.ndarray) -> Gap:
        means, centre, counts = class_means(source, labels).astype(float), target.mean(0), np.bincount(labels)
        # The heavy last equation makes the shares sum to 1.
        system, wanted = np.vstack([means.T, np.full(len(means), 10)]), np.append(centre, 10)
        shares, _ = scipy.optimize.nnls(system, wanted, maxiter=30 * len(means))
        scatter = np.square(source - means[labels]).sum() / max(len(source) - len(means), 1)
        noise = scatter * (shares**2 / counts).sum() + target.var(0).sum() / len(target)
        nearest, whole = (np.square(mixture - centre).sum() for mixture in (shares @ means, source.mean(0)))
        return cls(float(nearest - noise), float(noise), float(whole))

    def calls_for(self, aligned: Gap, recipe: ShiftRecipe) -> bool:
        """Whether this gap is real, and is narrowed by the alignment that leaves the gap `aligned`."""
        return self.excess > max(
            recipe.noise_margin * self.noise, recipe.negligible, recipe.unexplained * self.whole, aligned.excess
        )


def target_shares(likelihoods: np.ndarray, counts: np.ndarray, recipe: ShiftRecipe) -> np.ndarray:
    """Estimate the target's class shares by EM from its log-`likelihoods`, and the source's class `counts`.

    EM magnifies every flaw of the classifier, so the estimate stays near the source's shares unless the first
    guess departs from them by much more than sampling would.
    """
    shares, rows = counts / counts.sum(), len(likelihoods)
    first = softmax(likelihoods + np.log(shares).astype(likelihoods.dtype), axis=1)
    noise = (first.var(0).sum() + 1 / rows) * (1 / rows + 1 / counts.sum())
    prior = recipe.prior_weight * rows * noise / (np.square(first.mean(0) - shares).sum() + 1e-12) + 1
    return ShareCorrection(softmax(likelihoods.astype(float), axis=1), shares, np.ones(rows)).estimated(
        prior, recipe.em_steps
    )


@dataclass(frozen=True)
class Mixture:
    """The target's scores as N(signal·(means[class] − shares·means), W), where the class means are the source's."""

    classifier: Affine
    shares: np.ndarray
    signal: float
    """A change of domain usually weakens the signal."""
    likelihood: float


@dataclass(frozen=True)
class Clusters:
    """What the clusters in a target say about its class shares. Centring is right only if they are the source's."""

    fixed: Mixture
    """With the source's shares."""
    free: Mixture

    @classmethod
    def find(cls, source: np.ndarray, labels: np.ndarray, target: np.ndarray, recipe: AdaptationRecipe) -> Clusters:
        """Both domains are given as log-likelihoods of centred rows, the source's as if each row were left out."""
        shares, centre = np.bincount(labels) / len(labels), target.mean(0, dtype=float)
        # Adding a constant to a row of log-likelihoods changes nothing, so that direction is left out.
        contrasts = np.eye(len(shares)) - 1 / len(shares)
        centring, means = Affine(contrasts, -centre @ contrasts), class_means(source, labels) @ contrasts
        scores, start = centring(target.astype(float)), softmax(target + np.log(shares), axis=1)
        fits = [_mixture(scores, means, start, each, recipe) for each in (shares, None)]
        return cls(*(replace(fit, classifier=fit.classifier.after(centring)) for fit in fits))

    def prove_other_shares(self, recipe: ShiftRecipe) -> bool:
        gain = self.free.likelihood - self.fixed.likelihood
        return gain > recipe.least_gain + recipe.gain_per_class * (len(self.free.shares) - 1)

    def suggest_other_shares(self, recipe: ShiftRecipe) -> bool:
        return (
            self.free.signal > recipe.intact
            and np.abs(self.free.shares - self.fixed.shares).sum() / 2 > recipe.least_change
        )


def _mixture(
    scores: np.ndarray, means: np.ndarray, posteriors: np.ndarray, given: np.ndarray | None, recipe: AdaptationRecipe
) -> Mixture:
    """Fit by EM. The shares are `given`, or else fitted too."""
    rows, classes = scores.shape
    total = scores.T @ scores / rows
    damping = (recipe.shrinkage * np.trace(total) / classes + 1e-12) * np.eye(classes)
    for _ in range(recipe.shift.em_steps):
        found = (posteriors.sum(0) + 0.1) / (rows + 0.1 * classes)
        shares = found if given is None else given
        centres, sums = means - shares @ means, posteriors.T @ scores / rows
        signal = max(float(np.vdot(sums, centres) / (found @ np.square(centres).sum(1) + 1e-12)), 1e-3)
        centres *= signal
        within = total - sums.T @ centres - centres.T @ sums + centres.T * found @ centres + damping
        weights = np.linalg.solve(within, centres.T)
        classifier = Affine(weights, np.log(shares) - 0.5 * np.einsum("ij,ji->i", centres, weights))
        posteriors = softmax(classifier(scores), axis=1)
    spread = np.trace(np.linalg.solve(within, total)) + np.linalg.slogdet(within)[1]
    return Mixture(classifier, shares, signal, float(logsumexp(classifier(scores), axis=1).mean() - 0.5 * spread))
