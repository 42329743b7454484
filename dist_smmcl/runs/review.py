"""A second look at a run: each seed is judged by learners that were not shown it, and withheld rows by the teachers.

It uses the default's learners and teachers whatever the run's method, and is computed only when it is asked for.
"""

import numpy as np
from msgspec import Struct

from dist_smmcl.cluster.blocks import by_block
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import make_settings
from dist_smmcl.curriculum.auto import AutoParts
from dist_smmcl.curriculum.loop import merge_assessments
from dist_smmcl.curriculum.methods import SHARES, build_problem
from dist_smmcl.graph.hops import components
from dist_smmcl.learners.cross_validation import CrossValidation, fit_cross_validation, make_folds, stratified, without
from dist_smmcl.learners.ensemble import Ensemble, Learners
from dist_smmcl.learners.fusion import softmax
from dist_smmcl.learners.problem import Problem
from dist_smmcl.runs.record import SEED, STATUSES, Run
from dist_smmcl.store import ArrayWriter, Ref, fingerprint

FOLDS = 5
_SHARED_SETTINGS = "n_neighbors", "recall", "stretch", "dtype", "random_state"


class Verdicts(Struct, frozen=True):
    """On every seed that is not in the audit."""

    seeds: Ref
    """Positions. The other arrays follow them."""
    suspicion: Ref
    """The log odds against the seed's own label; NaN for a class's only seed."""
    rival: Ref
    """The likeliest other class, or -1."""


class Trial(Struct, frozen=True):
    """Withheld rows, and the graph that they were judged on."""

    difficulty: Ref
    """The share of all candidates that the teachers find easier."""
    wrong: Ref
    components: int
    mean_hops: float
    edges_per_row: float


def judge_seeds(work: Workspace, run: Run) -> Verdicts:
    def build(writer: ArrayWriter) -> Verdicts:
        problem, taught, validation = _posed(work, run)
        seeds, bounds, labels = np.flatnonzero(problem.seeds >= 0), problem.dataset.bounds, problem.seeds
        suspicion, rival = np.full(len(seeds), np.nan, np.float32), np.full(len(seeds), -1, np.int16)
        weights = validation.inverse_temperature * np.array(validation.weights)

        def judge(learners: Learners, block: int, rows: np.ndarray, own: np.ndarray) -> np.ndarray:
            verdicts: list[np.ndarray] = []
            for _, scores, _ in learners.score(block, rows):
                probabilities = softmax(np.tensordot(weights[: len(scores)], scores, 1)) + 1e-300
                given, own = (np.arange(len(probabilities)), own[: len(probabilities)]), own[len(probabilities) :]
                kept, probabilities[given] = probabilities[given], 0
                verdicts.append(np.stack([np.log(probabilities.sum(1) / kept), probabilities.argmax(1)]))
            return np.hstack(verdicts)

        with work.scratch() as kept, work.timed("suspects"):
            ensemble, checked = Ensemble(work, problem, kept), stratified(labels, problem.random_keys())
            for fold in (np.sort(checked[fold::FOLDS]) for fold in range(min(FOLDS, len(checked)))):
                with work.scratch() as scratch:
                    training = validation.training(without(labels, fold))
                    (learners,) = ensemble.fit(problem.graphs[0], [training], None, scratch)
                    parts = [(block, fold[part]) for block, part in enumerate(by_block(fold, bounds)) if len(part)]
                    tasks = [(learners, block, rows - bounds[block], labels[rows]) for block, rows in parts]
                    odds, rivals = np.hstack(work.map(judge, *zip(*tasks, strict=True)))
                at = np.searchsorted(seeds, fold)
                suspicion[at], rival[at] = odds, taught[rivals.astype(int)]
        return Verdicts(writer.put(seeds), writer.put(suspicion), writer.put(rival))

    return work.stage("verdicts", fingerprint(run.key), Verdicts, build)


def try_teachers(work: Workspace, run: Run) -> Trial:
    """Rank the audit rows by difficulty, beside the run's own errors on them; without an audit, folds of the seeds."""

    def build(writer: ArrayWriter) -> Trial:
        problem, _, validation = _posed(work, run)
        graph, audit = problem.graphs[0], run.audit.get()
        with work.timed("teachers"):
            if len(audit) and run.estimate is not None:
                difficulty, wrong = _first_round(work, problem, validation, audit)[0], ~run.estimate.right.get()
            else:
                folds = make_folds(problem.seeds, problem.random_keys(), FOLDS)
                tried = [_first_round(work, problem.withholding(fold), validation, fold) for fold in folds]
                difficulty, labels = np.hstack([np.zeros((2, 0)), *tried])
                wrong = labels != problem.seeds[np.concatenate([np.zeros(0, int), *folds])]
            parts = int(work.call(lambda: components(graph).max())) + 1
            edges = sum(work.map(lambda block: int(block.indptr.get()[-1]), graph.weights))
        return Trial(writer.put(difficulty), writer.put(wrong), parts, problem.hops.mean_hops, edges / run.dataset.size)

    return work.stage("trial", fingerprint(run.key), Trial, build)


def can_review(run: Run) -> bool:
    return bool(run.dataset.names or run.dataset.given) and len(np.setdiff1d(training_seeds(run), -1)) > 1


def training_seeds(run: Run) -> np.ndarray:
    """Return the class of each position that the run learned from, and -1 elsewhere."""
    labels = np.concatenate([block.labels() for block in run.scores])
    return without(np.where(run.status.get() == STATUSES.index(SEED), labels, np.int16(-1)), run.audit.get())


def _posed(work: Workspace, run: Run) -> tuple[Problem, np.ndarray, CrossValidation]:
    """Return the default's problem for the run's seeds, the run's number for each of its classes, and its rehearsal."""
    settings, seeds = run.settings, training_seeds(run)
    if (settings.preset, settings.method) != ("auto", "smmcl"):
        settings = make_settings(**{name: getattr(settings, name) for name in _SHARED_SETTINGS})
    taught, seeds[seeds >= 0] = np.unique(seeds[seeds >= 0], return_inverse=True)
    problem = build_problem(work, run.dataset, settings, seeds, len(taught), None)
    with work.scratch() as scratch:
        validation = work.stage(
            "cross-validation",
            problem.key,
            CrossValidation,
            lambda writer: fit_cross_validation(Ensemble(work, problem, scratch), writer),
        )
    return problem, taught, validation


def _first_round(work: Workspace, problem: Problem, validation: CrossValidation, rows: np.ndarray) -> np.ndarray:
    """Return the difficulty and the label that `rows` have before any row is learned, shape (2, rows)."""
    with work.scratch() as scratch:
        parts = AutoParts(Ensemble(work, problem, scratch), validation, SHARES)
        first, ease = parts.begin(scratch), np.zeros(len(problem.seeds), np.float32)
        if first.finished:
            return np.stack([np.ones(len(rows)), first.labels.get()[rows]])
        curriculum, _ = merge_assessments(work, parts.teach(first, scratch), problem.settings, scratch)
        ease[curriculum.candidates] = curriculum.ease
        harder = np.searchsorted(np.sort(curriculum.ease), ease[rows]) / len(curriculum.ease)
        return np.stack([1 - harder, first.labels.get()[rows]])
