"""Reads the rows of several views as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from scipy import sparse

from dist_smmcl.io.values import Block
from dist_smmcl.io.views import Reader, View


@dataclass(frozen=True)
class StackedReader:
    views: Sequence[View]

    @property
    def shape(self) -> tuple[int, int]:
        return sum(view.shape[0] for view in self.views), self.views[0].shape[1]

    @property
    def sparse(self) -> bool:
        return any(view.sparse for view in self.views)

    def read(self, start: int, stop: int) -> Block:
        blocks = []
        for view in self._within(start, stop):
            values, present = view.read(0, view.shape[0])
            if self.sparse:
                values = sparse.csr_array(values)
            elif not present.all():
                values = np.where(present[:, None], values, np.float32(np.nan))
            blocks.append(values)
        if not blocks:
            return np.empty((0, self.shape[1]), np.float32)
        if len(blocks) == 1:
            return blocks[0]
        return sparse.vstack(blocks, "csr") if self.sparse else np.concatenate(blocks)

    def part(self, start: int, stop: int) -> Reader:
        # An empty part of a sparse view keeps every part of the stack sparse.
        empty = [view.part(0, 0) for view in self.views if view.sparse][:1]
        return StackedReader([*self._within(start, stop), *empty] or [self.views[0].part(0, 0)])

    def _within(self, start: int, stop: int) -> list[View]:
        ends = accumulate(view.shape[0] for view in self.views)
        spans = [(view, end - view.shape[0], end) for view, end in zip(self.views, ends, strict=True)]
        return [
            view.part(max(start - first, 0), stop - first)
            for view, first, end in spans
            if max(first, start) < min(end, stop)
        ]
