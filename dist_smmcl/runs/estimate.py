"""Scoring a run on labelled rows that it was not shown."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import make_settings
from dist_smmcl.curriculum import baselines
from dist_smmcl.curriculum.loop import Round
from dist_smmcl.curriculum.methods import METHODS, Solved, method_of, run_short
from dist_smmcl.learners.folds import Split, cross_validate, make_folds
from dist_smmcl.learners.problem import Problem, draw
from dist_smmcl.linalg.kernel_ridge import fit_ridge
from dist_smmcl.runs.accuracy import Accuracy, Basis, Estimate
from dist_smmcl.store import ArrayWriter

CURRICULUM_FOLDS, CURRICULUM_VALUES = 5, 300_000
"""Up to this many rows × classes, each fold runs a curriculum of its own. Beyond, the fusion's folds are used."""
LAPLACE_VALUES = 8_000_000
"""Up to this many rows × classes, or with an audit, Laplace learning is run for comparison."""
NOT_RUN = -2


def estimate_accuracy(
    work: Workspace, problem: Problem, solved: Solved, audit: np.ndarray, answers: np.ndarray, writer: ArrayWriter
) -> Estimate | None:
    """Score the run on the `audit` positions, whose classes are `answers`; without any, on folds of the seeds."""
    validation, plan, size = solved.validation, work.plan, len(problem.seeds) * problem.classes
    basis: Basis
    if len(audit):
        basis, verdicts = "audit", _verdicts(work, problem, solved.last, audit)
    elif validation is None or not len(validation.withheld.get()):
        return None
    elif size <= CURRICULUM_VALUES:

        def run_fold(split: Split) -> np.ndarray:
            inner, rest = Workspace.inside_task(plan), problem.with_seeds(split.seeds)
            return _verdicts(inner, rest, run_short(inner, rest, validation), split.withheld)

        folds = make_folds(problem, CURRICULUM_FOLDS)
        basis, answers = "seeds", problem.seeds[np.concatenate(folds)]
        verdicts = cross_validate(problem, folds, lambda splits: work.map(run_fold, splits))
    else:

        def laplace_folds(splits: list[Split]) -> list[np.ndarray]:
            return [_laplace(work, replace(problem, seeds=split.seeds), split.withheld) for split in splits]

        basis, answers = "seeds before the curriculum", problem.seeds[validation.withheld.get()]
        verdicts = np.full((len(answers), 4), NOT_RUN, float)
        verdicts[:, 0], verdicts[:, 1] = validation.confidence.get(), validation.labels.get()
        if size <= LAPLACE_VALUES:
            folds = make_folds(problem, problem.recipe.fusion.folds)
            verdicts[:, 2] = cross_validate(problem, folds, laplace_folds, at_once=1)
        if "ridge" in validation.alone:
            verdicts[:, 3] = validation.alone["ridge"].get()

    confidence, *labels = verdicts.T
    right = (np.array(labels) == answers) & (answers >= 0)
    ours, laplace, supervised = (
        None if NOT_RUN in each else Accuracy.of(hits) for each, hits in zip(labels, right, strict=True)
    )
    assert ours is not None
    return Estimate(basis, len(answers), ours, laplace, supervised, writer.put(right[0]), writer.put(confidence))


def _verdicts(work: Workspace, problem: Problem, last: Round, rows: np.ndarray) -> np.ndarray:
    """Return each row's confidence and label, and the labels that Laplace learning and kernel ridge give it."""
    ours = last.confidence.get()[rows], last.labels.get()[rows]
    return np.column_stack([*ours, _laplace(work, problem, rows), _supervised(work, problem, rows)])


def _laplace(work: Workspace, problem: Problem, rows: np.ndarray) -> np.ndarray:
    if method_of(problem.settings) is METHODS["laplace"]:
        return np.full(len(rows), NOT_RUN)
    settings = structs.replace(problem.settings, tolerance=make_settings(method="laplace").tolerance)
    with work.scratch() as writer:
        last = baselines.propagate(work, replace(problem, settings=settings), baselines.laplace, writer)
        return last.labels.get()[rows]


def _supervised(work: Workspace, problem: Problem, rows: np.ndarray) -> np.ndarray:
    if not problem.dataset.names:
        return np.full(len(rows), NOT_RUN)
    recipe, features = problem.recipe.ridge, problem.dataset.features
    seeds = draw(np.flatnonzero(problem.seeds >= 0), problem.random_keys(), recipe.most_seeds)
    points = take(work, lambda block: features[block].get(), problem.dataset.bounds, np.append(seeds, rows))
    ridge = fit_ridge(points[: len(seeds)], problem.seeds[seeds], np.ones(len(seeds)), problem.classes, recipe)
    return ridge(points[len(seeds) :]).argmax(1)
