"""From the last round to the record of a run."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Round
from dist_smmcl.curriculum.methods import Solved
from dist_smmcl.learners.priors import Priors
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.scores import Scores, normalised
from dist_smmcl.learners.support import hedged, measure_support
from dist_smmcl.runs.estimate import estimate_accuracy
from dist_smmcl.runs.record import Run, Status
from dist_smmcl.store import ArrayWriter, Held, Ref


@dataclass(frozen=True)
class Known:
    """The labelled rows, by position. The problem numbers only the classes in `taught`: an audit may have others."""

    names: list[str]
    labels: np.ndarray
    """A class or -1 per position."""
    audit: np.ndarray
    taught: np.ndarray
    audited: np.ndarray | None = None
    """Which positions the audit can speak for. None means all."""

    def renumbered(self, labels: np.ndarray) -> np.ndarray:
        """Return labels as the problem numbers them."""
        numbers = np.full(len(self.names) + 1, -1, np.int16)
        numbers[self.taught] = np.arange(len(self.taught))
        return numbers[labels]


def finalize_run(
    work: Workspace,
    key: str,
    problem: Problem,
    solved: Solved,
    known: Known,
    priors: Priors | None,
    writer: ArrayWriter,
) -> Run:
    """Return the run: seeds keep their labels, unreached rows get none, and every other row has one."""
    taught, support = known.taught.astype(np.int16), measure_support(work, problem)
    last = solved.last
    calibrated = solved.validation is not None
    if calibrated and len(known.audit):  # the audit is ranked by the confidence that is published
        confidence = hedged(last.confidence.get(), support, len(taught), problem.recipe.support)
        last = structs.replace(last, confidence=Held(confidence))
    status = np.full(problem.dataset.size, Status.INFERRED, np.int8)
    status[problem.hops.nearest_seed < 0] = Status.UNREACHED
    status[known.labels >= 0] = Status.SEED
    answers = known.renumbered(known.labels[known.audit])
    return Run(
        key=key,
        settings=problem.settings,
        dataset=problem.dataset,
        classes=known.names,
        scores=_final_scores(work, problem, last, known, support if calibrated else None, writer),
        status=writer.put(status),
        rounds=writer.put(_rounds(last, status)),
        support=writer.put(support),
        audit=writer.put(known.audit),
        audited=None if known.audited is None else writer.put(known.audited),
        view_weights=_view_weights(work, problem, last, writer),
        graphs={graph.name: graph.quality for graph in problem.graphs.all},
        history=solved.history,
        estimate=estimate_accuracy(work, problem, replace(solved, last=last), known.audit, answers, writer),
        seconds=work.seconds,
        priors=None if priors is None else priors.written(writer),
        inductive_model=last.inductive_model and structs.replace(last.inductive_model, classes=writer.put(taught)),
    )


def _final_scores(
    work: Workspace, problem: Problem, last: Round, known: Known, support: np.ndarray | None, writer: ArrayWriter
) -> list[Scores]:
    """Return the scores with the run's class numbers, hedged by the `support` if that is given."""
    taught, recipe = known.taught.astype(np.int16), problem.recipe.support

    def finalize(scores: Scores, labels: np.ndarray, nearest_seed: np.ndarray, support: np.ndarray | None) -> Scores:
        classes, probabilities = taught[scores.classes.get()], scores.probabilities.get().copy()
        if support is not None:
            probabilities = hedged(probabilities, support, len(taught), recipe)
        far = np.flatnonzero((nearest_seed >= 0) & (probabilities[:, 0] == 0))  # CG stopped before any label arrived
        seeds = np.flatnonzero(labels >= 0)
        probabilities[nearest_seed < 0] = 0
        _put_first(classes, probabilities, far, taught[nearest_seed[far]], 0.5 + 0.5 / len(taught), len(taught))
        _put_first(classes, probabilities, seeds, labels[seeds], 1.0, len(taught))
        return Scores(writer.put(classes), writer.put(probabilities.astype(np.float32)))

    blocks = spans(problem.dataset.bounds)
    vectors = known.labels, problem.hops.nearest_seed, support
    parts = [[None if vector is None else vector[rows] for rows in blocks] for vector in vectors]
    return work.map(finalize, last.scores, *parts)


def _rounds(last: Round, status: np.ndarray) -> np.ndarray:
    """Return the round that admitted each row. One that none admitted comes after the last."""
    admitted = last.admitted.get()
    rounds = np.where(admitted < 0, last.number + 1, np.maximum(admitted, 1))
    rounds[status == Status.SEED] = 0
    rounds[status == Status.UNREACHED] = -1
    return rounds


def _view_weights(work: Workspace, problem: Problem, last: Round, writer: ArrayWriter) -> list[Ref]:
    """Return how strongly each view's teacher recommended each row, or else the weights of the views that it has."""
    dataset, overall = problem.dataset, problem.dataset.view_weights()
    teachers = [list(overall).index(graph.name) for graph in problem.graphs.views]
    has_view = np.column_stack([dataset.present(), *(graph.degrees.get() > 0 for graph in dataset.given)])

    def weigh(opinions: Ref | None, has_view: np.ndarray) -> Ref:
        weights = np.zeros(has_view.shape, np.float32)
        if teachers and opinions is not None:
            weights[:, teachers] = opinions.get()[:, -len(teachers) :]  # the joint graph's teacher is of no view
        unweighed = ~weights.any(1)
        weights[unweighed] = has_view[unweighed] * list(overall.values())
        return writer.put(normalised(weights))

    blocks = spans(dataset.bounds)
    return work.map(weigh, last.opinions or [None] * len(blocks), [has_view[rows] for rows in blocks])


def _put_first(
    classes: np.ndarray, probabilities: np.ndarray, rows: np.ndarray, labels: np.ndarray, probability: float, count: int
) -> None:
    """Give `rows` these labels with `probability`, and share the rest evenly among the other classes."""
    classes[rows] = np.where(classes[rows] == labels[:, None], classes[rows, :1], classes[rows])
    classes[rows, 0], probabilities[rows] = labels, (1 - probability) / (count - 1)
    probabilities[rows, 0] = probability
