"""A run as a table, one row per input row, in input order."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from dist_smmcl.cluster.blocks import exchange, spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.record import Dataset, RowIndex
from dist_smmcl.io import arrow
from dist_smmcl.learners.scores import Scores
from dist_smmcl.runs.acceptance import accepted_rows
from dist_smmcl.runs.record import Run
from dist_smmcl.runs.rows import Rows
from dist_smmcl.store import Ref

TOP_CLASSES = 3
CHUNK_ROWS = 1 << 18


def table_chunks(run: Run, min_precision: float | None = None) -> Iterator[pa.RecordBatch]:
    """Yield `id,label,confidence,status,round,support`, the runners-up, the views' weights, `audit` and `accepted`.

    A run with priors also has `guess` and `overruled`.
    """
    rows, chunks = Rows(run), spans([*range(0, run.dataset.size, CHUNK_ROWS), run.dataset.size])
    values = np.concatenate([block_values(*block) for block in blocks_of(run)])
    views = list(run.dataset.view_weights())
    for chunk, columns in zip(chunks, row_columns(rows, chunks, min_precision), strict=True):
        yield table_chunk(values.take(rows.positions[chunk], axis=0), columns, rows.names, views)


def map_chunks(
    work: Workspace,
    run: Run,
    min_precision: float | None,
    use: Callable[[pa.RecordBatch, str], object],
    target_of: Callable[[int], str],
) -> int:
    """Have tasks make the table, a chunk for each block, and `use` each with its target. Return how many there are."""
    dataset, rows, blocks = run.dataset, Rows(run), blocks_of(run)
    names, views, chunks = rows.names, list(dataset.view_weights()), spans(dataset.bounds)
    with work.scratch() as scratch:
        if isinstance(dataset, RowIndex):
            reads: list[Callable[[], np.ndarray]] = [partial(block_values, *block) for block in blocks]
        else:
            moved = exchange(
                work,
                zip(row_numbers(dataset), blocks, strict=True),
                lambda sender: (sender[0].get(), block_values(*sender[1])),
                dataset.bounds,
                lambda _, __, values: scratch.put(values, cached=False),
            )
            reads = [values.get for values in moved]
        work.map(
            lambda read, columns, target: use(table_chunk(read(), columns, names, views), target),
            reads,
            row_columns(rows, chunks, min_precision),
            map(target_of, range(len(chunks))),
        )
    return len(chunks)


def row_numbers(dataset: Dataset) -> list[Ref]:
    return [block for segment in dataset.segments for block in segment.rows]


def blocks_of(run: Run) -> list[tuple[Scores, Ref | None]]:
    """Return what the table takes from each block: its scores, and any weights of views."""
    return list(zip_longest(run.scores, run.view_weights))


def block_values(scores: Scores, weights: Ref | None) -> np.ndarray:
    """Return each position's likeliest classes, their probabilities and the views' weights, side by side."""
    parts = [scores.classes.get()[:, :TOP_CLASSES], scores.probabilities.get()[:, :TOP_CLASSES]]
    return np.hstack(parts if weights is None else [*parts, weights.get()], dtype=np.float32)


def row_columns(rows: Rows, chunks: Sequence[slice], min_precision: float | None) -> Iterator[dict[str, Any]]:
    """Yield, for each chunk of rows, the columns that come from the run's whole vectors."""
    run = rows.run
    accepted = None if min_precision is None else rows.is_seed | accepted_rows(rows, min_precision)
    rounds = run.rounds.get()
    audit = np.zeros(run.dataset.size, bool)
    audit[run.audit.get()] = True
    for chunk in chunks:
        at = rows.positions[chunk]
        columns = {
            "id": pa.concat_arrays([rows.ids_of(chunk)]),  # a copy, since a slice is pickled with all the other ids
            "status": rows.statuses_of(chunk),
            "round": arrow.unless(rounds[at], rounds[at] < 0),
            "support": rows.support[chunk],
            "audit": audit[at],
        }
        if run.priors:
            columns |= {"guess": rows.names_of(rows.guesses[chunk]), "overruled": rows.overruled[chunk]}
        if accepted is not None:
            columns["accepted"] = accepted[chunk]
        yield columns


def table_chunk(values: np.ndarray, columns: dict[str, Any], names: pa.Array, views: Sequence[str]) -> pa.RecordBatch:
    """Return some rows of the table, from their `block_values` and their `row_columns`."""
    top = (values.shape[1] - len(views)) // 2
    classes, probabilities, weights = np.hsplit(values, [top, 2 * top])
    first, others = label_columns(classes.astype(np.int16), probabilities, names)
    shares = {f"weight_{name}": column.round(3) for name, column in zip(views, weights.T, strict=True)}
    state = {name: columns[name] for name in ("status", "round", "support")}
    return arrow.record_batch({"id": columns["id"]} | first | state | others | shares | columns)


def label_columns(
    classes: np.ndarray, probabilities: np.ndarray, names: pa.Array
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the columns of the likeliest class, and those of the runners-up."""
    first, *others = (
        {f"label{suffix}": arrow.named(np.where(likelihood > 0, codes, -1), names), f"confidence{suffix}": likelihood}
        for suffix, codes, likelihood in zip(("", "_2", "_3"), classes.T, probabilities.T, strict=False)
    )
    return first, {name: column for columns in others for name, column in columns.items()}
