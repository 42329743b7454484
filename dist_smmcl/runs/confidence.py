"""Calibrating the default's confidence to the accuracy that withheld rows and a relabelling lead one to expect."""

from dataclasses import replace

import numpy as np

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Round
from dist_smmcl.curriculum.methods import run_short
from dist_smmcl.learners.calibration import Calibration, fit_seeded_chance, power_for
from dist_smmcl.learners.problem import Problem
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
    seeded = fit_seeded_chance(support.withheld_values, support.values[rows], problem.recipe.support)
    calibration = Calibration(1.0, seeded.tolist(), support.far)
    if not len(rows):
        return calibration
    top = take(work, lambda block: scores[block].probabilities.get()[:, :FEWEST_KEPT], problem.dataset.bounds, rows)
    chances = calibration.seeded_chance(support.values[rows])
    weights = problem.copies[rows] * chances
    per_class = max((problem.distinct_seeds() >= 0).sum() / problem.classes, 1)

    # Each estimate is of the accuracy on rows of seeded classes, and weighs as much as so many rows.
    confidence = np.average(top[:, 0], weights=weights)
    estimates = [(confidence, recipe.confidence_rows)]
    if withheld is not None and withheld.basis == "audit":
        seeded_rows = calibration.seeded_chance(support.values[problem.originals[withheld.positions]]).sum()
        estimates.append((min(right.sum() / seeded_rows, 1), len(right)))
    elif withheld is not None:
        surer = max(confidence - withheld.probabilities[:, 0].mean(), 0)
        gain = recipe.earned_share * surer + recipe.gain_of_all_seeds * (1 - right.mean()) / per_class
        estimates.append((min(right.mean() + gain, 1), len(right)))
    if len(right) < recipe.enough_withheld:
        counts = np.maximum(np.bincount(problem.real_seeds() + 1, minlength=problem.classes + 1)[1:], 1)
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
    labels, recipe = last.labels.get(), problem.recipe.confidence
    free = np.flatnonzero((labels >= 0) & (problem.real_seeds() < 0))
    free = free[np.lexsort((problem.keys[free], labels[free]))]
    turns = (np.arange(len(free)) - np.searchsorted(labels[free], labels[free])) // counts[labels[free]]
    kept, counted = 0.0, 0.0
    for turn in range(recipe.relabellings if is_small(problem) else 1):
        seeds, drawn = np.full(len(labels), -1, np.int16), free[turns == turn]
        seeds[drawn] = labels[drawn]
        lacking = ~np.isin(problem.seeds, labels[drawn]) & (problem.seeds >= 0)  # a class with too few rows
        seeds[lacking] = problem.seeds[lacking]
        with work.scratch() as scratch:
            other = replace(problem, prior_weights=None, priors=None).with_seeds(seeds)
            again = run_short(work, other, validation, scratch).labels.get()[rows]
        inferred = weights * (seeds[rows] < 0)
        kept += inferred @ (again == labels[rows])
        counted += inferred.sum()
    power = np.clip(recipe.power_per_hop * problem.hops.mean_hops, 1, recipe.most_power)
    return float(((kept + 0.5) / (counted + 1)) ** power)
