"""The two ways in which priors enter a run: as a learner of their own, and as weak seeds for the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.config.recipe import PriorRecipe
from dist_smmcl.learners.priors import Priors
from dist_smmcl.learners.protocol import BlockScorer, Geometry, Rows, TrainingLabels
from dist_smmcl.learners.scores import Scores, spread
from dist_smmcl.linalg.grouping import group_by
from dist_smmcl.store import ArrayWriter, Ref


@dataclass(frozen=True)
class PriorLearner:
    """Its scores are the priors' logarithms, whatever it is taught. It knows nothing of new rows."""

    key: str
    blocks: list[Scores]
    classes: int
    """All that the priors have."""
    taught: Ref
    """Those among them that the problem has."""
    predictor = None

    @classmethod
    def of(cls, key: str, priors: Priors, taught: np.ndarray, bounds: list[int], writer: ArrayWriter) -> PriorLearner:
        """The `priors` are by position."""
        top, probabilities = priors.top.get(), priors.probabilities.get() * (priors.guesses.get() >= 0)[:, None]
        blocks = [Scores(writer.put(top[rows]), writer.put(probabilities[rows])) for rows in spans(bounds)]
        return cls(key, blocks, len(priors.classes), writer.put(taught))

    def fit(self, trainings: Sequence[TrainingLabels], geometry: Geometry, writer: ArrayWriter) -> list[PriorLearner]:
        return [self] * len(trainings)

    def scorer(self, block: int) -> BlockScorer:
        top, probabilities = self.blocks[block].classes.get(), self.blocks[block].probabilities.get()

        def score(rows: Rows, out: np.ndarray) -> np.ndarray:
            dense = spread(top[rows], probabilities[rows], self.classes)
            guessed = dense.any(1)
            out[:] = np.log(dense[:, self.taught.get()] + 1e-6) * guessed[:, None]
            return guessed

        return score


def add_weak_seeds(
    seeds: np.ndarray, priors: Priors, keys: np.ndarray, recipe: PriorRecipe
) -> tuple[np.ndarray, np.ndarray]:
    """Return `seeds` with the surest priors among them, and the weights of those, which are zero on all other rows.

    `keys` are random numbers, one for each row.
    """
    labels, confidence = priors.guesses.get(), priors.probabilities.get()[:, 0]
    seeds, weights = seeds.copy(), np.zeros(len(seeds), np.float32)
    real = np.bincount(seeds[seeds >= 0], minlength=len(priors.classes))
    # A class with fewer real seeds than the others is filled up, or the learners would neglect it.
    mass = np.minimum(
        max(recipe.most_mass / (1 + 10 * real.mean()), recipe.least_mass) + np.maximum(real.mean() - real, 0),
        recipe.most_mass,
    )
    free = np.flatnonzero((seeds < 0) & (labels >= 0))
    order, starts = group_by(labels[free], len(real))
    for label in np.flatnonzero(np.diff(starts)):
        rows = free[order[starts[label] : starts[label + 1]]]
        rows = rows[np.lexsort((keys[rows], -confidence[rows]))[: int(np.ceil(recipe.share * len(rows)))]]
        # Evenly spread, because the very surest rows of a large class are all alike.
        count = min(len(rows), recipe.most_per_class)
        rows = rows[np.arange(count) * len(rows) // count]
        seeds[rows], weights[rows] = label, confidence[rows] / confidence[rows].mean() * min(mass[label] / count, 1)
    return seeds, weights
