"""The default teachers: reliability and margin as ranks within each graph, so that views are comparable."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Assessment, Round
from dist_smmcl.learners.problem import Problem
from dist_smmcl.linalg.compiling import compiled
from dist_smmcl.store import ArrayWriter, Ref

RANKS = np.linspace(0, 1, 33)
"""Ranks are interpolated between these quantiles of a sample."""


def assess(
    work: Workspace,
    problem: Problem,
    weights: Sequence[float],
    previous: Round,
    candidates: np.ndarray,
    writer: ArrayWriter,
) -> list[Assessment]:
    """Return R = (0.1·rank H + rank(−M) + 0.2)/weight for the rows that `candidates` marks, ranks in [0, 1].

    H is Eq. 1 after one Lanczos step. M is signed for the row's fused class: the first teacher, who has the joint
    graph, reads it from the fused potentials, and a view's teacher from the votes of the row's neighbours there.
    """
    graphs, classes, blocks = problem.graphs.all, problem.classes, spans(problem.dataset.bounds)
    recipe = problem.recipe.curriculum
    sampled = candidates & (problem.keys < recipe.rank_rows / max(candidates.sum(), 1))

    def measure(block: int, mask: np.ndarray, sampled: np.ndarray) -> tuple[Ref, Ref, np.ndarray]:
        rows, start = np.flatnonzero(mask), blocks[block].start
        state = previous.admitted.get(), previous.labels.get(), previous.confidence.get()
        measures = np.empty((len(graphs), 2, len(rows)), np.float32)
        for graph, out in zip(graphs, measures, strict=True):
            w = graph.weights[block].get()
            edges = w.indptr, w.indices, w.data, graph.degrees.get()
            _measure(*edges, recipe.prior_precision, rows, start, *state, np.zeros(classes), out)
        top = np.maximum(previous.scores[block].probabilities.get()[rows, :2], 1e-37)
        measures[0, 1] = np.log(top[:, 1] / top[:, 0])
        return (
            writer.put((rows + start).astype(np.int32)),
            writer.put(measures, cached=False),
            measures[:, :, sampled[rows]],
        )

    masks = [[mask[rows] for rows in blocks] for mask in (candidates, sampled)]
    positions, measured, samples = zip(*work.map(measure, range(len(blocks)), *masks), strict=True)
    knots = [[_quantiles(sample) for sample in teacher] for teacher in np.concatenate(samples, 2)]

    def difficulty(measured: Ref) -> np.ndarray:
        columns = []
        for measures, known, weight in zip(measured.get(), knots, weights, strict=True):
            reliability, margin = (np.interp(*pair, RANKS) for pair in zip(measures, known, strict=True))
            ranked = (recipe.reliability_weight * reliability + margin + recipe.least_difficulty) / weight
            columns.append(np.where(np.isnan(measures[0]), np.inf, ranked))
        return np.stack(columns, 1)

    return [Assessment(rows, partial(difficulty, ref)) for rows, ref in zip(positions, measured, strict=True)]


def _quantiles(sample: np.ndarray) -> np.ndarray:
    known = np.sort(sample[~np.isnan(sample)])
    return known[(RANKS * (len(known) - 1)).astype(int)] if len(known) else RANKS


@compiled(error_model="numpy")
def _measure(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
    prior_precision: float,
    rows: np.ndarray,
    start: int,
    admitted: np.ndarray,
    labels: np.ndarray,
    confidence: np.ndarray,
    votes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write H = 1/(Q_ii − Σ_{j∈U} W_ij²/Q_jj) and −M; NaN for a row without edges. `votes` is zeroed scratch."""
    for number in range(len(rows)):
        row, degree, leak, rival = rows[number], 0.0, 0.0, 0.0
        label = labels[start + row]
        for edge in range(indptr[row], indptr[row + 1]):
            other, weight = indices[edge], weights[edge]
            degree += weight
            leak += (admitted[other] < 0) * weight * weight / (degrees[other] + prior_precision)
            votes[labels[other]] += weight * confidence[other]
            rival = max(rival, votes[labels[other]] * (labels[other] != label))
        out[0, number] = 1 / (degree + prior_precision - leak) if degree else np.nan
        out[1, number] = (rival - votes[label]) / degree if degree else np.nan
        for edge in range(indptr[row], indptr[row + 1]):
            votes[labels[indices[edge]]] = 0
