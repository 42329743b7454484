"""Testing class shares on withheld seeds, whatever the shares in which the seeds were drawn.

By Bayes' rule a seed x of the class y is as likely as P(y|x)/π_y, where π_y is the mean of P(y|·) over the collection.
So a class that floods the collection makes its own seeds unlikely, and so does one that is starved.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # it loads `optimize`, which is slow to import, on first use
from scipy import sparse

from dist_smmcl.config.recipe import FusionRecipe
from dist_smmcl.linalg.class_shares import ShareCorrection


@dataclass(frozen=True)
class ShareTest:
    withheld: sparse.csr_array
    """The class probabilities of seeds, with a positive entry for each one's own class."""
    labels: np.ndarray
    sample: ShareCorrection
    """Random rows, as the same models score them."""

    def likelihood(self, bias: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log-likelihood, up to a constant, with a term added to each class's scores, and its gradient."""
        factors, rows, sample = np.exp(bias), self.sample.likelihoods, self.sample
        seeds, counts = np.bincount(self.labels, minlength=len(bias)), sample.counts(factors) + 1
        totals, row_totals = self.withheld @ factors, rows @ factors
        value = seeds @ (bias - np.log(counts)) - np.log(totals).sum()
        pull = seeds / counts
        rivals = factors * (rows.T @ (sample.weights * (rows @ (factors * pull)) / row_totals**2))
        return float(value), pull - factors * (self.withheld.T @ (1 / totals)) + rivals

    def shares(self, usual_bias: np.ndarray, seed_counts: np.ndarray, recipe: FusionRecipe) -> np.ndarray | None:
        """Return the shares that explain the seeds clearly better than the `usual_bias` does, if there are any."""
        if len(seed_counts) < 2:
            return None
        usual, as_seeds = self.likelihood(usual_bias)[0], self.sample.matching(1.0)
        fitted, fitted_value = self._fitted(usual_bias, seed_counts, recipe)
        gains = [0, self.likelihood(as_seeds)[0] - usual - recipe.seed_shares_gain, fitted_value - usual]
        best = int(np.argmax(gains))
        if best < 2:
            return self.sample.shares if best else None
        counts = self.sample.counts(np.exp(fitted)) + 1
        return counts / counts.sum()

    def _fitted(self, start: np.ndarray, seed_counts: np.ndarray, recipe: FusionRecipe) -> tuple[np.ndarray, float]:
        """Fit a term per class, and one that grows with a class's seeds. Return the bias, and its penalised value."""
        sizes = np.log(np.maximum(seed_counts, 1))
        sizes -= sizes.mean()
        width, classes = recipe.share_spread, len(start)

        def loss(terms: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.likelihood(start + terms[:-1] + terms[-1] * sizes)
            # A Student's t prior: most classes need no term, and a few a large one.
            prior = 2 * np.log1p(np.square(terms / width) / 3).sum()
            return prior - value, 4 * terms / (3 * width**2 + terms**2) - np.append(gradient, gradient @ sizes)

        bounds = [(-12, 12)] * classes + [(-4, 4)]
        found = scipy.optimize.minimize(loss, np.zeros(classes + 1), jac=True, bounds=bounds, options={"maxiter": 30})
        by_chance = recipe.fitted_shares_gain + recipe.gain_per_class * classes
        by_chance += recipe.gain_per_seed * max(len(self.labels) - recipe.few_seeds, 0)
        return start + found.x[:-1] + found.x[-1] * sizes, -float(found.fun) - by_chance
