"""A run as a table, one row per input row, in input order."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.io import arrow
from dist_smmcl.runs.acceptance import accepted_rows
from dist_smmcl.runs.record import Run
from dist_smmcl.runs.rows import Rows

TOP_CLASSES = 3
CHUNK_ROWS = 1 << 18


def table_chunks(run: Run, min_precision: float | None = None) -> Iterator[pa.RecordBatch]:
    """Yield `id,label,confidence,status,round,support`, the runners-up, the views' weights, `audit` and `accepted`.

    A run with priors also has `guess` and `overruled`.
    """
    rows, views = Rows(run), list(run.dataset.view_weights())
    accepted = None if min_precision is None else rows.is_seed | accepted_rows(rows, min_precision)
    classes = np.concatenate([block.classes.get()[:, :TOP_CLASSES].copy() for block in run.scores])
    probabilities = np.concatenate([block.probabilities.get()[:, :TOP_CLASSES].copy() for block in run.scores])
    weights = np.concatenate([block.get() for block in run.view_weights]) if views else np.zeros((run.dataset.size, 0))
    rounds = run.rounds.get()
    audit = np.zeros(run.dataset.size, bool)
    audit[run.audit.get()] = True

    for chunk in spans([*range(0, run.dataset.size, CHUNK_ROWS), run.dataset.size]):
        at = rows.positions[chunk]
        first, others = label_columns(classes[at], probabilities[at], rows.names)
        columns = {
            "id": rows.ids_of(chunk),
            **first,
            "status": rows.statuses_of(chunk),
            "round": arrow.unless(rounds[at], rounds[at] < 0),
            "support": rows.support[chunk],
            **others,
        }
        columns |= {f"weight_{name}": column.round(3) for name, column in zip(views, weights[at].T, strict=True)}
        columns["audit"] = audit[at]
        if run.priors:
            columns |= {"guess": rows.names_of(rows.guesses[chunk]), "overruled": rows.overruled[chunk]}
        if accepted is not None:
            columns["accepted"] = accepted[chunk]
        yield arrow.record_batch(columns)


def label_columns(
    classes: np.ndarray, probabilities: np.ndarray, names: pa.Array
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the columns of the likeliest class, and those of the runners-up."""
    first, *others = (
        {f"label{suffix}": arrow.named(np.where(likelihood > 0, codes, -1), names), f"confidence{suffix}": likelihood}
        for suffix, codes, likelihood in zip(("", "_2", "_3"), classes.T, probabilities.T, strict=False)
    )
    return first, {name: column for columns in others for name, column in columns.items()}
