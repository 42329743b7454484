"""A Parquet file, read by row groups."""

import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dist_smmcl.io.formats.matrices import matrix_of
from dist_smmcl.io.formats.sheets import Sheet
from dist_smmcl.io.formats.tables import BATCH_ROWS, TypedTable
from dist_smmcl.io.locations import Location
from dist_smmcl.io.views import Reader

# A row group often has a million rows and tasks ask for a few thousand, so the latest groups are kept decoded.
_CACHE_BYTES = 2**28
_cache: dict[tuple[str, int], np.ndarray] = {}
_cache_lock = threading.Lock()


@dataclass(frozen=True)
class RowGroup:
    number: int
    start: int
    stop: int


class ParquetTable(TypedTable):
    def __init__(self, location: Location) -> None:
        groups, size = [], 0
        with _open(location) as file:
            schema = file.schema_arrow
            for number in range(file.num_row_groups):
                if height := file.metadata.row_group(number).num_rows:
                    groups.append(RowGroup(number, size, size + height))
                    size += height
        super().__init__(location.origin, schema, size)
        self._location, self._groups = location, tuple(groups)

    def stored_batches(self, names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        with _open(self._location) as file:
            for group in self._groups:
                yield from file.iter_batches(rows, [group.number], names, use_threads=False)

    def may_have_nulls(self, names: Sequence[str]) -> bool:
        wanted = set(names)
        with _open(self._location) as file:
            for group in self._groups:
                chunks = file.metadata.row_group(group.number)
                for chunk in map(chunks.column, range(chunks.num_columns)):
                    if chunk.path_in_schema in wanted and (not chunk.is_stats_set or chunk.statistics.null_count != 0):
                        return True
        return False

    def reader(self, names: Sequence[str], width: int) -> Reader:
        if self.row_labels is not None and self.index in names:
            return super().reader(names, width)
        return ParquetReader(self._location, tuple(names), self._groups, 0, (self.size, width))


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
        pieces, start, origin = [], group.start, self.location.origin

        def place(row: int) -> str:
            return f"{origin}, row {start + row} (counting from 0)"

        with _open(self.location) as file:
            for batch in file.iter_batches(BATCH_ROWS, [group.number], self.columns, use_threads=False):
                sheet = Sheet(origin, {name: batch[name] for name in self.columns}, True, place)
                pieces.append(matrix_of(sheet, self.shape[1]))
                start += len(batch)
        return np.concatenate(pieces)


@contextmanager
def _open(location: Location) -> Iterator[pq.ParquetFile]:
    if location.is_local:
        with pq.ParquetFile(location.path) as file:
            yield file
    else:
        with location.open() as stream:
            yield pq.ParquetFile(stream, pre_buffer=False)  # Keeps the Python file off Arrow's I/O threads.
