"""The first pass over users' views: validate and hash every row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from dist_smmcl.cluster.blocks import even_bounds, spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.record import Batch, id_arrays
from dist_smmcl.encoders.stage import Encoded, refuse_raw
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, View
from dist_smmcl.io.values import Block
from dist_smmcl.linalg.row_digests import mix, row_digests
from dist_smmcl.store import ArrayWriter, Ref, Vector, content_hash, digest

READ_VALUES = 1 << 24
WIDE = 128
"""In a sparse view, or one with more columns than this, a row of zeros says nothing and counts as missing."""


@dataclass(frozen=True)
class Part:
    """Consecutive rows of a view, as the scan found them."""

    view: View
    rows: np.ndarray | slice
    """Their collection rows."""
    digests: list[str]
    """Of its pieces."""
    row_digests: Ref
    """Zero for a row that lacks the view."""

    def read(self) -> Iterator[tuple[Block, np.ndarray]]:
        """Yield the rows again, in pieces, with a mask of those that have the view."""
        for expected, (values, present) in zip(self.digests, read_pieces(self.view), strict=True):
            if _digest(values, present) != expected:
                raise InputError(f"{self.view.origin} changed while the job was reading it. Run the job again.")
            yield values, present


@dataclass(frozen=True)
class Scan:
    view: View
    key: str
    parts: list[Part]


def scan(work: Workspace, view: View, size: int, blocks: int, writer: ArrayWriter) -> Scan:
    """Read a view once. `size` is the number of all the collection's rows."""
    refuse_raw(view)
    rows, shares = _placement(view, size, blocks)
    parts = [view.part(share.start, share.stop) for share in shares]
    places = [share if rows is None else rows[share] for share in shares]

    def read(part: View) -> tuple[list[str], Ref]:
        digests, by_row = [], []
        for values, present in read_pieces(part):
            digests.append(_digest(values, present))
            by_row.append(mix(row_digests(values) + np.uint64(part.shape[1])) * present)
        return digests, writer.put(np.concatenate(by_row), cached=False)

    digests, by_row = zip(*work.map(read, parts), strict=True)
    return Scan(view, _view_key(view, rows, digests), list(map(Part, parts, places, digests, by_row, strict=True)))


def scan_all(work: Workspace, collection: Collection, blocks: int, writer: ArrayWriter) -> list[Scan]:
    with work.timed("read"):
        return [scan(work, view, collection.size, blocks, writer) for view in collection.views]


def digests_by_block(scans: Sequence[Scan], bounds: Sequence[int]) -> Vector:
    """Return a digest of each row's features in all views. The views were scanned in as many blocks as `bounds` has."""
    views = [_aligned_digests(each, bounds) for each in scans if not each.view.is_graph]
    return Vector.counting(bounds).map(_combined, *views)


def collection_digests(scans: Sequence[Scan], size: int) -> np.ndarray:
    return digests_by_block(scans, even_bounds(size, max((len(each.parts) for each in scans), default=1))).get()


def _aligned_digests(scan: Scan, bounds: Sequence[int]) -> Vector:
    if isinstance(scan.parts[0].rows, slice):
        return Vector([part.row_digests for part in scan.parts])
    digests = np.zeros(bounds[-1], np.uint64)
    for part in scan.parts:
        digests[part.rows] = part.row_digests.get()
    return Vector.cut(digests, bounds)


def _combined(rows: np.ndarray, *views: np.ndarray) -> np.ndarray:
    """The upper half does not depend on the views' order."""
    unordered, ordered = np.zeros(len(rows), np.uint64), np.zeros(len(rows), np.uint64)
    for number, digests in enumerate(views):
        unordered += digests
        ordered += mix(digests * np.uint64(2 * number + 3))
    return unordered >> 32 << 32 | ordered >> 32


def batch_key(view_keys: Sequence[str], ids: pa.Array | None) -> str:
    return content_hash(view_keys, digest(*id_arrays(ids)))


def batch_of(rows: Collection, scans: Sequence[Scan], blocks: int) -> Batch:
    """Return the record of rows that were scanned in `blocks` parts. Encoded rows are known by their raw cells."""
    if isinstance(rows, Encoded) and rows.raw is not None:
        return Batch(content_key(rows.raw, blocks), rows.size, blocks, list(rows.files))
    return Batch(batch_key([each.key for each in scans], rows.ids), rows.size, blocks, list(rows.files))


def content_key(collection: Collection, blocks: int, map_parts: Callable[..., Iterable[Any]] = map) -> str:
    """Return the `batch_key` that scans of the views would lead to."""
    keys = []
    for view in collection.views:
        rows, shares = _placement(view, collection.size, blocks)
        parts = [view.part(share.start, share.stop) for share in shares]
        digests = map_parts(lambda part: [_digest(*piece) for piece in read_pieces(part)], parts)
        keys.append(_view_key(view, rows, list(digests)))
    return batch_key(keys, collection.ids)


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


def _placement(view: View, size: int, blocks: int) -> tuple[np.ndarray | None, list[slice]]:
    """Return the collection rows of a view's rows, unless they are the same, and the parts that tasks read."""
    rows = view.rows if view.rows is not None or view.shape[0] == size else np.arange(view.shape[0])
    return rows, spans(even_bounds(view.shape[0], min(blocks, view.shape[0])))


def _view_key(view: View, rows: np.ndarray | None, digests: Sequence[list[str]]) -> str:
    return content_hash(view.name, view.is_graph, digests, None if rows is None else digest(rows))


def _digest(values: Block, present: np.ndarray) -> str:
    if isinstance(values, sparse.csr_array):
        return digest(np.array(values.shape), values.indptr, values.indices, values.data, present)
    return digest(values, present)
