"""Typed columns as matrices: numbers side by side, or one column of embeddings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.numbers import read_numbers
from dist_smmcl.io.formats.sheets import Sheet

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_SPARK_VECTOR = ["type", "size", "indices", "values"]


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def is_embedding(kind: pa.DataType) -> bool:
    """Whether cells are lists of numbers at any depth, tensors, or Spark's vectors."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_struct(kind):
        return kind.names == _SPARK_VECTOR
    return isinstance(kind, _LISTS) and (is_numeric(kind.value_type) or is_embedding(kind.value_type))


def embedding_width(column: arrow.Column) -> int:
    """Return the length of the first embedding, or 0 if there is none."""
    _, lengths = _flattened(arrow.whole(column))
    return int(lengths[lengths > 0][0]) if lengths.any() else 0


def matrix_of(sheet: Sheet, width: int) -> np.ndarray:
    """Return all the sheet's columns as one matrix, with NaN for nulls."""
    name, first = next(iter(sheet.columns.items()))
    if not is_embedding(first.type):
        if all(is_numeric(column.type) for column in sheet.columns.values()):
            return np.column_stack([_numbers(column) for column in sheet.columns.values()])
        return read_numbers(sheet, list(sheet.columns))

    values, lengths = _flattened(arrow.whole(first))
    if (ragged := (lengths != width) & (lengths > 0)).any():
        row = int(ragged.argmax())
        raise InputError(
            f"{sheet.place(row)}: column {name!r} has {lengths[row]} values where earlier rows have {width}. "
            f"Give every row the same number, or leave the column out by adding '#-{name}' to the path."
        )
    values = values.reshape(-1, width)
    if lengths.all():
        return values
    matrix = np.full((len(lengths), width), np.nan, np.result_type(values.dtype, np.float32))
    matrix[lengths > 0] = values
    return matrix


def _flattened(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return all numbers in a column of embeddings, and how many each row has."""
    column = getattr(column, "storage", column)
    if pa.types.is_struct(column.type):
        return _spark_vectors(column)
    lengths, members = arrow.to_numpy(pc.list_value_length(column)), column.flatten()
    if is_numeric(members.type):
        return _numbers(members), lengths
    values, inner = _flattened(members)
    return values, np.diff(np.r_[0, np.cumsum(inner)][np.r_[0, np.cumsum(lengths)]])


def _spark_vectors(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """A dense vector has only `values`. A sparse one has a `size` and `indices` too."""
    _, size, indices, stored = column.flatten()
    values, counts = _flattened(stored)
    sizes = arrow.to_numpy(size)
    lengths = np.where(sizes > 0, sizes, counts)
    places = np.arange(len(values)) - np.repeat(np.cumsum(counts) - counts, counts)
    places[np.repeat(sizes > 0, counts)] = _flattened(indices)[0]
    dense = np.zeros(lengths.sum(), values.dtype)
    dense[np.repeat(np.cumsum(lengths) - lengths, counts) + places] = values
    return dense, lengths


def _numbers(column: arrow.Column) -> np.ndarray:
    if not pa.types.is_floating(column.type) and (column.null_count or pa.types.is_decimal(column.type)):
        column = column.cast(pa.float64(), safe=False)
    return arrow.to_numpy(column, np.nan)
