"""What every format of table offers: named columns, read in batches of rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.matrices import embedding_width, matrix_of
from dist_smmcl.io.formats.sheets import Sheet, concatenated, refuse_repeats
from dist_smmcl.io.ids import PANDAS_INDEX
from dist_smmcl.io.spool import Spool
from dist_smmcl.io.views import Reader

BATCH_ROWS, _HEAD_ROWS = 2**13, 2**8


class Table(ABC):
    """A table that has been opened. Its columns are read when they are asked for."""

    origin: str
    types: dict[str, pa.DataType]
    has_header = True
    is_text = False
    """Whether every cell is text as it was typed, numbers included."""
    index: str | None = None
    """The column that was a DataFrame's named index."""
    partitions: tuple[str, ...] = ()
    """The columns whose values come from the names of folders."""
    notes: tuple[str, ...] = ()
    """Lines for the description of the input."""

    @property
    def names(self) -> list[str]:
        return list(self.types)

    @abstractmethod
    def batches(self, names: Sequence[str]) -> Iterator[Sheet]:
        """Yield consecutive rows of some columns: at least one batch, which may be empty."""

    def head(self, names: Sequence[str]) -> Sheet:
        """Return the first rows of some columns."""
        return next(self.batches(names))

    def sheet(self, names: Sequence[str]) -> Sheet:
        """Read some columns whole."""
        return concatenated(list(self.batches(names)))

    def may_have_nulls(self, names: Sequence[str]) -> bool:
        """Whether these columns have to be read to rule out gaps."""
        return True

    def width(self, name: str) -> int:
        """Return the length of the embeddings in a column."""
        for batch in chain([self.head([name])], self.batches([name])):
            if width := embedding_width(batch.columns[name]):
                return width
        raise InputError(f"{self.origin}: column {name!r} is empty in every row. Choose another after '#'.")

    def reader(self, names: Sequence[str], width: int) -> Reader:
        """Return a reader of columns of numbers, or of one column of embeddings."""
        spool = Spool(width)
        for batch in self.batches(names):
            spool.append(matrix_of(batch, width))
        return spool.reader()


class TypedTable(Table):
    """A table with an Arrow schema, which may tell of a DataFrame's index."""

    def __init__(self, origin: str, schema: pa.Schema, size: int) -> None:
        refuse_repeats(origin, schema.names)
        self.origin, self.size = origin, size
        self.types = dict(zip(schema.names, schema.types, strict=True))
        self.row_labels: range | None = None
        """A regular index, for which no column is stored."""
        index, *others = (schema.pandas_metadata or {}).get("index_columns") or [None]
        if isinstance(index, dict):
            numbers = range(index["start"], index["stop"], index["step"])
            name = index["name"] if isinstance(index["name"], str) else PANDAS_INDEX
            is_telling = numbers != range(size) or name != PANDAS_INDEX
            if len(numbers) == size and is_telling and name not in self.types:
                self.row_labels, self.index = numbers, name
                self.types[name] = pa.int64()
        elif index in self.types and not others and index.casefold() not in ("label", "__null_dask_index__"):
            self.index = index

    @abstractmethod
    def stored_batches(self, names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        """Yield consecutive rows of columns that the schema has, at most `rows` at a time."""

    def batches(self, names: Sequence[str]) -> Iterator[Sheet]:
        return self._batches(names, BATCH_ROWS)

    def head(self, names: Sequence[str]) -> Sheet:
        return next(self._batches(names, _HEAD_ROWS))

    def _batches(self, names: Sequence[str], rows: int) -> Iterator[Sheet]:
        if not self.size:
            yield self._sheet({name: pa.nulls(0, self.types[name]) for name in names}, 0)
            return
        stored = [name for name in names if self.row_labels is None or name != self.index]
        start = 0
        for batch in self.stored_batches(stored, rows):
            columns = {name: batch[name] for name in stored}
            if self.row_labels is not None and self.index is not None:
                numbers = self.row_labels[start : start + len(batch)]
                columns[self.index] = arrow.from_numpy(np.arange(numbers.start, numbers.stop, numbers.step))
            yield self._sheet({name: columns[name] for name in names}, start)
            start += len(batch)

    def _sheet(self, columns: dict[str, arrow.Column], start: int) -> Sheet:
        origin = self.origin
        return Sheet(origin, columns, True, lambda row: f"{origin}, row {start + row} (counting from 0)")


class MemoryTable(TypedTable):
    """An Arrow table, which may be mapped from a file."""

    def __init__(self, origin: str, table: pa.Table) -> None:
        super().__init__(origin, table.schema, len(table))
        self._table = table

    @classmethod
    def of_frame(cls, origin: str, frame: Any) -> MemoryTable:
        """Return the table that saving a DataFrame as Parquet would give. A Series is a table of one column."""
        if isinstance(frame, pa.Table):
            return cls(origin, frame)
        if frame.ndim == 1:
            frame = frame.to_frame("label" if frame.name is None else frame.name)
        frame = frame.rename(columns=str)
        for name in frame.columns[frame.dtypes == "object"]:
            frame[name] = frame[name].map(lambda cell: cell.ravel() if isinstance(cell, np.ndarray) else cell)
        try:
            return cls(origin, pa.Table.from_pandas(frame))
        except (pa.ArrowException, ValueError, TypeError) as error:
            cause = str(error.args[-1])[:200]
            raise InputError(f"{origin}: {cause}. Give each column its own name, and values of one type.") from None

    def stored_batches(self, names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        return (batch for batch in self._table.select(names).to_batches(rows) if len(batch))


class TextTable(Table):
    """A table of text that is held whole."""

    is_text = True

    def __init__(self, sheet: Sheet) -> None:
        self.origin, self.has_header, self._sheet = sheet.origin, sheet.has_header, sheet
        self.types = dict.fromkeys(sheet.columns, pa.large_string())

    def batches(self, names: Sequence[str]) -> Iterator[Sheet]:
        yield self._sheet.select(names)
