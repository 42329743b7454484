"""Reads the rows of several readers, or views, as one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dist_smmcl.io.values import Block
from dist_smmcl.io.views import Reader, View


@dataclass(frozen=True)
class StackedReader:
    """One or more readers, each below the last."""

    readers: Sequence[Reader]

    @classmethod
    def of_views(cls, views: Sequence[View]) -> StackedReader:
        is_sparse = any(view.sparse for view in views)
        return cls([_ViewReader(view, is_sparse) for view in views])

    @property
    def shape(self) -> tuple[int, int]:
        return sum(reader.shape[0] for reader in self.readers), self.readers[0].shape[1]

    @property
    def sparse(self) -> bool:
        return self.readers[0].sparse

    def read(self, start: int, stop: int) -> Block:
        blocks = [reader.read(first, last) for reader, first, last in self._within(start, stop)]
        if len(blocks) == 1:
            return blocks[0]
        return sparse.vstack(blocks, "csr") if self.sparse else np.concatenate(blocks)

    def part(self, start: int, stop: int) -> Reader:
        return StackedReader([reader.part(first, last) for reader, first, last in self._within(start, stop)])

    def _within(self, start: int, stop: int) -> Iterator[tuple[Reader, int, int]]:
        """Yield the readers that have some of these rows, with their own numbers for them."""
        if start >= min(stop, self.shape[0]):
            yield self.readers[0], 0, 0
        for reader in self.readers:
            first, last = max(start, 0), min(stop, reader.shape[0])
            if first < last:
                yield reader, first, last
            start, stop = start - reader.shape[0], stop - reader.shape[0]


@dataclass(frozen=True)
class _ViewReader:
    """A view's validated rows, so that a message names its own file. Rows that lack the view are NaN, or empty."""

    view: View
    sparse: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.view.shape

    def read(self, start: int, stop: int) -> Block:
        if start >= stop:
            return np.empty((0, self.shape[1]), np.float32)
        values, present = self.view.read(start, stop)
        if self.sparse:
            return sparse.csr_array(values)
        return values if present.all() else np.where(present[:, None], values, np.float32(np.nan))

    def part(self, start: int, stop: int) -> Reader:
        return _ViewReader(self.view.part(start, stop), self.sparse)
