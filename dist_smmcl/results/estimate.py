"""Scoring a run on labelled rows that it was not shown."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.plan import Plan
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.baselines import propagate
from dist_smmcl.curriculum.learners import RIDGE_SEEDS, luckiest
from dist_smmcl.curriculum.loop import Round
from dist_smmcl.curriculum.methods import Solved, run_method
from dist_smmcl.curriculum.problem import Problem
from dist_smmcl.curriculum.rehearsal import FOLDS, Rehearsal, make_folds, without
from dist_smmcl.curriculum.ridge import fit_ridge
from dist_smmcl.graph.laplacian import combine
from dist_smmcl.results.accuracy import Accuracy, Basis, Estimate
from dist_smmcl.settings import make_settings
from dist_smmcl.store import Shelf

WHOLE_FOLDS = 5
WHOLE_FOLD_ROWS, WHOLE_FOLD_SEEDS = 20_000, 400
"""Up to these sizes each fold runs the whole loop. Beyond, that costs too much or adds too little."""
LAPLACE_VALUES = 10_000_000
"""Up to this many rows × classes, or with an audit, Laplace learning is run for comparison."""


def estimate_accuracy(
    work: Workspace, problem: Problem, solved: Solved, audit: np.ndarray, answers: np.ndarray, shelf: Shelf
) -> Estimate | None:
    """Score the run on the `audit` positions, whose classes are `answers`; without any, on folds of the seeds."""
    rehearsal, seeds, plan = solved.rehearsal, problem.seeds, work.plan
    basis: Basis
    if len(audit):
        basis, folds = "audit", [audit]
        labels, confidence = _verdicts(work, problem, solved.last, audit)
        right = (labels == answers) & (labels >= 0)
    elif rehearsal is None or not len(rehearsal.withheld.get()):
        return None
    elif len(seeds) <= WHOLE_FOLD_ROWS and (seeds >= 0).sum() <= WHOLE_FOLD_SEEDS:
        basis, folds = "seeds", make_folds(seeds, problem.luck(), WHOLE_FOLDS)
        labels, confidence = np.hstack(work.map(lambda fold: _whole_fold(plan, problem, rehearsal, fold), folds))
        right = labels == seeds[np.concatenate(folds)]
    else:
        basis, folds = "seeds before the curriculum", make_folds(seeds, problem.luck(), FOLDS)
        right, confidence = rehearsal.right.get(), rehearsal.confidence.get()
    truth = answers if len(audit) else seeds[np.concatenate(folds)]
    others = [replace(problem, seeds=without(seeds, fold)) for fold in folds]

    def score(predict: Callable[[Workspace, Problem, np.ndarray], np.ndarray]) -> Accuracy:
        labels = np.concatenate([predict(work, other, fold) for other, fold in zip(others, folds, strict=True)])
        return Accuracy.of((labels == truth) & (labels >= 0))

    affordable = len(audit) or len(seeds) * problem.classes <= LAPLACE_VALUES
    laplace = score(_laplace) if affordable and problem.settings.method != "laplace" else None
    supervised = score(_supervised) if problem.dataset.names else None
    return Estimate(basis, len(right), Accuracy.of(right), laplace, supervised, shelf.put(right), shelf.put(confidence))


def _verdicts(work: Workspace, problem: Problem, last: Round, rows: np.ndarray) -> np.ndarray:
    """Return the label and the confidence of some rows, shape (2, rows)."""
    scores = last.scores
    return take(
        work,
        lambda block: np.column_stack([scores[block].labels(), scores[block].probabilities.get()[:, 0]]),
        problem.dataset.bounds,
        rows,
    ).T


def _whole_fold(plan: Plan, problem: Problem, rehearsal: Rehearsal, fold: np.ndarray) -> np.ndarray:
    work, rest = Workspace.inside_task(plan), problem.withholding(fold)
    return _verdicts(work, rest, run_method(work, rest, rehearsal).last, fold)


def _laplace(work: Workspace, problem: Problem, rows: np.ndarray) -> np.ndarray:
    settings = structs.replace(problem.settings, method="laplace", tolerance=make_settings(method="laplace").tolerance)
    with work.scratch() as shelf:
        graph = problem.graphs[0] if settings.preset == "auto" else combine(work, problem.graphs, shelf)
        return _verdicts(
            work, problem, propagate(work, replace(problem, settings=settings, graphs=[graph]), shelf), rows
        )[0]


def _supervised(work: Workspace, problem: Problem, rows: np.ndarray) -> np.ndarray:
    features, classes = problem.dataset.features, problem.classes
    seeds = luckiest(np.flatnonzero(problem.seeds >= 0), problem.luck(), RIDGE_SEEDS)
    points = take(work, lambda block: features[block].get(), problem.dataset.bounds, np.concatenate([seeds, rows]))
    return fit_ridge(points[: len(seeds)], problem.seeds[seeds], np.ones(len(seeds)), classes, None)(
        points[len(seeds) :]
    ).argmax(1)
