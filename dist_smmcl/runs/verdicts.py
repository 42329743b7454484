"""What a run keeps for each row, made block by block from the last round. A copy has the verdict of its original."""

from typing import NamedTuple

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Round
from dist_smmcl.learners.calibration import Calibration
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.scores import Scores, normalised
from dist_smmcl.runs.record import Status
from dist_smmcl.store import ArrayWriter, Ref, Vector


class FinalVerdicts(NamedTuple):
    scores: list[Scores]
    """Calibrated, and with the run's class numbers."""
    status: Vector
    rounds: Vector
    """The round that admitted each row. One that none admitted comes after the last."""
    support: Vector


def final_verdicts(
    work: Workspace,
    problem: Problem,
    last: Round,
    given: np.ndarray,
    taught: np.ndarray,
    support: Vector,
    calibration: Calibration | None,
    writer: ArrayWriter,
) -> FinalVerdicts:
    """`given` has the user's label of each position, and `taught` the run's number for each class of the problem."""
    taught, count, after_last = taught.astype(np.int16), len(taught), last.number + 1

    def finalize(scores: Scores, sources: Ref, own_labels: Ref, *vectors: Ref) -> tuple[Scores, Ref, Ref, Ref]:
        originals, labels = sources.get(), own_labels.get()
        classes, probabilities, nearest_seed, original_seeds, support, admitted = (
            each.get().take(originals, axis=0) for each in (scores.classes, scores.probabilities, *vectors)
        )
        classes = taught[classes]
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

        status = np.where(nearest_seed < 0, Status.UNREACHED, Status.INFERRED).astype(np.int8)
        rounds = np.where(admitted < 0, after_last, np.maximum(admitted, 1))
        rounds[nearest_seed < 0] = -1
        status[seeds], rounds[seeds] = Status.SEED, 0
        scores = Scores(writer.put(classes), writer.put(probabilities.astype(np.float32, copy=False)))
        return scores, writer.put(status), writer.put(rounds), writer.put(support)

    on_driver = map(problem.cut, (given, problem.hops.nearest_seed, problem.real_seeds()))
    vectors = problem.copies.sources(problem.dataset.bounds), *on_driver, support, last.admitted
    scores, *others = zip(*work.map(finalize, last.scores, *(each.blocks for each in vectors)), strict=True)
    return FinalVerdicts(list(scores), *(Vector(list(blocks)) for blocks in others))


def view_weights(work: Workspace, problem: Problem, last: Round, writer: ArrayWriter) -> list[Ref]:
    """Return how strongly each view's teacher recommended each row, or else the weights of the views that it has."""
    dataset, overall = problem.dataset, problem.dataset.view_weights()
    teachers = [list(overall).index(graph.name) for graph in problem.graphs.views]

    def weigh(opinions: Ref | None, present: Ref, *degrees: Ref) -> Ref:
        has_view = np.column_stack([present.get(), *(each.get() > 0 for each in degrees)])
        weights = np.zeros(has_view.shape, np.float32)
        if teachers and opinions is not None:
            weights[:, teachers] = opinions.get()[:, -len(teachers) :]  # the joint graph's teacher is of no view
        unweighed = ~weights.any(1)
        weights[unweighed] = has_view[unweighed] * list(overall.values())
        return writer.put(normalised(weights))

    vectors = dataset.present(), *(graph.degrees for graph in dataset.given)
    return work.map(weigh, last.opinions or [None] * len(last.scores), *(each.blocks for each in vectors))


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
