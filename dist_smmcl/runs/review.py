"""A second look at a run: each seed is judged by learners that were not shown it, and withheld rows by the teachers.

It uses the default's learners and teachers whatever the run's method, and is computed only when it is asked for.
"""

import numpy as np
from msgspec import Struct

from dist_smmcl.cluster.blocks import gathered, take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import make_settings
from dist_smmcl.curriculum.auto import AutoParts
from dist_smmcl.curriculum.loop import merge_assessments
from dist_smmcl.curriculum.methods import METHODS, build_problem, method_of, validated
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.graph.hops import components
from dist_smmcl.learners.ensemble import Ensemble
from dist_smmcl.learners.fold_models import FoldModels
from dist_smmcl.learners.folds import Split, cross_validate, make_folds
from dist_smmcl.learners.problem import Problem, without
from dist_smmcl.learners.scores import labels_of
from dist_smmcl.learners.validation import Validation, score_rows
from dist_smmcl.runs.record import Run, Status
from dist_smmcl.store import ArrayWriter, Ref, fingerprint

FOLDS = 5
_SHARED_SETTINGS = "n_neighbors", "search", "recall", "stretch", "dtype", "random_state"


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
        problem, taught, validation = _default_problem(work, run)
        fusion, labels = validation.fusion, training_seeds(run)

        def judge(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
            probabilities = fusion.probabilities(dict(zip(names, scores.astype(float), strict=True))) + 1e-300
            given = np.arange(len(labels)), labels
            own = probabilities[given]
            probabilities[given] = 0
            return np.column_stack([np.log(probabilities.sum(1) / own), probabilities.argmax(1)])

        def predict(splits: list[Split]) -> list[np.ndarray]:
            with work.scratch() as scratch:
                trainings = [validation.training(problem, split.seeds) for split in splits]
                fitted = ensemble.fit(trainings, ensemble.geometry(None, scratch), scratch, fusion.weights)
                return score_rows(work, fitted, [split.withheld for split in splits], problem.seeds, judge)

        suspicion, rival = np.full(len(labels), np.nan, np.float32), np.full(len(labels), -1, np.int16)
        with work.scratch() as kept, work.timed("suspects"):
            ensemble = Ensemble(work, problem, kept)
            names = [name for name in ensemble.learners if name in fusion.weights]
            if folds := make_folds(problem, FOLDS, complete=True):
                odds, rivals = cross_validate(problem, folds, predict, at_once=1).T
                checked = np.concatenate(folds)
                suspicion[checked] = odds
                rival[checked] = taught[rivals.astype(int)]
        # A copy shares the verdict on the seed that stands for it, unless it contradicts that one.
        seeds, judged = np.flatnonzero(labels >= 0), np.arange(len(labels))
        judged[problem.near_copies[0]] = problem.near_copies[1]
        judged = judged[problem.copies.originals_of(seeds)]
        contradicts = labels[seeds] != taught[problem.seeds[judged]]
        suspicion = np.where(contradicts, np.nan_to_num(-suspicion[judged]), suspicion[judged])
        rival = np.where(contradicts, taught[problem.seeds[judged]], rival[judged])
        return Verdicts(writer.put(seeds), writer.put(suspicion), writer.put(rival))

    return work.stage("verdicts", fingerprint(run.key), Verdicts, build)


def try_teachers(work: Workspace, run: Run) -> Trial:
    """Rank the audit rows by difficulty, beside the run's own errors on them; without an audit, folds of the seeds."""

    def build(writer: ArrayWriter) -> Trial:
        problem, _, validation = _default_problem(work, run)
        graph, audit = problem.graphs.all[0], run.audit.get()

        def predict(splits: list[Split]) -> list[np.ndarray]:
            return [
                _first_round(work, problem.with_seeds(work, each.seeds), validation, each.withheld) for each in splits
            ]

        difficulty, wrong = np.zeros(0), np.zeros(0, bool)
        with work.timed("teachers"):
            if len(audit) and run.estimate is not None:
                difficulty, wrong = (
                    _first_round(work, problem, validation, problem.copies.originals_of(audit))[:, 0],
                    ~run.estimate.right.get(),
                )
            elif folds := make_folds(problem, FOLDS):
                difficulty, labels = cross_validate(problem, folds, predict, at_once=1).T
                wrong = labels != problem.seeds[np.concatenate(folds)]
            parts = int(work.call(lambda: components(graph).max())) + 1
            edges = sum(work.map(lambda block: int(block.indptr.get()[-1]), graph.weights))
        return Trial(writer.put(difficulty), writer.put(wrong), parts, problem.hops.mean_hops, edges / run.dataset.size)

    return work.stage("trial", fingerprint(run.key), Trial, build)


def can_review(run: Run) -> bool:
    return isinstance(run.dataset, Dataset) and len(np.setdiff1d(training_seeds(run), -1)) > 1


def training_seeds(run: Run) -> np.ndarray:
    """Return the class of each position that the run learned from, and -1 elsewhere."""
    labels = labels_of(run.scores).get()
    return without(np.where(run.status.get() == Status.SEED, labels, np.int16(-1)), run.audit.get())


def _default_problem(work: Workspace, run: Run) -> tuple[Problem, np.ndarray, Validation]:
    """Return the default's problem for the run's seeds, the run's number for each class, and its cross-validation."""
    assert isinstance(run.dataset, Dataset)
    settings, seeds = run.settings, training_seeds(run)
    if method_of(settings) is not METHODS["auto"]:
        settings = make_settings(**{name: getattr(settings, name) for name in _SHARED_SETTINGS})
    taught, seeds[seeds >= 0] = np.unique(seeds[seeds >= 0], return_inverse=True)
    problem = build_problem(work, run.dataset, settings, seeds, len(taught))
    with work.scratch() as scratch, FoldModels(Ensemble(work, problem, scratch)) as models:
        return problem, taught, validated(models)


def _first_round(work: Workspace, problem: Problem, validation: Validation, rows: np.ndarray) -> np.ndarray:
    """Return the difficulty and the label that `rows` have before any row is learned, shape (rows, 2)."""
    with work.scratch() as scratch:
        parts = AutoParts(Ensemble(work, problem, scratch), validation, problem.recipe.curriculum.shares)
        first, ease = parts.begin(scratch), np.zeros(len(problem.seeds), np.float32)
        labels = take(work, first.labels.block, problem.dataset.bounds, rows)
        if first.finished:
            return np.column_stack([np.ones(len(rows)), labels])
        curriculum, _ = merge_assessments(work, parts.teach(first, scratch), problem.settings, scratch)
        ease[curriculum.candidates.get()] = of_candidates = gathered(work, curriculum.ease)
        harder = np.searchsorted(np.sort(of_candidates), ease[rows]) / curriculum.size
        return np.column_stack([1 - harder, labels])
