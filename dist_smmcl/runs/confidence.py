"""Calibrating the default's confidence to the accuracy that withheld rows and a relabelling lead one to expect."""

from dataclasses import replace

import numpy as np

from dist_smmcl.cluster.blocks import gathered, spans, take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Round
from dist_smmcl.curriculum.methods import run_short
from dist_smmcl.learners.calibration import Calibration, fit_seeded_chance, power_for
from dist_smmcl.learners.problem import Problem, class_counts
from dist_smmcl.learners.scores import FEWEST_KEPT
from dist_smmcl.learners.support import Support
from dist_smmcl.learners.validation import Validation
from dist_smmcl.runs.estimate import Withheld, is_small


def calibrate(
    work: Workspace,
    problem: Problem,
    last: Round,
    validation: Validation,
    support: Support,
    withheld: Withheld | None,
    right: np.ndarray,
    expected: float | None = None,
) -> Calibration:
    """`right` says which `withheld` rows were labelled rightly. An `expected` accuracy replaces the relabelling."""
    recipe, scores = problem.recipe.confidence, last.scores
    rows = problem.sample(recipe.rows)
    bounds = problem.dataset.bounds
    of_rows = take(work, support.values.block, bounds, rows)
    seeded = fit_seeded_chance(support.withheld_values, of_rows, problem.recipe.support)
    calibration = Calibration(1.0, seeded.tolist(), support.far)
    if not len(rows):
        return calibration
    top = take(work, lambda block: scores[block].probabilities.get()[:, :FEWEST_KEPT], bounds, rows)
    weights = problem.copies.counts(rows) * calibration.seeded_chance(of_rows)
    per_class = max((problem.distinct_seeds() >= 0).sum() / problem.classes, 1)

    # Each estimate is of the accuracy on rows of seeded classes, and weighs as much as so many rows.
    confidence = np.average(top[:, 0], weights=weights)
    estimates = [(confidence, recipe.confidence_rows)]
    if withheld is not None and withheld.basis == "audit":
        of_audit = take(work, support.values.block, bounds, problem.copies.originals_of(withheld.positions))
        seeded_rows = calibration.seeded_chance(of_audit).sum()
        estimates.append((min(right.sum() / seeded_rows, 1), len(right)))
    elif withheld is not None:
        surer = max(confidence - withheld.probabilities[:, 0].mean(), 0)
        gain = recipe.earned_share * surer + recipe.gain_of_all_seeds * (1 - right.mean()) / per_class
        estimates.append((min(right.mean() + gain, 1), len(right)))
    if len(right) < recipe.enough_withheld:
        counts = np.maximum(class_counts(problem.real_seeds(), problem.classes), 1)
        expected = expected or relabelled_accuracy(work, problem, last, validation, rows, weights, counts)
        estimates.append((expected, recipe.agreement_rows))
    values, counts = np.transpose(estimates)
    accuracy = min(np.average(values, weights=counts), max(confidence, 1 - 1 / counts.sum()))
    return Calibration(power_for(top, weights, problem.classes, accuracy), calibration.seeded, support.far)


def relabelled_accuracy(
    work: Workspace,
    problem: Problem,
    last: Round,
    validation: Validation,
    rows: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
) -> float:
    """Estimate accuracy by how many `rows` keep their labels when other rows, as labelled now, replace the seeds.

    Each class gets its `counts` of those. That needs no true labels. The share errs on the high side, since the new
    seeds repeat the run's own mistakes.
    """
    labels, recipe = gathered(work, last.labels), problem.recipe.confidence
    relabellings = recipe.relabellings if is_small(problem) else 1
    free = _first_of_each_class(np.where(problem.real_seeds() < 0, labels, -1), problem, relabellings * counts)
    turns = (np.arange(len(free)) - np.searchsorted(labels[free], labels[free])) // counts[labels[free]]
    kept, counted = 0.0, 0.0
    for turn in range(relabellings):
        seeds, drawn = np.full(len(labels), -1, np.int16), free[turns == turn]
        seeds[drawn] = labels[drawn]
        given = np.flatnonzero(problem.seeds >= 0)
        lacking = given[~np.isin(problem.seeds[given], labels[drawn])]  # a class with too few rows
        seeds[lacking] = problem.seeds[lacking]
        with work.scratch() as scratch:
            other = replace(problem, prior_weights=None, priors=None).with_seeds(work, seeds)
            again = take(work, run_short(work, other, validation, scratch).labels.block, other.dataset.bounds, rows)
        inferred = weights * (seeds[rows] < 0)
        kept += inferred @ (again == labels[rows])
        counted += inferred.sum()
    power = np.clip(recipe.power_per_hop * problem.hops.mean_hops, 1, recipe.most_power)
    return float(((kept + 0.5) / (counted + 1)) ** power)


def _first_of_each_class(labels: np.ndarray, problem: Problem, counts: np.ndarray) -> np.ndarray:
    """Return up to `counts` random positions with each label, class after class."""

    def first(rows: np.ndarray) -> np.ndarray:
        rows = rows[np.lexsort((problem.keys[rows], labels[rows]))]
        return rows[np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows]) < counts[labels[rows]]]

    blocks = spans(problem.dataset.bounds)
    sizes = sum(class_counts(labels[own], problem.classes) for own in blocks)
    chances = np.append((4 * counts + 40) / np.maximum(sizes, 1), -1)  # enough beyond any doubt
    return first(
        np.concatenate([np.flatnonzero(problem.keys[own] <= chances[labels[own]]) + own.start for own in blocks])
    )
