"""Priors: another model's confident predictions, which teach as weak seeds do and may be revised."""

import numpy as np
from msgspec import Struct

from dist_smmcl.config.recipe import PriorRecipe
from dist_smmcl.linalg.grouping import group_by
from dist_smmcl.store import ArrayWriter, Ref


class Priors(Struct, frozen=True):
    """A predicted class, or -1, and a confidence for each row, in the user's order."""

    classes: list[str]
    labels: Ref
    confidence: Ref

    def for_rows(self, size: int, classes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return labels as numbers into `classes`, and confidences. Rows that were appended since have no prior."""
        numbers = {name: number for number, name in enumerate(classes)}
        labels = np.array([*(numbers[name] for name in self.classes), -1], np.int16)[self.labels.get()][:size]
        return np.pad(labels, (0, size - len(labels)), constant_values=-1), self.confidence.get()

    def written(self, writer: ArrayWriter) -> Priors:
        return Priors(self.classes, writer.put(self.labels.get()), writer.put(self.confidence.get()))


def add_priors(
    seeds: np.ndarray, labels: np.ndarray, confidence: np.ndarray, recipe: PriorRecipe
) -> tuple[np.ndarray, np.ndarray]:
    """Return `seeds` with the surest priors among them, and the weights of those, which are zero on all other rows."""
    seeds, weights = seeds.copy(), np.zeros(len(seeds), np.float32)
    real = np.bincount(seeds[seeds >= 0], minlength=labels.max(initial=0) + 1)
    # A class with fewer real seeds than the others is filled up, or the learners would neglect it.
    mass = np.minimum(
        max(recipe.most_mass / (1 + 10 * real.mean()), recipe.least_mass) + np.maximum(real.mean() - real, 0),
        recipe.most_mass,
    )
    free = np.flatnonzero((seeds < 0) & (labels >= 0))
    order, starts = group_by(labels[free], len(real))
    for label in np.flatnonzero(np.diff(starts)):
        rows = free[order[starts[label] : starts[label + 1]]]
        rows = rows[np.argsort(-confidence[rows], kind="stable")[: int(np.ceil(recipe.share * len(rows)))]]
        # Evenly spread, because the very surest rows of a large class are all alike.
        rows = rows[:: -(-len(rows) // recipe.most_per_class)]
        seeds[rows], weights[rows] = label, confidence[rows] * min(mass[label] / len(rows), 1)
    return seeds, weights
