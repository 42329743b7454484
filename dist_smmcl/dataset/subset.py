"""Some rows of a collection, as a collection that reads only those."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from dist_smmcl.dataset.scan import READ_VALUES
from dist_smmcl.io import Collection, Reader, View, arrow
from dist_smmcl.io.cells import cells_of
from dist_smmcl.io.values import Block


def subset(collection: Collection, rows: np.ndarray) -> Collection:
    """Return these distinct rows, in this order. No view may be a graph."""
    numbers = np.full(collection.size, -1)
    numbers[rows] = np.arange(len(rows))
    ids = None if collection.ids is None else collection.ids.take(arrow.from_numpy(rows))
    views = [_renumbered(view, numbers, len(rows)) for view in collection.views]
    return replace(collection, views=views, size=len(rows), ids=ids)


def _renumbered(view: View, numbers: np.ndarray, size: int) -> View:
    numbers = numbers[: view.shape[0]] if view.rows is None else numbers[view.rows]
    own = np.flatnonzero(numbers >= 0)
    if not len(own):  # a view needs a row, so it gets one that is marked as missing
        first = np.zeros(1, np.int64)
        return replace(view, reader=_taken(view, first), rows=first, mask=np.zeros(1, bool))
    rows = None if np.array_equal(numbers[own], np.arange(size)) else numbers[own]
    return replace(view, reader=_taken(view, own), rows=rows, mask=None if view.mask is None else view.mask[own])


def _taken(view: View, rows: np.ndarray) -> Reader:
    cells = cells_of(view)
    return _Rows(view.reader, rows) if cells is None else cells.take(rows)


@dataclass(frozen=True)
class _Rows:
    reader: Reader
    rows: np.ndarray
    """Ascending."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.reader.shape[1]

    @property
    def sparse(self) -> bool:
        return self.reader.sparse

    def read(self, start: int, stop: int) -> Block:
        rows = self.rows[start:stop]
        if not len(rows):
            return self.reader.read(0, 0)
        step = 1 << 16 if self.sparse else max(READ_VALUES // self.shape[1], 1)
        pieces = np.split(rows, np.flatnonzero(np.diff(rows // step)) + 1)
        blocks = [self.reader.read(int(piece[0]), int(piece[-1]) + 1)[piece - piece[0]] for piece in pieces]
        return sparse.vstack(blocks, "csr") if self.sparse else np.concatenate(blocks)

    def part(self, start: int, stop: int) -> Reader:
        rows = self.rows[start:stop]
        first, last = (int(rows[0]), int(rows[-1])) if len(rows) else (0, -1)
        return _Rows(self.reader.part(first, last + 1), rows - first)
