"""Conversions between NumPy and Arrow that leave pandas alone.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` each import pandas, which takes longer than a small job does.
"""

import uuid
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

type Column = pa.Array | pa.ChunkedArray


def whole(column: Column) -> pa.Array:
    """Return a column in one piece."""
    if isinstance(column, pa.Array):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)


def from_numpy(values: np.ndarray) -> pa.Array:
    """Return a vector of numbers or booleans as an Arrow array."""
    if values.dtype == bool:
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def from_strings(texts: Iterable[str]) -> pa.Array:
    """Return Python strings as an Arrow array."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def unless(values: np.ndarray, missing: np.ndarray) -> pa.Array:
    """Return numbers with nulls where `missing` says."""
    array, valid = from_numpy(values), pa.py_buffer(np.packbits(~missing, bitorder="little"))
    return pa.Array.from_buffers(array.type, len(array), [valid, array.buffers()[1]])


def named(codes: np.ndarray, names: pa.Array) -> pa.Array:
    """Return numbers into `names` as a column of text; -1 is null."""
    return pa.DictionaryArray.from_arrays(unless(codes, codes < 0), names)


def record_batch(columns: Mapping[str, np.ndarray | pa.Array]) -> pa.RecordBatch:
    arrays = [from_numpy(column) if isinstance(column, np.ndarray) else column for column in columns.values()]
    return pa.RecordBatch.from_arrays(arrays, list(columns))


def to_numpy(column: Column, missing: float = 0) -> np.ndarray:
    """Return numbers or booleans as a read-only vector, with `missing` in place of nulls."""
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8()), missing).view(bool)
    if column.null_count:
        column = pc.fill_null(column, from_numpy(np.array([missing])).cast(column.type)[0])
    return np.from_dlpack(whole(column))


def to_text(column: Column) -> pa.Array:
    """Return any column of scalars as the text that a person would type for it. A null or NaN is empty."""
    if not len(column):
        return from_strings([])
    column = whole(column)
    if pa.types.is_dictionary(column.type):
        return to_text(to_text(column.dictionary).take(column.indices))
    column = getattr(column, "storage", column)
    text = _spelled(column)
    if not column.null_count and not pa.types.is_floating(column.type):
        return text
    return pc.if_else(pc.is_null(column, nan_is_null=True), from_strings([""])[0], text)


def _spelled(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_large_string(kind):
        return column
    if kind == pa.binary(16):
        return from_strings(_uuid_text(value or b"") for value in column.to_pylist())
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowInvalid:  # Bytes that are not text, such as a digest.
        return from_strings((value or b"").hex() for value in column.to_pylist())
    if pa.types.is_floating(kind):  # Arrow writes large whole numbers with an exponent.
        values = to_numpy(column, np.nan).astype(float)
        is_whole = (values == np.round(values)) & (np.abs(values) < 2**63)
        integers = from_numpy(np.where(is_whole, values, 0).astype(np.int64))
        return pc.if_else(from_numpy(is_whole), integers.cast(pa.large_string()), text)
    if pa.types.is_decimal(kind) or pa.types.is_timestamp(kind):
        return pc.replace_substring_regex(text, r"( 00:00:00)?\.0+$| 00:00:00$", "")
    return text


def _uuid_text(value: bytes) -> str:
    is_text = value.isascii() and value.decode().isprintable()
    return value.decode() if is_text else str(uuid.UUID(bytes=value))


def matches(text: Column, pattern: str) -> np.ndarray:
    """Return a mask of the cells in which a regular expression is found."""
    return to_numpy(pc.match_substring_regex(text, pattern))


def is_blank(text: Column) -> np.ndarray:
    """Return a mask of the cells that hold nothing but white space."""
    return to_numpy(pc.binary_length(pc.utf8_trim_whitespace(text))) == 0
