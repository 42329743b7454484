"""What the job sees of the user's data: views that are read by row blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from dist_smmcl.io.failures import reading
from dist_smmcl.io.values import Block, validate

_SCAN_VALUES = 2**22


class Reader(Protocol):
    """A matrix read by row blocks. A reader of a file pickles to a few bytes, so that workers do the reading."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def sparse(self) -> bool: ...

    def read(self, start: int, stop: int) -> Block:
        """Return rows `start:stop` in any real numeric type. The caller must not write to them."""

    def part(self, start: int, stop: int) -> Reader:
        """Return a reader of rows `start:stop` that carries no other rows when it is pickled."""


@dataclass(frozen=True)
class View:
    """One description of the rows: features, or (if `is_graph`) a square sparse matrix of edge weights."""

    name: str
    origin: str
    """The file or argument that messages name, without credentials."""
    reader: Reader
    is_graph: bool = False
    rows: np.ndarray | None = None
    """The collection row of each of the reader's rows. None when the two are numbered alike."""
    mask: np.ndarray | None = None
    """Which of the reader's rows have this view, if the file says so apart from the values."""
    first_row: int = 0
    """The file's number for the reader's row 0."""
    columns: tuple[str, ...] = ()
    """Their names, if a table gives them any."""
    unasked: tuple[str, ...] = ()
    """For a table, each column's name if it became a feature without being asked for by name, and else ''."""
    as_features: View | None = None
    """The matrix as it came, if it was taken for a graph because it looks like one."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.reader.shape

    @property
    def sparse(self) -> bool:
        return self.reader.sparse

    def read(self, start: int, stop: int) -> tuple[Block, np.ndarray]:
        """Return validated rows `start:stop`, and a mask of those that have this view. The others are zeros."""
        stop = min(stop, self.shape[0])
        with reading(self.origin):
            block = self.reader.read(start, stop)
        if block.dtype == bool:
            block = block.astype(np.uint8)
        elif not block.dtype.isnative:
            block = block.astype(block.dtype.newbyteorder("="))
        kept = True if self.mask is None else self.mask[start:stop]
        if not np.all(kept):
            block = _zero_rows(block, ~np.asarray(kept))

        def place(row: int, column: int) -> str:
            return f"{self.origin}, row {self.first_row + start + row}, column {column} (counting from 0)"

        block, present = validate(block, place, is_graph=self.is_graph)
        return block, present & kept

    def part(self, start: int, stop: int) -> View:
        """Return the view of rows `start:stop` alone, to send to a task. Its messages keep the file's row numbers."""
        stop = min(stop, self.shape[0])
        return replace(
            self,
            reader=self.reader.part(start, stop),
            rows=None if self.rows is None else self.rows[start:stop],
            mask=None if self.mask is None else self.mask[start:stop],
            first_row=self.first_row + start,
            unasked=(),
            as_features=None,
        )

    def scan(self) -> Iterator[Block]:
        """Yield all the rows, validated, a few megabytes at a time."""
        height, width = self.shape
        step = 2**16 if self.sparse else max(1, _SCAN_VALUES // width)
        for start in range(0, height, step):
            yield self.read(start, start + step)[0]


def _zero_rows(block: Block, absent: np.ndarray) -> Block:
    block = block.copy()
    if isinstance(block, np.ndarray):
        block[absent] = 0
    else:
        block.data[np.repeat(absent, np.diff(block.indptr))] = 0
        block.eliminate_zeros()
    return block
