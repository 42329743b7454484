"""Whether the classes lie on clean manifolds. It needs no withheld seeds, of which there are often too few."""

import numpy as np

from dist_smmcl.learners.ensemble import Ensemble
from dist_smmcl.learners.protocol import TrainingLabels


def finds_gaps(ensemble: Ensemble) -> bool:
    """Whether harmonic propagation is sure of nearly all rows of every class.

    Without gaps between the classes, its walks forget where they began, and it is sure only next to the seeds.
    """
    work, problem, recipe = ensemble.work, ensemble.problem, ensemble.problem.recipe.candidates

    def tally(block: int) -> np.ndarray:
        sums = np.zeros((2, classes))
        for _, (scores,), reached in models.score(block):
            labels, sureness = scores[reached].argmax(1), np.exp(scores[reached].max(1))
            sums += [np.bincount(labels, weights, classes) for weights in (None, sureness)]
        return sums

    classes, training = problem.classes, TrainingLabels.of_seeds(problem.seeds)
    with work.scratch() as scratch:
        (models,) = ensemble.fit([training], ensemble.geometry(None, scratch), scratch, ["harmonic"])
        rows, sureness = np.sum(work.map(tally, range(len(problem.dataset.features))), 0)
    shares = rows / rows.sum()
    return bool((sureness >= recipe.sureness * rows).all() and shares.min() * len(shares) >= recipe.least_share)
