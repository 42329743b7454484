"""Scoring a run on labelled rows that it was not shown."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import make_settings
from dist_smmcl.curriculum.loop import Round
from dist_smmcl.curriculum.methods import Solved, run_short
from dist_smmcl.learners.baselines import propagate
from dist_smmcl.learners.cross_validation import FOLDS, make_folds, without
from dist_smmcl.learners.ensemble import RIDGE_SEEDS, draw
from dist_smmcl.learners.kernel_ridge import fit_ridge
from dist_smmcl.learners.problem import Problem
from dist_smmcl.runs.accuracy import Accuracy, Basis, Estimate
from dist_smmcl.store import ArrayWriter

CURRICULUM_FOLDS, CURRICULUM_VALUES = 5, 300_000
"""Up to this many rows × classes, each fold runs a curriculum of its own. Beyond, the rehearsal's figure is used."""
LAPLACE_VALUES = 8_000_000
"""Up to this many rows × classes, or with an audit, Laplace learning is run for comparison."""
NOT_RUN = -2


def estimate_accuracy(
    work: Workspace, problem: Problem, solved: Solved, audit: np.ndarray, answers: np.ndarray, writer: ArrayWriter
) -> Estimate | None:
    """Score the run on the `audit` positions, whose classes are `answers`; without any, on folds of the seeds."""
    validation, seeds, plan, size = solved.validation, problem.seeds, work.plan, len(problem.seeds) * problem.classes
    basis: Basis
    if len(audit):
        basis, (labels, confidence) = "audit", _verdicts(solved.last, audit)
        others = _other_methods(work, problem, audit)
    elif validation is None or not len(validation.withheld.get()):
        return None
    elif size <= CURRICULUM_VALUES:

        def run_fold(fold: np.ndarray) -> np.ndarray:
            inner, rest = Workspace.inside_task(plan), problem.withholding(fold)
            ours = _verdicts(run_short(inner, rest, validation), fold)
            return np.vstack([ours, _other_methods(inner, rest, fold)])

        folds = make_folds(problem.real_seeds(), problem.random_keys(), CURRICULUM_FOLDS)
        basis, answers, results = "seeds", seeds[np.concatenate(folds)], np.hstack(work.map(run_fold, folds))
        (labels, confidence), others = results[:2], results[2:]
    else:
        basis, answers = "seeds before the curriculum", seeds[validation.withheld.get()]
        labels, confidence = validation.labels.get(), validation.confidence.get()
        others = np.full((2, len(answers)), NOT_RUN)
        if size <= LAPLACE_VALUES:
            folds = make_folds(problem.real_seeds(), problem.random_keys(), FOLDS)
            others[0] = np.hstack(
                [_laplace(work, replace(problem, seeds=without(seeds, fold)), fold) for fold in folds]
            )
        if validation.supervised is not None:
            others[1] = validation.supervised.get()

    right = (np.vstack([labels, others]) == answers) & (answers >= 0)
    laplace, supervised = (
        None if NOT_RUN in each else Accuracy.of(hits) for each, hits in zip(others, right[1:], strict=True)
    )
    return Estimate(
        basis, len(answers), Accuracy.of(right[0]), laplace, supervised, writer.put(right[0]), writer.put(confidence)
    )


def _verdicts(last: Round, rows: np.ndarray) -> np.ndarray:
    """Return the label and the confidence of some rows, shape (2, rows)."""
    return np.stack([last.labels.get()[rows], last.confidence.get()[rows]])


def _other_methods(work: Workspace, problem: Problem, rows: np.ndarray) -> np.ndarray:
    """Return the labels that Laplace learning and kernel ridge regression give `rows`, shape (2, rows)."""
    return np.stack([_laplace(work, problem, rows), _supervised(work, problem, rows)])


def _laplace(work: Workspace, problem: Problem, rows: np.ndarray) -> np.ndarray:
    if problem.settings.method == "laplace":
        return np.full(len(rows), NOT_RUN)
    laplace = structs.replace(problem.settings, method="laplace", tolerance=make_settings(method="laplace").tolerance)
    with work.scratch() as writer:
        posed = replace(problem, settings=laplace, graphs=[problem.joint_graph(work, writer)])
        return propagate(work, posed, writer).labels.get()[rows]


def _supervised(work: Workspace, problem: Problem, rows: np.ndarray) -> np.ndarray:
    if not problem.dataset.names:
        return np.full(len(rows), NOT_RUN)
    seeds, features = (
        draw(np.flatnonzero(problem.seeds >= 0), problem.random_keys(), RIDGE_SEEDS),
        problem.dataset.features,
    )
    points = take(work, lambda block: features[block].get(), problem.dataset.bounds, np.append(seeds, rows))
    ridge = fit_ridge(points[: len(seeds)], problem.seeds[seeds], np.ones(len(seeds)), problem.classes, None)
    return ridge(points[len(seeds) :]).argmax(1)
