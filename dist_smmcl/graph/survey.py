"""The first pass over users' views: validate and hash every row, and keep a sample to fit the reductions on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dist_smmcl.cluster.blocks import even_bounds, spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.errors import InputError
from dist_smmcl.inputs import View
from dist_smmcl.inputs.values import Block
from dist_smmcl.store import Ref, Shelf, SparseRef, digest, fingerprint

READ_VALUES = 1 << 24
WIDE = 128
"""In a sparse view, or one with more columns than this, a row of zeros says nothing and counts as missing."""


@dataclass(frozen=True)
class Part:
    """Consecutive rows of a view, as the survey found them."""

    view: View
    rows: np.ndarray | slice
    """Their collection rows."""
    digests: list[str]

    def read(self) -> Iterator[tuple[Block, np.ndarray]]:
        """Yield the rows again, in pieces, with a mask of those that have the view."""
        for expected, (values, present) in zip(self.digests, read_pieces(self.view), strict=True):
            if _digest(values, present) != expected:
                raise InputError(f"{self.view.origin} changed while the job was reading it. Run the job again.")
            yield values, present


@dataclass(frozen=True)
class Sample:
    """The sampled rows that have a view."""

    origin: str
    rows: np.ndarray
    """Their collection rows, in the order of `pieces`."""
    pieces: list[Ref | SparseRef]

    def values(self, step: int) -> Block:
        """Return every `step`-th row."""
        pieces = [piece.get()[::step] for piece in self.pieces]
        return sparse.vstack(pieces, "csr") if sparse.issparse(pieces[0]) else np.concatenate(pieces)


@dataclass(frozen=True)
class Survey:
    view: View
    key: str
    parts: list[Part]
    sample: Sample


def survey(work: Workspace, view: View, size: int, blocks: int, sample: np.ndarray, shelf: Shelf) -> Survey:
    """Read a view once. `sample` holds ascending collection rows, and `size` is the number of them all."""
    rows = view.rows if view.rows is not None or view.shape[0] == size else np.arange(view.shape[0])
    shares = spans(even_bounds(view.shape[0], min(blocks, view.shape[0])))
    parts = [view.part(share.start, share.stop) for share in shares]
    places = [share if rows is None else rows[share] for share in shares]

    def read(part: View, place: np.ndarray | slice) -> tuple[list[str], np.ndarray, Ref | SparseRef]:
        numbers = np.arange(place.start, place.stop) if isinstance(place, slice) else place
        wanted, digests, kept, start = np.isin(numbers, sample), [], [], 0
        for values, present in read_pieces(part):
            digests.append(_digest(values, present))
            mask = wanted[start : start + len(present)]
            mask &= present
            kept.append(values[np.flatnonzero(mask)])
            start += len(present)
        piece = (
            shelf.put_sparse(sparse.vstack(kept, "csr"))
            if part.sparse
            else shelf.put(np.concatenate(kept), cached=False)
        )
        return digests, numbers[wanted], piece

    digests, sampled, pieces = zip(*work.map(read, parts, places), strict=True)
    key = fingerprint(view.name, view.is_graph, digests, None if rows is None else digest(rows))
    return Survey(
        view, key, list(map(Part, parts, places, digests)), Sample(view.origin, np.concatenate(sampled), list(pieces))
    )


def read_pieces(view: View) -> Iterator[tuple[Block, np.ndarray]]:
    rows, width = view.shape
    step = max(rows if view.sparse else READ_VALUES // width, 1)
    for start in range(0, rows, step):
        values, present = view.read(start, min(start + step, rows))
        if isinstance(values, sparse.csr_array):
            present = present & (abs(values).sum(1) > 0)
        elif width > WIDE:
            doubtful = np.flatnonzero(~values[:, :WIDE].any(1))
            present = present.copy()
            present[doubtful] &= values[doubtful].any(1)
        yield values, present


def _digest(values: Block, present: np.ndarray) -> str:
    if isinstance(values, sparse.csr_array):
        return digest(np.array(values.shape), values.indptr, values.indices, values.data, present)
    return digest(values, present)
