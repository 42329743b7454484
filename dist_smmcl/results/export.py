"""A run as a table, one row per input row, in input order."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.errors import InputError
from dist_smmcl.inputs import arrow
from dist_smmcl.results.run import INFERRED, SEED, STATUSES, Run

TOP_CLASSES = 3
BATCH_ROWS = 1 << 18


def table_batches(run: Run, min_precision: float | None = None) -> Iterator[pa.RecordBatch]:
    """Yield `id,label,confidence,status,round,support`, the runners-up, the views' weights, `audit` and `accepted`."""
    threshold = None if min_precision is None else acceptance_threshold(run, min_precision)
    positions, ids, views = run.dataset.positions(), run.dataset.ids(), list(run.dataset.view_weights())
    classes = np.concatenate([block.classes.get()[:, :TOP_CLASSES].copy() for block in run.scores])
    probabilities = np.concatenate([block.probabilities.get()[:, :TOP_CLASSES].copy() for block in run.scores])
    weights = np.concatenate([block.get() for block in run.view_weights])
    status = run.status.get()
    rounds = run.rounds.get()
    support = run.support.get()
    audit = np.zeros(len(positions), bool)
    audit[run.audit.get()] = True
    names, statuses = arrow.from_strings(run.classes), arrow.from_strings(STATUSES)

    for rows in spans([*range(0, len(positions), BATCH_ROWS), len(positions)]):
        at = positions[rows]
        top, likelihood, state = classes[at].T, probabilities[at].T, status[at]
        labels = [
            pa.DictionaryArray.from_arrays(_unless(codes, p == 0), names)
            for codes, p in zip(top, likelihood, strict=True)
        ]
        columns = {
            "id": np.arange(rows.start, rows.stop) if ids is None else ids[rows],
            "label": labels[0],
            "confidence": likelihood[0],
            "status": pa.DictionaryArray.from_arrays(arrow.from_numpy(state), statuses),
            "round": _unless(rounds[at], rounds[at] < 0),
            "support": support[at],
        }
        for rank in range(1, len(labels)):
            columns |= {f"label_{rank + 1}": labels[rank], f"confidence_{rank + 1}": likelihood[rank]}
        columns |= {f"weight_{name}": column.round(3) for name, column in zip(views, weights[at].T, strict=True)}
        columns["audit"] = audit[at]
        if threshold is not None:
            columns["accepted"] = accepted(state, likelihood[0], threshold)
        arrays = [arrow.from_numpy(column) if isinstance(column, np.ndarray) else column for column in columns.values()]
        yield pa.RecordBatch.from_arrays(arrays, list(columns))


def acceptance_threshold(run: Run, min_precision: float) -> float:
    """Return the confidence from which inferred rows can be accepted."""
    if not 0 < min_precision < 1:
        raise InputError(f"min_precision is {min_precision}. Give a share between 0 and 1, such as 0.95.")
    return np.inf if run.estimate is None else run.estimate.threshold(min_precision)


def accepted(status: np.ndarray, confidence: np.ndarray, threshold: float) -> np.ndarray:
    return (status == STATUSES.index(SEED)) | (status == STATUSES.index(INFERRED)) & (confidence >= threshold)


def _unless(values: np.ndarray, missing: np.ndarray) -> pa.Array:
    array, valid = arrow.from_numpy(values), pa.py_buffer(np.packbits(~missing, bitorder="little"))
    return pa.Array.from_buffers(array.type, len(array), [valid, array.buffers()[1]])
