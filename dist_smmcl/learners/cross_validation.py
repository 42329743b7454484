"""Cross-validation on the seeds, before the curriculum starts: it fits the fusion, and finds doubtful seeds."""

import numpy as np
from msgspec import Struct

from dist_smmcl.cluster.blocks import by_block
from dist_smmcl.learners.ensemble import Ensemble, Learners, TrainingLabels
from dist_smmcl.learners.fusion import USUAL_WEIGHTS, fit_fusion, softmax
from dist_smmcl.learners.kernel_ridge import StoredRidge
from dist_smmcl.store import ArrayWriter, Ref

FOLDS = 3
ENOUGH_WITHHELD, MOST_WITHHELD = 1000, 2000
SUSPICION, LEAST_TRUST = 0.5, 0.02


class CrossValidation(Struct, frozen=True):
    weights: list[float]
    """Of the learners."""
    inverse_temperature: float
    """The inverse temperature that makes the fused scores probabilities."""
    withheld: Ref
    """Positions, fold after fold. The arrays below follow them."""
    labels: Ref
    """As predicted."""
    confidence: Ref
    trust: Ref
    """The weight of each seed: low if learners that are usually right found its label unlikely."""
    supervised: Ref | None = None
    """The labels that the kernel ridge alone predicted."""
    ridge: StoredRidge | None = None
    """That of the first fold."""

    def training(self, seeds: np.ndarray, prior_weights: np.ndarray | None = None) -> TrainingLabels:
        training = TrainingLabels.of_seeds(seeds, prior_weights)
        training.weights[self.withheld.get()] *= self.trust.get()
        return training


def fit_cross_validation(ensemble: Ensemble, writer: ArrayWriter) -> CrossValidation:
    """Score the learners on seeds that they were not shown."""
    problem, work = ensemble.problem, ensemble.work
    seeds, folds = problem.seeds, make_folds(problem.real_seeds(), ensemble.random_keys, FOLDS)
    if not folds:
        rows, values = writer.put(np.zeros(0, int)), writer.put(np.zeros(0))
        return CrossValidation(USUAL_WEIGHTS.tolist(), 1.0, rows, rows, values, values)

    def score(learners: Learners, block: int, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([scores for _, scores, _ in learners.score(block, rows)], 1)

    with work.scratch() as scratch:
        trainings, tasks = [TrainingLabels.of_seeds(without(seeds, fold), problem.prior_weights) for fold in folds], []
        fitted = ensemble.fit(problem.graphs[0], trainings, None, scratch)
        ridge = fitted[0].ridge and fitted[0].ridge.get().written(writer)
        for learners, fold in zip(fitted, folds, strict=True):
            parts = enumerate(by_block(fold, ensemble.bounds))
            tasks += [(learners, block, fold[part] - ensemble.bounds[block]) for block, part in parts if len(part)]
        scores = np.concatenate(work.map(score, *zip(*tasks, strict=True)), 1)
    withheld = np.concatenate(folds)
    labels = seeds[withheld]
    weights, inverse_temperature = fit_fusion(scores, labels)
    probabilities = softmax(np.tensordot((inverse_temperature * weights).astype(scores.dtype), scores, 1))
    right, own = probabilities.argmax(1) == labels, probabilities[np.arange(len(labels)), labels] + 1e-30
    trust = np.maximum(own / (own + SUSPICION * right.mean() ** 3 / problem.classes), LEAST_TRUST)
    kept = [writer.put(array) for array in (withheld, probabilities.argmax(1), probabilities.max(1), trust)]
    supervised = writer.put(scores[0].argmax(1)) if ensemble.uses_features else None
    return CrossValidation(weights.tolist(), inverse_temperature, kept[0], kept[1], kept[2], kept[3], supervised, ridge)


def make_folds(seeds: np.ndarray, random_keys: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the ascending positions of each fold, stratified by class. A class's only seed is never withheld.

    With many seeds, fewer and smaller folds are enough.
    """
    rows = stratified(seeds, random_keys)
    count = max(count, -(-len(rows) // MOST_WITHHELD))
    needed = min(count, -(-ENOUGH_WITHHELD * count // max(len(rows), 1)), len(rows))
    return [np.sort(rows[fold::count]) for fold in range(needed)]


def stratified(seeds: np.ndarray, random_keys: np.ndarray) -> np.ndarray:
    """Return the seeds that can be withheld, class by class, so that every k-th of them makes a fold."""
    rows = np.flatnonzero(seeds >= 0)
    rows = rows[np.bincount(seeds[rows])[seeds[rows]] > 1]
    return rows[np.lexsort((random_keys[rows], seeds[rows]))]


def without(seeds: np.ndarray, withheld: np.ndarray) -> np.ndarray:
    rest = seeds.copy()
    rest[withheld] = -1
    return rest
