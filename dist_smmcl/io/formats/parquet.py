"""A Parquet file, or a folder of them, read by row groups."""

import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.sheets import Sheet
from dist_smmcl.io.ids import PANDAS_INDEX
from dist_smmcl.io.locations import Location, natural_order

# A row group often has a million rows and tasks ask for a few thousand, so the latest groups are kept decoded.
_CACHE_BYTES = 2**28
_cache: dict[tuple[str, int], np.ndarray] = {}
_cache_lock = threading.Lock()


@dataclass(frozen=True)
class RowGroup:
    file: str = field(repr=False)
    number: int
    start: int
    stop: int


@dataclass(frozen=True)
class ParquetTable:
    location: Location
    schema: pa.Schema
    groups: tuple[RowGroup, ...]

    @property
    def names(self) -> list[str]:
        """The columns, among them the row index of pandas under a name that marks it as such."""
        return list(self._stored)

    @cached_property
    def _stored(self) -> dict[str, str | range]:
        stored: dict[str, str | range] = {name: name for name in self.schema.names}
        index, *others = (self.schema.pandas_metadata or {}).get("index_columns") or [None]
        if isinstance(index, dict) and len({group.file for group in self.groups}) == 1:
            numbers = range(index["start"], index["stop"], index["step"])  # A regular index has no column.
            if len(numbers) == self.groups[-1].stop and numbers != range(len(numbers)):
                stored[PANDAS_INDEX] = numbers
        elif isinstance(index, str) and not others and index.casefold() not in ("id", "label", "__null_dask_index__"):
            stored[PANDAS_INDEX] = stored.pop(index, index)
        return stored

    def kind(self, name: str) -> pa.DataType:
        stored = self._stored[name]
        return pa.int64() if isinstance(stored, range) else self.schema.field(stored).type

    def place(self, row: int) -> str:
        return f"{self.location.origin}, row {row} (counting from 0)"

    def sheet(self, names: Sequence[str]) -> Sheet:
        """Read some columns whole."""
        stored = [self._stored[name] for name in names]
        tables = []
        for path in dict.fromkeys(group.file for group in self.groups):
            with _open(self.location, path) as file:
                tables.append(file.read([key for key in stored if isinstance(key, str)], use_threads=False))
        table = pa.concat_tables(tables, promote_options="permissive")
        columns = [table[key] if isinstance(key, str) else arrow.from_numpy(np.array(key)) for key in stored]
        return Sheet(self.location.origin, dict(zip(names, columns, strict=True)), True, self.place)

    def reader(self, names: Sequence[str]) -> ParquetReader:
        """Return a reader of columns of numbers, or of one column of lists."""
        width = len(names)
        if is_list(self.kind(names[0])):
            width = self._list_length(names[0])
        return ParquetReader(self.location, tuple(names), self.groups, 0, (self.groups[-1].stop, width))

    def _list_length(self, name: str) -> int:
        for group in self.groups:
            with _open(self.location, group.file) as file:
                for batch in file.iter_batches(256, [group.number], [name], use_threads=False):
                    if (lengths := arrow.to_numpy(pc.list_value_length(batch[name]))).any():
                        return int(lengths[lengths > 0][0])
        raise InputError(f"{self.location.origin}: column {name!r} is empty in every row. Choose another after '#'.")


@dataclass(frozen=True)
class ParquetReader:
    location: Location
    columns: tuple[str, ...]
    groups: tuple[RowGroup, ...]
    start: int
    shape: tuple[int, int]
    sparse: bool = False
    opening: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Keeps the cache from answering for a file that has changed since it was last opened."""

    def read(self, start: int, stop: int) -> np.ndarray:
        start, stop = self.start + start, self.start + stop
        pieces = [
            self._cached(group)[max(start - group.start, 0) : stop - group.start] for group in self._within(start, stop)
        ]
        return np.concatenate(pieces) if pieces else np.empty((0, self.shape[1]), np.float32)

    def part(self, start: int, stop: int) -> ParquetReader:
        start, stop = self.start + start, self.start + stop
        return replace(self, groups=self._within(start, stop), start=start, shape=(stop - start, self.shape[1]))

    def _within(self, start: int, stop: int) -> tuple[RowGroup, ...]:
        return tuple(group for group in self.groups if group.start < stop and group.stop > start)

    def _cached(self, group: RowGroup) -> np.ndarray:
        key = (self.opening, group.start)
        with _cache_lock:
            _cache[key] = _cache.pop(key) if key in _cache else self._decode(group)
            while len(_cache) > 2 and sum(matrix.nbytes for matrix in _cache.values()) > _CACHE_BYTES:
                del _cache[next(iter(_cache))]
            return _cache[key]

    def _decode(self, group: RowGroup) -> np.ndarray:
        pieces, start = [], group.start
        with _open(self.location, group.file) as file:
            for batch in file.iter_batches(2**13, [group.number], self.columns, use_threads=False):
                columns = [batch[name] for name in self.columns]
                if is_list(columns[0].type):
                    pieces.append(self._stack_lists(columns[0], start))
                else:
                    pieces.append(np.column_stack([_numbers(column) for column in columns]))
                start += len(batch)
        return np.concatenate(pieces)

    def _stack_lists(self, lists: pa.Array, start: int) -> np.ndarray:
        width = self.shape[1]
        lengths = arrow.to_numpy(pc.list_value_length(lists))
        if (ragged := (lengths != width) & (lengths > 0)).any():
            row = int(ragged.argmax())
            raise InputError(
                f"{self.location.origin}, row {start + row} (counting from 0): column {self.columns[0]!r} has "
                f"{lengths[row]} values where earlier rows have {width}. Give every row the same number."
            )
        values = _numbers(lists.flatten()).reshape(-1, width)
        if lengths.all():
            return values
        matrix = np.full((len(lists), width), np.nan, np.result_type(values.dtype, np.float32))
        matrix[lengths > 0] = values
        return matrix


def open_parquet(location: Location) -> ParquetTable:
    filesystem, root = location.filesystem()
    paths = [root]
    if filesystem.isdir(root):
        paths = sorted((path for path in filesystem.find(root) if _is_part(path[len(root) :])), key=natural_order)
    schemas: list[pa.Schema] = []
    groups, size = [], 0
    for path in paths:
        with _open(location, path) as file:
            schemas.append(file.schema_arrow)
            if set(schemas[-1].names) != set(schemas[0].names):
                raise InputError(
                    f"{location.origin}: {path.rpartition('/')[2]} has other columns than the first file. "
                    "Keep one table in the folder."
                )
            for number in range(file.num_row_groups):
                if height := file.metadata.row_group(number).num_rows:
                    groups.append(RowGroup(path, number, size, size + height))
                    size += height
    if not groups:
        raise InputError(f"{location.origin}: holds no Parquet rows. Check the path, and that writing has finished.")
    return ParquetTable(location, schemas[0], tuple(groups))


def is_list(kind: pa.DataType) -> bool:
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return isinstance(kind, lists) and is_numeric(kind.value_type)


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _numbers(column: pa.Array) -> np.ndarray:
    if not pa.types.is_floating(column.type) and (column.null_count or pa.types.is_decimal(column.type)):
        column = column.cast(pa.float64(), safe=False)
    return arrow.to_numpy(column, np.nan)


def _is_part(relative_path: str) -> bool:
    """Spark, Hive and Dask keep their bookkeeping in names that start with `_` or `.`."""
    return not any(piece.startswith(("_", ".")) for piece in relative_path.split("/"))


@contextmanager
def _open(location: Location, path: str) -> Iterator[pq.ParquetFile]:
    if location.is_local:
        with pq.ParquetFile(path) as file:
            yield file
    else:
        with location.filesystem()[0].open(path, "rb") as stream:
            yield pq.ParquetFile(stream, pre_buffer=False)  # Keeps the Python file off Arrow's I/O threads.
