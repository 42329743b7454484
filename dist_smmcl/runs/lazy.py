"""A run's features and table as lazy Dask collections, in input order. Each stored block is read by one task."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask import delayed
from dask.delayed import Delayed

from dist_smmcl.cluster.blocks import by_block, spans
from dist_smmcl.dataset.record import Dataset, RowIndex
from dist_smmcl.errors import InputError
from dist_smmcl.runs.export import block_values, blocks_of, row_columns, row_numbers, table_chunk
from dist_smmcl.runs.record import Run
from dist_smmcl.runs.rows import Rows
from dist_smmcl.store import Ref, store_failures


def lazy_features(run: Run, location: str | None) -> da.Array:
    """`location` is the run's store, which errors name."""
    if (dataset := run.featured) is None:
        cause = "GSL labelled it" if run.adaptation is not None else "all its views are graphs"
        raise InputError(f"this run keeps no features, because {cause}. Label views of features with `label` or SMMCL.")
    width, dtype, chunks = dataset.columns[-1].stop, run.settings.dtype, spans(dataset.bounds)
    parts = _in_input_order(dataset, [block.get for block in dataset.features], location)
    return da.concatenate(
        [
            da.from_delayed(part, (rows.stop - rows.start, width), dtype)
            for part, rows in zip(parts, chunks, strict=True)
        ]
    )


def lazy_table(run: Run, location: str | None, min_precision: float | None, index: Any = None) -> dd.DataFrame:
    """`index` has an entry for each row. By default it is their numbers."""
    rows, chunks, views = Rows(run), spans(run.dataset.bounds), list(run.dataset.view_weights())
    reads = [partial(block_values, *block) for block in blocks_of(run)]
    labels = pd.RangeIndex(run.dataset.size) if index is None else index
    # Pandas has floats for integers with gaps, and every partition must have the types of the whole.
    types: dict[str, type] = {"round": float} if (run.rounds.get() < 0).any() else {}
    frame = partial(_frame, rows.names, views, types)
    meta = frame(labels[:0], reads[0]()[:0], next(row_columns(rows, [slice(0, 0)], min_precision)))
    columns = _task(partial(_all_columns, run, chunks, min_precision, location), "smmcl-columns", len(chunks))()
    parts = zip(chunks, _in_input_order(run.dataset, reads, location), columns, strict=True)
    return dd.from_delayed(
        [_task(partial(frame, labels[chunk]), "smmcl-table")(*own) for chunk, *own in parts],
        meta,
        divisions=(*run.dataset.bounds[:-1], run.dataset.size - 1) if index is None else None,
    )


def _in_input_order(
    dataset: Dataset | RowIndex, reads: Sequence[Callable[[], np.ndarray]], location: str | None
) -> list[Delayed]:
    """Return the blocks that `reads` give by position as chunks of the same sizes by row."""
    if isinstance(dataset, RowIndex):
        return [_task(partial(_read, read, location), "smmcl-read")() for read in reads]
    numbers, bounds = row_numbers(dataset), dataset.bounds
    pieces = [
        _task(partial(_split, read, rows, bounds, location), "smmcl-read", len(reads))()
        for read, rows in zip(reads, numbers, strict=True)
    ]
    return [_task(_join, "smmcl-rows")(*own) for own in zip(*pieces, strict=True)]


def _task(function: Callable[..., Any], name: str, results: int | None = None) -> Delayed:
    """The name is given, or Dask would search and hash all that the function refers to."""
    return delayed(function, name=f"{name}-0{uuid4().hex}", nout=results, traverse=False)


def _read[T](read: Callable[[], T], location: str | None) -> T:
    with store_failures(location):
        return read()


def _split(
    read: Callable[[], np.ndarray], numbers: Ref, bounds: Sequence[int], location: str | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    values, rows = _read(read, location), _read(numbers.get, location)
    return [(rows[part], values[part]) for part in by_block(rows, bounds)]


def _join(*pieces: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    rows, values = map(np.concatenate, zip(*pieces, strict=True))
    return values[np.argsort(rows)]


def _all_columns(
    run: Run, chunks: Sequence[slice], min_precision: float | None, location: str | None
) -> list[dict[str, Any]]:
    with store_failures(location):
        return list(row_columns(Rows(run), chunks, min_precision))


def _frame(
    names: pa.Array, views: list[str], types: dict[str, type], index: Any, values: np.ndarray, columns: dict[str, Any]
) -> pd.DataFrame:
    return table_chunk(values, columns, names, views).to_pandas().astype(types).set_axis(index)
