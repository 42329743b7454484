"""From the last round to the record of a run."""

from dataclasses import dataclass

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Round
from dist_smmcl.curriculum.methods import Solved
from dist_smmcl.dataset.choice import Deciders
from dist_smmcl.learners.calibration import Calibration
from dist_smmcl.learners.priors import Priors
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.scores import Scores, normalised
from dist_smmcl.learners.support import Support, measure_support
from dist_smmcl.runs.accuracy import Accuracy, Estimate
from dist_smmcl.runs.choices import describe_choices
from dist_smmcl.runs.confidence import calibrate
from dist_smmcl.runs.estimate import NOT_RUN, Withheld, on_audit, on_seeds
from dist_smmcl.runs.record import Run, Status
from dist_smmcl.runs.restraint import restrain
from dist_smmcl.store import ArrayWriter, Ref

MEASURED_SEEDS = 0.15
"""Up to this share of seeds, wrong ones move the collection's accuracy too little to matter beside an audit's error."""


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
    deciders: Deciders,
    priors: list[Priors],
    writer: ArrayWriter,
) -> Run:
    """Return the run: seeds keep their labels, unreached rows get none, and every other row has one."""
    validation, originals = solved.validation, problem.originals
    last, extra, expected = restrain(work, problem, solved.last, validation, writer)
    support = measure_support(work, problem, last.labels.get())
    withheld = None
    if len(known.audit):
        withheld = on_audit(work, problem, last, known.audit)
    elif validation is not None:
        withheld = on_seeds(work, problem, validation, extra)
    answers, right = _marked(problem, known, withheld, deciders)
    calibration = None
    if validation is not None:
        calibration = calibrate(work, problem, last, validation, support, withheld, right, expected)
    status = np.full(problem.dataset.size, Status.INFERRED, np.int8)
    status[problem.hops.nearest_seed[originals] < 0] = Status.UNREACHED
    status[known.labels >= 0] = Status.SEED
    taught = known.taught.astype(np.int16)
    return Run(
        key=key,
        settings=problem.settings,
        dataset=problem.dataset,
        classes=known.names,
        scores=_final_scores(work, problem, last, known, support, calibration, writer),
        status=writer.put(status),
        rounds=writer.put(_rounds(last, originals, status)),
        support=writer.put(support.values[originals]),
        audit=writer.put(known.audit),
        audited=None if known.audited is None else writer.put(known.audited),
        view_weights=_view_weights(work, problem, last, writer),
        graphs={graph.name: graph.quality for graph in problem.graphs.all},
        history=solved.history,
        estimate=None
        if withheld is None
        else _estimate(problem, known, withheld, answers, right, support, calibration, writer),
        seconds=work.seconds,
        calibration=calibration,
        choices=describe_choices(problem, validation, [known.names[code] for code in taught]) if validation else "",
        priors=[source.written(writer) for source in priors],
        inductive_model=last.inductive_model and structs.replace(last.inductive_model, classes=writer.put(taught)),
    )


def _marked(
    problem: Problem, known: Known, withheld: Withheld | None, deciders: Deciders
) -> tuple[np.ndarray, np.ndarray]:
    """Return the true classes of the withheld rows, as the run numbers them, and which rows were given those."""
    if withheld is None:
        return np.zeros(0, int), np.zeros(0, bool)
    rows = withheld.positions
    answers = known.labels[rows] if withheld.basis == "audit" else known.taught[problem.seeds[rows]]
    right = (withheld.labels == known.renumbered(answers)) & (withheld.labels >= 0)
    _, ours, theirs = np.intersect1d(rows, deciders.positions, return_indices=True)
    right[ours] = deciders.right[theirs]
    return answers, right


def _estimate(
    problem: Problem,
    known: Known,
    withheld: Withheld,
    answers: np.ndarray,
    right: np.ndarray,
    support: Support,
    calibration: Calibration | None,
    writer: ArrayWriter,
) -> Estimate:
    top, wanted, unmeasured = withheld.probabilities, known.renumbered(answers), []
    if calibration is not None:
        values = support.values.copy()
        values[support.withheld] = support.withheld_values
        top = calibration(top, values[problem.originals[withheld.positions]], problem.classes)
    laplace, supervised = (
        None if NOT_RUN in labels else Accuracy.of((labels == wanted) & (wanted >= 0))
        for labels in (withheld.laplace, withheld.supervised)
    )
    if (seeds := (known.labels >= 0).sum() - len(known.audit)) > MEASURED_SEEDS * len(known.labels):
        unmeasured.append(f"the {seeds:,} seeds, which are written as given")
    if known.audited is not None and not known.audited.all():
        unmeasured.append(f"the {(~known.audited).sum():,} rows that came or changed after it was drawn")
    labels = np.append(known.taught, -1)[withheld.labels]
    return Estimate(
        basis=withheld.basis,
        rows=len(right),
        accuracy=Accuracy.of(right),
        laplace=laplace,
        supervised=supervised,
        right=writer.put(right),
        confidence=writer.put(top[:, 0]),
        answers=writer.put(answers),
        labels=writer.put(np.where(right, answers, np.where(labels == answers, -1, labels))),
        unmeasured=", nor of ".join(unmeasured),
    )


def _final_scores(
    work: Workspace,
    problem: Problem,
    last: Round,
    known: Known,
    support: Support,
    calibration: Calibration | None,
    writer: ArrayWriter,
) -> list[Scores]:
    """Return the calibrated scores, with the run's class numbers. A copy has those of its original."""
    taught, count, real_seeds = known.taught.astype(np.int16), len(known.taught), problem.real_seeds()

    def finalize(scores: Scores, vectors: tuple[np.ndarray, ...]) -> Scores:
        originals, labels, nearest_seed, support, original_seeds = vectors
        classes, probabilities = taught[scores.classes.get()[originals]], scores.probabilities.get()[originals]
        far = np.flatnonzero((nearest_seed >= 0) & (probabilities[:, 0] == 0))  # CG stopped before any label arrived
        if calibration is not None:
            probabilities = calibration(probabilities, support, count)
        probabilities[nearest_seed < 0] = 0
        _put_first(classes, probabilities, far, taught[nearest_seed[far]], 0.5 + 0.5 / count, count)
        # A copy of a seed has two witnesses: that seed, and the learners.
        copies = np.flatnonzero((original_seeds >= 0) & (labels < 0))
        theirs = taught[original_seeds[copies]]
        learned = (probabilities[copies] * (classes[copies] == theirs[:, None])).sum(1, keepdims=True)
        _put_first(classes, probabilities, copies, theirs, (1 + learned) / 2, count)
        seeds = np.flatnonzero(labels >= 0)
        _put_first(classes, probabilities, seeds, labels[seeds], 1.0, count)
        return Scores(writer.put(classes), writer.put(probabilities.astype(np.float32)))

    parts = []
    for rows in spans(problem.dataset.bounds):
        own = problem.originals[rows]
        parts.append(
            (own - rows.start, known.labels[rows], problem.hops.nearest_seed[own], support.values[own], real_seeds[own])
        )
    return work.map(finalize, last.scores, parts)


def _rounds(last: Round, originals: np.ndarray, status: np.ndarray) -> np.ndarray:
    """Return the round that admitted each row. One that none admitted comes after the last."""
    admitted = last.admitted.get()[originals]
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
    classes: np.ndarray,
    probabilities: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    probability: float | np.ndarray,
    count: int,
) -> None:
    """Give `rows` these labels with `probability`, and share the rest evenly among the other classes."""
    classes[rows] = np.where(classes[rows] == labels[:, None], classes[rows, :1], classes[rows])
    classes[rows, 0], probabilities[rows] = labels, (1 - probability) / (count - 1)
    probabilities[rows, :1] = probability
