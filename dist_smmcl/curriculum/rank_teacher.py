"""The default teachers: reliability and margin as ranks within each graph, so that views are comparable."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Assessment, Round
from dist_smmcl.graph.halos import Neighbourhood, with_neighbours
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.scores import confidence_of
from dist_smmcl.linalg.cg import EDGES_AHEAD
from dist_smmcl.linalg.compiling import compiled
from dist_smmcl.linalg.simd import prefetch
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
    graphs, classes, bounds = problem.graphs.all, problem.classes, problem.dataset.bounds
    recipe = problem.recipe.curriculum
    sampled = candidates & (problem.keys < recipe.rank_rows / max(int(np.count_nonzero(candidates)), 1))

    def state(labels: np.ndarray, confidence: np.ndarray, admitted: np.ndarray, *degrees: np.ndarray) -> np.ndarray:
        """Return what neighbours ask of a row: its label, its confidence, and each graph's 1/Q_jj if it is in U."""
        inverses = [(admitted < 0) / (each + recipe.prior_precision) for each in degrees]
        return np.stack([labels, confidence, *inverses], 1, dtype=np.float32)

    def measure(block: int, known: Neighbourhood, mask: Ref, sampled: Ref) -> tuple[Ref, Ref, np.ndarray]:
        rows = np.flatnonzero(mask.get())
        labels, measures = previous.scores[block].labels(), np.empty((len(graphs), 2, len(rows)), np.float32)
        for number, (graph, out) in enumerate(zip(graphs, measures, strict=True)):
            w = graph.weights[block].get()
            edges = w.indptr, known.numbers(w.indices), w.data
            _measure(*edges, recipe.prior_precision, rows, labels, known.values, 2 + number, np.zeros(classes), out)
        top = np.maximum(previous.scores[block].probabilities.get()[rows, :2], 1e-37)
        measures[0, 1] = np.log(top[:, 1] / top[:, 0])
        positions = (rows + bounds[block]).astype(np.int32)
        return writer.put(positions), writer.put(measures, cached=False), measures[:, :, sampled.get()[rows]]

    vectors = confidence_of(previous.scores), previous.admitted, *(graph.degrees for graph in graphs)
    masks = (problem.cut(mask).blocks for mask in (candidates, sampled))
    blocks = with_neighbours(work, graphs, previous.labels.map(state, *vectors), measure, *masks)
    positions, measured, samples = zip(*blocks, strict=True)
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
    prior_precision: float,
    rows: np.ndarray,
    labels: np.ndarray,
    state: np.ndarray,
    column: int,
    votes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write H = 1/(Q_ii − Σ_{j∈U} W_ij²/Q_jj) and −M; NaN for a row without edges. `votes` is zeroed scratch."""
    last = np.uint64(len(indices) - 1)
    for number in range(len(rows)):
        row, degree, leak, rival = rows[number], 0.0, 0.0, 0.0
        label, edges = labels[row], range(np.uint32(indptr[row]), np.uint32(indptr[row + 1]))
        for edge in edges:
            prefetch(state, indices[min(np.uint64(edge + EDGES_AHEAD), last)] * state.shape[1])
            other, weight = np.uint32(indices[edge]), weights[edge]
            theirs = np.int32(state[other, 0])
            degree += weight
            leak += weight * weight * state[other, column]
            votes[theirs] += weight * state[other, 1]
            rival = max(rival, votes[theirs] * (theirs != label))
        out[0, number] = 1 / (degree + prior_precision - leak) if degree else np.nan
        out[1, number] = (rival - votes[label]) / degree if degree else np.nan
        for edge in edges:
            votes[np.int32(state[np.uint32(indices[edge]), 0])] = 0
