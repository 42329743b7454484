"""The sample of rows that a data set's scaling and cells are fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from scipy import sparse

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.scan import READ_VALUES, Part, Scan
from dist_smmcl.io.failures import reading
from dist_smmcl.io.values import Block
from dist_smmcl.linalg.row_digests import random_keys
from dist_smmcl.store import ArrayWriter, Ref, SparseRef, Vector


@dataclass(frozen=True)
class Sample:
    """The sampled rows that have a view."""

    origin: str
    rows: np.ndarray
    """Their collection rows, in the order of `pieces`."""
    pieces: list[Ref | SparseRef]

    def values(self, chosen: np.ndarray) -> Block:
        """Return some of the rows, given by their places in `rows`, in that order."""
        first = self.pieces[0].get()
        if sparse.issparse(first):
            return sparse.vstack([ref.get() for ref in self.pieces], "csr")[chosen]
        values, start = np.empty((len(chosen), first.shape[1]), first.dtype), 0
        for ref in self.pieces:
            piece = ref.get()
            places = np.flatnonzero((chosen >= start) & (chosen < start + piece.shape[0]))
            values[places] = piece[chosen[places] - start]
            start += piece.shape[0]
        return values


def sample_by_content(
    work: Workspace, digests: Vector, bounds: Sequence[int], count: int, random_state: int
) -> np.ndarray:
    """Return up to `count` distinct rows with the smallest keys, in the order of those.

    So another order of rows, or a few rows fewer, give nearly the same sample, and its first rows are a sample too.
    """

    def below(limit: float, block: Ref, start: int) -> tuple[np.ndarray, np.ndarray]:
        own = block.get()
        rows = np.flatnonzero(random_keys(own, random_state) < limit)
        distinct, first = np.unique(own[rows], return_index=True)
        return distinct, start + rows[first]

    limit = count / bounds[-1]
    while True:
        limit *= 2  # copies take up places
        blocks = work.map(partial(below, limit), digests.blocks, bounds[:-1])
        found, rows = map(np.concatenate, zip(*blocks, strict=True))
        found, first = np.unique(found, return_index=True)
        if len(found) >= count or limit >= 1:
            return rows[first][np.argsort(random_keys(found, random_state), kind="stable")[:count]]


def read_sample(work: Workspace, scan: Scan, rows: np.ndarray, writer: ArrayWriter) -> Sample:
    """Read those of the collection's `rows` that have the view. The scan has validated them."""

    def read(part: Part) -> tuple[np.ndarray, list[Ref | SparseRef]]:
        view, (size, width) = part.view, part.view.shape
        numbers = np.arange(part.rows.start, part.rows.stop) if isinstance(part.rows, slice) else part.rows
        wanted = np.isin(numbers, rows, kind="table") & (part.row_digests.get() != 0)
        step, kept = size if view.sparse else max(READ_VALUES // width, 1), list[Ref | SparseRef]()
        with reading(view.origin):
            for start in range(0, size, step):
                piece = view.reader.read(start, min(start + step, size))[np.flatnonzero(wanted[start : start + step])]
                piece = piece.astype(np.result_type(piece.dtype, np.float32), copy=False)
                kept.append(writer.put_sparse(piece) if sparse.issparse(piece) else writer.put(piece, cached=False))
        return numbers[wanted], kept

    found, pieces = zip(*work.map(read, scan.parts), strict=True)
    return Sample(scan.view.origin, np.concatenate(found), list(chain.from_iterable(pieces)))
