"""How many guesses are scattered mistakes, as shown by learners that were not taught them."""

from dataclasses import dataclass

import numpy as np
import scipy  # it loads `optimize`, which is slow to import, on first use

from dist_smmcl.linalg.stacking import softmax


@dataclass(frozen=True)
class LabelNoise:
    """A row's class follows softmax(factor·scores + offsets). Its guess is that class, or else is drawn at random.

    So guesses that are wrong even where the learners are sure count as noise. A mistake that a whole cluster shares
    does not, because the learners repeat it.
    """

    factor: float
    offsets: np.ndarray
    """A multiple of the logarithms of the guesses' shares, since the learners take all classes to be of one size."""
    drawn: float
    """The chance that a guess is drawn at random."""
    shares: np.ndarray
    """What it is drawn by: halfway between even shares and the guesses' own, as mistakes may follow either."""

    @classmethod
    def fit(cls, scores: np.ndarray, guesses: np.ndarray, stated: float, stated_rows: float) -> LabelNoise:
        """Maximise the likelihood of the `guesses`, given the learners' `scores` of shape (rows, classes).

        The share of mistakes that their source has `stated` counts as so many rows. It decides if the scores cannot.
        """
        rows, counts = np.arange(len(guesses)), np.bincount(guesses, minlength=scores.shape[1]) + 1
        sizes, shares = np.log(counts), (counts / counts.sum() + 1 / len(counts)) / 2
        usual = min(stated / (1 - float(shares @ shares)), 1)

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            factor, power, drawn = values
            probabilities = softmax(factor * scores + power * sizes)
            own = probabilities[rows, guesses]
            likelihoods = (1 - drawn) * own + drawn * shares[guesses]
            by_factor = (1 - drawn) * own * (scores[rows, guesses] - np.vecdot(probabilities, scores))
            by_power = (1 - drawn) * own * (sizes[guesses] - probabilities @ sizes)
            slopes = np.stack([by_factor, by_power, shares[guesses] - own]) / likelihoods
            prior = usual * np.log(drawn) + (1 - usual) * np.log1p(-drawn)
            by_prior = np.array([0, 0, usual / drawn - (1 - usual) / (1 - drawn)])
            weight = stated_rows / len(guesses)
            return -np.log(likelihoods).mean() - weight * prior, -slopes.mean(1) - weight * by_prior

        bounds = [(0.05, 8), (0, 2), (1e-3, 1 - 1e-3)]
        factor, power, drawn = scipy.optimize.minimize(loss, [1.0, 0.5, 0.2], jac=True, bounds=bounds).x
        return cls(float(factor), power * sizes, float(drawn), shares)

    @property
    def wrong(self) -> float:
        """The share of guesses that the noise makes wrong."""
        return self.drawn * (1 - float(self.shares @ self.shares))

    def posterior(self, scores: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        """Return each row's class probabilities. A guess of -1 is none."""
        probabilities, rows = softmax(self.factor * scores + self.offsets), np.flatnonzero(guesses >= 0)
        probabilities[rows, guesses[rows]] *= 1 + (1 - self.drawn) / (self.drawn * self.shares[guesses[rows]])
        return probabilities / probabilities.sum(1, keepdims=True)
