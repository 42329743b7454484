"""A run's features and table as lazy Dask collections, in input order. Each stored block is read by one task."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed
from dask.delayed import Delayed

from dist_smmcl.cluster.blocks import by_block, spans
from dist_smmcl.dataset.record import Dataset, RowIndex
from dist_smmcl.errors import InputError
from dist_smmcl.runs.export import ChunkMaker, chunk_makers, table_values
from dist_smmcl.runs.record import Run, Status
from dist_smmcl.store import Ref, Vector, store_failures


def lazy_features(run: Run, location: str | None) -> da.Array:
    """`location` is the run's store, which errors name."""
    if (dataset := run.featured) is None:
        cause = "GSL labelled it" if run.adaptation is not None else "all its views are graphs"
        raise InputError(f"this run keeps no features, because {cause}. Label views of features with `label` or SMMCL.")
    width, dtype, chunks = dataset.columns[-1].stop, run.settings.dtype, spans(dataset.bounds)
    parts = _in_input_order(dataset, Vector(dataset.features), location)
    return da.concatenate(
        [
            da.from_delayed(part, (rows.stop - rows.start, width), dtype)
            for part, rows in zip(parts, chunks, strict=True)
        ]
    )


def lazy_table(run: Run, location: str | None, min_precision: float | None, index: Any = None) -> dd.DataFrame:
    """`index` has an entry for each row. By default it is their numbers."""
    values, makers = table_values(run, min_precision), chunk_makers(run, min_precision)
    labels = pd.RangeIndex(run.dataset.size) if index is None else index
    # Pandas has floats for integers with gaps, and every partition must have the types of the whole.
    types: dict[str, type] = {"round": float} if run.counts()[Status.UNREACHED] else {}
    meta = _frame(makers[0], types, labels[:0], values.block(0)[:0])
    parts = zip(makers, spans(run.dataset.bounds), _in_input_order(run.dataset, values, location), strict=True)
    return dd.from_delayed(
        [_task(partial(_frame, make, types, labels[rows]), "smmcl-table")(own) for make, rows, own in parts],
        meta,
        divisions=(*run.dataset.bounds[:-1], run.dataset.size - 1) if index is None else None,
    )


def _in_input_order(dataset: Dataset | RowIndex, vector: Vector, location: str | None) -> list[Delayed]:
    """Return a vector's blocks as chunks of the same sizes by row."""
    if isinstance(dataset, RowIndex):
        return [_task(partial(_read, block, location), "smmcl-read")() for block in vector.blocks]
    pieces = [
        _task(partial(_split, block, rows, dataset.bounds, location), "smmcl-read", len(vector.blocks))()
        for block, rows in zip(vector.blocks, dataset.row_numbers().blocks, strict=True)
    ]
    return [_task(_join, "smmcl-rows")(*own) for own in zip(*pieces, strict=True)]


def _task(function: Callable[..., Any], name: str, results: int | None = None) -> Delayed:
    """The name is given, or Dask would search and hash all that the function refers to."""
    return delayed(function, name=f"{name}-0{uuid4().hex}", nout=results, traverse=False)


def _read(block: Ref, location: str | None) -> np.ndarray:
    with store_failures(location):
        return block.get()


def _split(
    block: Ref, numbers: Ref, bounds: Sequence[int], location: str | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    values, rows = _read(block, location), _read(numbers, location)
    return [(rows[part], values[part]) for part in by_block(rows, bounds)]


def _join(*pieces: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    rows, values = map(np.concatenate, zip(*pieces, strict=True))
    return values[np.argsort(rows)]


def _frame(make: ChunkMaker, types: dict[str, type], index: Any, values: np.ndarray) -> pd.DataFrame:
    return make(values).to_pandas().astype(types).set_axis(index)
