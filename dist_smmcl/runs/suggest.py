"""Which rows to label next, and a random audit.

Suggestions follow uncertainty herding: each is the row that stands in for the most doubt that no seed, and no earlier
suggestion, stands in for already. That finds classes without a seed as well as unsettled boundaries.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.errors import InputError
from dist_smmcl.io.ids import find_rows
from dist_smmcl.linalg.nearest import Nearest
from dist_smmcl.runs.batches import Batches
from dist_smmcl.runs.listing import listing
from dist_smmcl.runs.record import Run
from dist_smmcl.runs.review import training_seeds
from dist_smmcl.runs.rows import RowIds, Rows

SAMPLE, SAMPLE_PER_SUGGESTION = 5000, 10
"""The rows that are compared with each other. A larger batch is chosen in several turns."""
SUGGESTIONS = 100
MOST_SEEDS, MOST_SUGGESTIONS = 50_000, 100_000


def check_counts(count: int | None, audit: int) -> int:
    """Return the number of suggestions that is asked for."""
    count = (0 if audit else SUGGESTIONS) if count is None else count
    if min(count, audit) < 0 or count > MOST_SUGGESTIONS or not count + audit:
        raise InputError(f"ask for 1 to {MOST_SUGGESTIONS:,} suggestions, or for an audit.")
    return count


def suggestion_table(
    work: Workspace, run: Run, count: int, audit: int, show: Sequence[str], batches: Batches
) -> pa.Table:
    """Return `audit` random rows and then `count` suggested ones, with an empty column `label` to fill in."""
    rows, rng = Rows(run), np.random.default_rng(list(run.key.encode()))
    unlabelled = np.flatnonzero(~rows.is_seed)
    if not len(unlabelled):
        raise InputError("every row is labelled already. Append new rows first.")
    # The audit is drawn first, so that what is suggested cannot bias it.
    drawn = rng.choice(unlabelled, min(audit, len(unlabelled)), replace=False)
    rest = np.setdiff1d(unlabelled, drawn, assume_unique=True)
    skipped = np.isin(rest, find_rows(batches.earlier_ids(), run.dataset.size, rows.ids))
    fresh, last = rest[~skipped], rest[skipped]
    picked = suggestions(work, run, rows.positions[fresh], min(count, len(fresh)), rng)
    suggested = np.append(run.dataset.rows()[picked], last[: count - len(picked)])
    # An audit is labelled blind, because a guess sways the labeller.
    guesses = rows.names_of(np.append(np.full(len(drawn), -1, np.int16), rows.labels[suggested]))
    return _batch(rows, drawn, suggested, guesses, show, batches)


def first_table(
    work: Workspace, dataset: Dataset, count: int, audit: int, show: Sequence[str], batches: Batches
) -> pa.Table:
    """Return the same table without a run. All rows are then equally in doubt, so the most typical are suggested."""
    rows, rng = RowIds(dataset), np.random.default_rng(list(dataset.key.encode()))
    drawn = rng.choice(dataset.size, min(audit, dataset.size), replace=False)
    rest = np.delete(rows.positions, drawn)
    doubt, seeds = np.ones(len(rest), np.float32), np.zeros(0, int)
    picked = _herded(work, dataset, rest, doubt, seeds, min(count, len(rest)), rng)
    guesses = pa.nulls(len(drawn) + len(picked), pa.large_string())
    return _batch(rows, drawn, dataset.rows()[picked], guesses, show, batches)


def _batch(
    rows: RowIds, drawn: np.ndarray, suggested: np.ndarray, guesses: pa.Array, show: Sequence[str], batches: Batches
) -> pa.Table:
    chosen = np.append(drawn, suggested)
    columns = {
        "label": pa.nulls(len(chosen), pa.large_string()),
        "audit": np.arange(len(chosen)) < len(drawn),
        "guess": guesses,
    }
    table = listing(rows, chosen, show, columns)
    batches.remember(rows.ids_of(suggested))
    return table


def suggestions(work: Workspace, run: Run, candidates: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` of the `candidates`, which are positions, the most useful first."""
    top = np.concatenate([block.probabilities.get()[:, :2].copy() for block in run.scores])[candidates]
    doubt = np.maximum(1 - top[:, 0] + top[:, 1], 1e-6).astype(np.float32)
    if run.featured is None or not count:
        return candidates[np.argsort(-doubt, kind="stable")[:count]]
    seeds = rng.permutation(np.flatnonzero(training_seeds(run) >= 0))[:MOST_SEEDS]
    return _herded(work, run.featured, candidates, doubt, seeds, count, rng)


def _herded(
    work: Workspace,
    dataset: Dataset,
    candidates: np.ndarray,
    doubt: np.ndarray,
    seeds: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return `count` of the `candidates`. Those and the `seeds` are positions."""
    features, bounds = dataset.features, dataset.bounds
    covered, chosen = take(work, lambda block: features[block].get(), bounds, seeds), np.zeros(0, int)
    while len(chosen) < count:
        # Priority sampling (Duffield, Lund and Thorup) favours doubtful rows, with weights that keep sums unbiased.
        priority = doubt / (1 - rng.random(len(doubt), np.float32))
        priority[chosen] = 0
        size = min(SAMPLE, len(doubt) - len(chosen))
        sample = np.argpartition(-priority, size - 1)[:size]
        weights = np.maximum(doubt[sample], priority[sample].min() if size == SAMPLE else 0)
        points = take(work, lambda block: features[block].get(), bounds, candidates[sample])
        picked = herd(points, weights, covered, min(count - len(chosen), SAMPLE // SAMPLE_PER_SUGGESTION))
        covered, chosen = np.vstack([covered, points[picked]]), np.append(chosen, sample[picked])
    return candidates[chosen]


def herd(points: np.ndarray, weights: np.ndarray, seeds: np.ndarray, count: int) -> np.ndarray:
    """Greedily pick `count` points to maximise Σ_i weight_i·max_j k(i, j), with j over the picks and the seeds.

    k is a Gaussian as wide as the median distance to the nearest seed.
    """
    to_seed = Nearest(points, 1).offer(seeds, np.arange(len(seeds))).squared[:, 0] if len(seeds) else None
    lengths, kernel = np.einsum("ij,ij->i", points, points), points @ (-2 * points.T)
    kernel += lengths
    kernel += lengths[:, None]
    width = max(float(np.median(lengths if to_seed is None else to_seed)), 1e-9)
    np.exp(np.multiply(np.maximum(kernel, 0, out=kernel), -1 / width, out=kernel), out=kernel)
    # A point counts for itself only as much as for its nearest neighbour, or outliers would be picked.
    np.fill_diagonal(kernel, 0)
    np.fill_diagonal(kernel, kernel.max(1))
    cover = np.zeros_like(lengths) if to_seed is None else np.exp(-to_seed / width)
    # Gains only fall, so one that is still the largest once it is brought up to date is the best.
    gains, picked = np.array([np.maximum(row - cover, 0) @ weights for row in kernel]), list[int]()
    while len(picked) < count:
        best = int(gains.argmax())
        gains[best] = np.maximum(kernel[best] - cover, 0) @ weights
        if gains[best] >= gains.max():
            picked.append(best)
            gains[best], cover = -1, np.maximum(cover, kernel[best])
    return np.array(picked)
