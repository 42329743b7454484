"""From the last round to the record of a run."""

from dataclasses import dataclass

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import stored, take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.methods import Solved
from dist_smmcl.dataset.choice import Deciders
from dist_smmcl.learners.calibration import Calibration
from dist_smmcl.learners.priors import Priors
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.support import Support, measure_support
from dist_smmcl.runs.accuracy import Accuracy, Estimate
from dist_smmcl.runs.choices import describe_choices
from dist_smmcl.runs.confidence import calibrate
from dist_smmcl.runs.estimate import NOT_RUN, Withheld, on_audit, on_seeds
from dist_smmcl.runs.record import Run
from dist_smmcl.runs.restraint import restrain
from dist_smmcl.runs.verdicts import final_verdicts, view_weights
from dist_smmcl.store import ArrayWriter, Vector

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
    validation, bounds = solved.validation, problem.dataset.bounds
    last, extra, expected = restrain(work, problem, solved.last, validation, writer)
    withheld = None
    if len(known.audit):
        withheld = on_audit(work, problem, last, known.audit)
    elif validation is not None:
        withheld = on_seeds(work, problem, validation, extra)
    answers, right = _marked(problem, known, withheld, deciders)
    calibration, estimate = None, None
    with work.scratch() as scratch:
        support = measure_support(work, problem, last.labels, scratch)
        if validation is not None:
            calibration = calibrate(work, problem, last, validation, support, withheld, right, expected)
        if withheld is not None:
            confidence = _confidence(work, problem, withheld, support, calibration)
            estimate = _estimate(known, withheld, answers, right, confidence, writer)
        verdicts = final_verdicts(work, problem, last, known.labels, known.taught, support.values, calibration, writer)
    taught = known.taught.astype(np.int16)
    return Run(
        key=key,
        settings=problem.settings,
        dataset=problem.dataset,
        classes=known.names,
        scores=verdicts.scores,
        status=verdicts.status,
        rounds=verdicts.rounds,
        support=verdicts.support,
        audit=writer.put(known.audit),
        audited=None if known.audited is None else stored(work, Vector.cut(known.audited, bounds), writer),
        view_weights=view_weights(work, problem, last, writer),
        graphs={graph.name: graph.quality for graph in problem.graphs.all},
        history=solved.history,
        estimate=estimate,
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


def _confidence(
    work: Workspace, problem: Problem, withheld: Withheld, support: Support, calibration: Calibration | None
) -> np.ndarray:
    """Return the confidence that the withheld rows would have had as other rows."""
    if calibration is None:
        return withheld.probabilities[:, 0]
    rows = problem.copies.originals_of(withheld.positions)
    values, seeds = take(work, support.values.block, problem.dataset.bounds, rows), np.isin(rows, support.withheld)
    values[seeds] = support.withheld_values[np.searchsorted(support.withheld, rows[seeds])]
    return calibration(withheld.probabilities, values, problem.classes)[:, 0]


def _estimate(
    known: Known,
    withheld: Withheld,
    answers: np.ndarray,
    right: np.ndarray,
    confidence: np.ndarray,
    writer: ArrayWriter,
) -> Estimate:
    wanted, unmeasured = known.renumbered(answers), []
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
        confidence=writer.put(confidence),
        answers=writer.put(answers),
        labels=writer.put(np.where(right, answers, np.where(labels == answers, -1, labels))),
        unmeasured=", nor of ".join(unmeasured),
    )
