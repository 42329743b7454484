"""A run as a table, one row per input row, in input order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dist_smmcl.cluster.blocks import exchange, spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.record import RowIndex
from dist_smmcl.io import arrow
from dist_smmcl.runs.acceptance import accepted_positions
from dist_smmcl.runs.record import STATUSES, Run, Status
from dist_smmcl.runs.rows import Rows, overruled
from dist_smmcl.store import ArrayWriter, Ref, Vector

TOP_CLASSES = 3

type ChunkMaker = Callable[[np.ndarray], pa.RecordBatch]
"""Makes consecutive rows of the table from their `table_values`."""


def table_chunks(run: Run, min_precision: float | None = None) -> Iterator[pa.RecordBatch]:
    """Yield `id,label,confidence,status,round,support`, the runners-up, the views' weights, `audit` and `accepted`.

    A run with priors also has `guess` and `overruled`. This process holds the numbers of all rows.
    """
    values, positions = table_values(run, min_precision).get(), run.dataset.positions()
    for rows, make in zip(spans(run.dataset.bounds), chunk_makers(run, min_precision), strict=True):
        yield make(values.take(positions[rows], axis=0))


def chunk_readers(
    work: Workspace, run: Run, min_precision: float | None, scratch: ArrayWriter
) -> list[Callable[[], pa.RecordBatch]]:
    """Have tasks put the same table in input order. Return a function for each chunk, which any process can call."""
    dataset, values = run.dataset, table_values(run, min_precision).blocks
    if not isinstance(dataset, RowIndex):
        values = exchange(
            work,
            zip(dataset.row_numbers().blocks, values, strict=True),
            lambda sender: [each.get() for each in sender],
            dataset.bounds,
            lambda _, __, ordered: scratch.put(ordered, cached=False),
        )
    return [partial(_read_chunk, *each) for each in zip(chunk_makers(run, min_precision), values, strict=True)]


def table_values(run: Run, min_precision: float | None) -> Vector:
    """Return each position's numbers side by side, in the order in which `_Chunk` reads them."""
    vectors = [run.status, run.rounds, run.support, run.in_audit()]
    vectors += [] if min_precision is None else [accepted_positions(run, min_precision)]
    vectors += [Vector(run.view_weights)] if run.view_weights else []
    classes, probabilities = (
        Vector([each.classes for each in run.scores]),
        Vector([each.probabilities for each in run.scores]),
    )
    return classes.map(_side_by_side, probabilities, *vectors)


def chunk_makers(run: Run, min_precision: float | None) -> list[ChunkMaker]:
    """Return what makes each block's worth of the table's rows."""
    rows, views = Rows(run), list(run.dataset.view_weights())
    return [
        _Chunk(
            own,
            None if rows.ids is None else _Slice(rows.ids[own]),
            rows.guesses[own] if run.priors else None,
            rows.names,
            views,
            marks_accepted=min_precision is not None,
        )
        for own in spans(run.dataset.bounds)
    ]


@dataclass(frozen=True)
class _Slice:
    array: pa.Array

    def __reduce__(self) -> tuple[Any, ...]:
        return _Slice, (pa.concat_arrays([self.array]),)  # a copy, since Arrow would pickle all of the array


@dataclass(frozen=True)
class _Chunk:
    rows: slice
    ids: _Slice | None
    guesses: np.ndarray | None
    names: pa.Array
    views: list[str]
    marks_accepted: bool

    def __call__(self, values: np.ndarray) -> pa.RecordBatch:
        """There may be fewer `values` than rows."""
        size, views = len(values), len(self.views)
        top = (values.shape[1] - 4 - self.marks_accepted - views) // 2
        classes, probabilities, state, weights = np.hsplit(values, [top, 2 * top, values.shape[1] - views])
        status, rounds, support, audit, *accepted = state.T
        first, others = label_columns(classes.astype(np.int16), probabilities, self.names)
        columns = {
            "id": np.arange(self.rows.start, self.rows.start + size) if self.ids is None else self.ids.array[:size],
            **first,
            "status": arrow.named(status.astype(np.int8), arrow.from_strings(STATUSES)),
            "round": arrow.unless(rounds.astype(np.int32), rounds < 0),
            "support": support,
            **others,
            **{f"weight_{name}": column.round(3) for name, column in zip(self.views, weights.T, strict=True)},
            "audit": audit > 0,
        }
        if self.guesses is not None:
            guesses, labels = self.guesses[:size], np.where(probabilities[:, 0] > 0, classes[:, 0], -1)
            columns |= {"guess": arrow.named(guesses, self.names), "overruled": overruled(guesses, labels)}
        if accepted:
            columns["accepted"] = (accepted[0] > 0) | (status == Status.SEED)
        return arrow.record_batch(columns)


def _side_by_side(classes: np.ndarray, probabilities: np.ndarray, *others: np.ndarray) -> np.ndarray:
    columns = classes[:, :TOP_CLASSES], probabilities[:, :TOP_CLASSES], *others
    return np.hstack([each.reshape(len(classes), -1) for each in columns], dtype=np.float32)


def _read_chunk(make: ChunkMaker, values: Ref) -> pa.RecordBatch:
    return make(values.get())


def label_columns(
    classes: np.ndarray, probabilities: np.ndarray, names: pa.Array
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the columns of the likeliest class, and those of the runners-up."""
    first, *others = (
        {f"label{suffix}": arrow.named(np.where(likelihood > 0, codes, -1), names), f"confidence{suffix}": likelihood}
        for suffix, codes, likelihood in zip(("", "_2", "_3"), classes.T, probabilities.T, strict=False)
    )
    return first, {name: column for columns in others for name, column in columns.items()}
