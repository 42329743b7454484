"""From the last round to the record of a run."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.methods import Solved
from dist_smmcl.learners.priors import Priors
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.scores import Scores, normalised
from dist_smmcl.learners.support import hedged, measure_support
from dist_smmcl.runs.estimate import estimate_accuracy
from dist_smmcl.runs.record import Run
from dist_smmcl.store import ArrayWriter, Held, Ref


@dataclass(frozen=True)
class Known:
    """The labelled rows, by position. The problem numbers only the classes in `taught`: an audit may have others."""

    names: list[str]
    labels: np.ndarray
    """A class or -1 per position."""
    audit: np.ndarray
    taught: np.ndarray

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
    last, dataset, taught = solved.last, problem.dataset, known.taught.astype(np.int16)
    overall, support, calibrated = dataset.view_weights(), measure_support(work, problem), solved.validation is not None
    # The joint graph's teacher, who comes first under the default preset, belongs to no view.
    first = int(problem.settings.preset == "auto")
    teachers = [list(overall).index(graph.name) for graph in problem.graphs[first:]] if last.opinions else []
    has_view = np.column_stack([dataset.present(), *(graph.degrees.get() > 0 for graph in dataset.given)])

    def finalize_block(
        block: int, labels: np.ndarray, nearest_seed: np.ndarray, has_view: np.ndarray, support: np.ndarray
    ) -> tuple[Scores, Ref]:
        classes, probabilities = last.scores[block].classes.get(), last.scores[block].probabilities.get().copy()
        if calibrated:
            probabilities = hedged(probabilities, support, len(taught))
        far = (nearest_seed >= 0) & (probabilities[:, 0] == 0)  # CG stopped before any label arrived
        probabilities[nearest_seed < 0] = 0
        classes = taught[classes]
        _put_first(
            classes, probabilities, np.flatnonzero(far), taught[nearest_seed[far]], 0.5 + 0.5 / len(taught), len(taught)
        )
        _put_first(classes, probabilities, np.flatnonzero(labels >= 0), labels[labels >= 0], 1.0, len(taught))
        weights = np.zeros(has_view.shape, np.float32)
        if teachers:
            weights[:, teachers] = last.opinions[block].get()[:, first:]
        unweighed = ~weights.any(1)
        weights[unweighed] = has_view[unweighed] * list(overall.values())
        return Scores(writer.put(classes), writer.put(probabilities.astype(np.float32))), writer.put(
            normalised(weights)
        )

    vectors = [
        [vector[rows] for rows in spans(dataset.bounds)]
        for vector in (known.labels, problem.hops.nearest_seed, has_view, support)
    ]
    scores, view_weights = zip(*work.map(finalize_block, range(len(last.scores)), *vectors), strict=True)
    status = np.where(known.labels >= 0, np.int8(0), np.int8(1) + (problem.hops.nearest_seed < 0))
    admitted = last.admitted.get()
    rounds = np.where(admitted < 0, last.number + 1, np.maximum(admitted, 1))
    rounds[status == 0], rounds[status == 2] = 0, -1
    answers = known.renumbered(known.labels[known.audit])
    if calibrated and len(known.audit):  # the audit is ranked by the confidence that is published
        confidence = Held(hedged(last.confidence.get(), support, len(taught)))
        solved = replace(solved, last=structs.replace(last, confidence=confidence))
    return Run(
        key=key,
        settings=problem.settings,
        dataset=dataset,
        classes=known.names,
        scores=list(scores),
        status=writer.put(status),
        rounds=writer.put(rounds),
        support=writer.put(support),
        audit=writer.put(known.audit),
        view_weights=list(view_weights),
        graphs={graph.name: graph.quality for graph in problem.graphs},
        history=solved.history,
        estimate=estimate_accuracy(work, problem, solved, known.audit, answers, writer),
        seconds=work.seconds,
        priors=None if priors is None else priors.written(writer),
        inductive_model=last.inductive_model and structs.replace(last.inductive_model, classes=writer.put(taught)),
    )


def _put_first(
    classes: np.ndarray, probabilities: np.ndarray, rows: np.ndarray, labels: np.ndarray, probability: float, count: int
) -> None:
    """Give `rows` these labels with `probability`, and share the rest evenly among the other classes."""
    classes[rows] = np.where(classes[rows] == labels[:, None], classes[rows, :1], classes[rows])
    classes[rows, 0], probabilities[rows] = labels, (1 - probability) / (count - 1)
    probabilities[rows, 0] = probability
