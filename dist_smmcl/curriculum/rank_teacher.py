"""The default teachers: reliability and margin as ranks within each graph, so that views are comparable."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Assessment
from dist_smmcl.curriculum.paper_teacher import PRIOR_PRECISION
from dist_smmcl.curriculum.scores import Scores
from dist_smmcl.graph.laplacian import Laplacian
from dist_smmcl.store import Ref, Shelf

RELIABILITY_WEIGHT, LEAST_DIFFICULTY = 0.1, 0.2
RANK_SAMPLE = 4000


def assess(
    work: Workspace,
    graphs: Sequence[Laplacian],
    weights: Sequence[float],
    scores: Sequence[Scores],
    learned: np.ndarray,
    candidates: np.ndarray,
    classes: int,
    shelf: Shelf,
) -> list[Assessment]:
    """Return R = (0.1·rank H + rank(−M) + 0.2)/weight for the rows that `candidates` marks, ranks in (0, 1].

    H is Eq. 1 after one Lanczos step. M is signed for the row's fused class: the first teacher, who has the joint
    graph, reads it from the fused potentials, and a view's teacher from the votes of the row's neighbours there.
    """
    blocks, step = spans(graphs[0].bounds), max(int(candidates.sum()) // RANK_SAMPLE, 1)
    leading = work.map(lambda each: (each.labels(), each.probabilities.get()[:, 0].astype(np.float32)), scores)
    labels, strengths = (shelf.put(np.concatenate(column)) for column in zip(*leading, strict=True))
    inverse_pivots = [shelf.put(~learned / (graph.degrees.get() + PRIOR_PRECISION)) for graph in graphs]

    def measure(block: int, mask: np.ndarray) -> tuple[Ref, Ref, np.ndarray]:
        rows, start = np.flatnonzero(mask), blocks[block].start
        measures = np.empty((len(graphs), 2, len(rows)), np.float32)
        for graph, pivots, out in zip(graphs, inverse_pivots, measures, strict=True):
            w = graph.weights[block].get()
            _measure(
                w.indptr,
                w.indices,
                w.data,
                rows,
                start,
                pivots.get(),
                labels.get(),
                strengths.get(),
                np.zeros(classes),
                out,
            )
        top = np.maximum(scores[block].probabilities.get()[rows, :2], 1e-37)
        measures[0, 1] = np.log(top[:, 1] / top[:, 0])
        return shelf.put(rows + start), shelf.put(measures, cached=False), measures[:, :, ::step]

    positions, measured, samples = zip(
        *work.map(measure, range(len(blocks)), [candidates[rows] for rows in blocks]), strict=True
    )
    sample = np.sort(np.concatenate(samples, 2), 2)

    def rank(rows: Ref, measured: Ref) -> Assessment:
        columns = []
        for measures, known, weight in zip(measured.get(), sample, weights, strict=True):
            reliability, margin = (_ranks(*pair) for pair in zip(measures, known, strict=True))
            difficulty = (RELIABILITY_WEIGHT * reliability + margin + LEAST_DIFFICULTY) / weight
            columns.append(np.where(np.isnan(measures[0]), np.inf, difficulty))
        return Assessment(rows, shelf.put(np.stack(columns, 1), cached=False))

    return work.map(rank, positions, measured)


def _ranks(values: np.ndarray, sample: np.ndarray) -> np.ndarray:
    sample = sample[~np.isnan(sample)]
    return (np.searchsorted(sample, values) + 1) / np.float32(len(sample) + 1)


@njit(nogil=True, cache=True)
def _measure(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    start: int,
    inverse_pivots: np.ndarray,
    labels: np.ndarray,
    strengths: np.ndarray,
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
            leak += weight * weight * inverse_pivots[other]
            votes[labels[other]] += weight * strengths[other]
            rival = max(rival, votes[labels[other]] * (labels[other] != label))
        out[0, number] = 1 / (degree + PRIOR_PRECISION - leak) if degree else np.nan
        out[1, number] = (rival - votes[label]) / degree if degree else np.nan
        for edge in range(indptr[row], indptr[row + 1]):
            votes[labels[indices[edge]]] = 0
