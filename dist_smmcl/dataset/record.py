"""The data set as the store keeps it: reduced views side by side, in segments of rows ordered by cell.

A row's *position* is its place in that order. Everything from here on works with positions.
"""

from functools import partial
from itertools import accumulate, batched

import numpy as np
import pyarrow as pa
from msgspec import Struct

from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.dataset.cells import Index
from dist_smmcl.dataset.joining import Joining
from dist_smmcl.dataset.reduction import Reduction
from dist_smmcl.encoders.record import Input
from dist_smmcl.io import Collection
from dist_smmcl.io.batches import matched
from dist_smmcl.linalg.row_digests import mix, random_keys
from dist_smmcl.store import ArrayWriter, Ref, SparseRef, Vector


class Segment(Struct, frozen=True):
    """The rows of one ingest, or of a few small ones, in blocks."""

    sizes: list[int]
    rows: list[Ref]
    """The row number, in the user's order, at each position."""
    features: list[Ref]
    cells: list[Ref]
    present: list[Ref]
    """Which views each row has, shape (rows, views)."""
    digests: list[Ref]
    """Of each row's raw features. They order the rows of a cell. Rows that were stored in format 1 have none."""


SEGMENT_ARRAYS = {
    "rows": "the input's row number at each position",
    "features": "the scaled and reduced views, side by side",
    "cells": "each row's k-means cell",
    "present": "which views each row has",
    "digests": "a hash of each row's raw features",
}


def put_segment_array(writer: ArrayWriter, name: str, array: np.ndarray) -> Ref:
    return writer.named(name, holds=SEGMENT_ARRAYS[name]).put(array, compressed=name not in ("features", "digests"))


class Batch(Struct, frozen=True):
    """Rows that arrived together."""

    key: str
    """Of their content, when it is read in `blocks` parts."""
    size: int
    blocks: int
    files: list[str]


class Appended(Struct, frozen=True):
    """How a data set was made from another: some rows were taken out, and the new ones follow those that stayed."""

    parent: str
    """The key of the other data set, whose neighbour lists can be mended."""
    outliers: int
    """Appended rows that are unlike those which the reductions and cells were fitted on."""
    kept: Ref | None = None
    """Which of the parent's positions stayed. Format 1 did not record it."""


class RowIndex(Struct, frozen=True, tag_field="kind", tag="rows"):
    """Rows in the user's order, of which nothing is kept but their ids. A `Dataset` answers the same questions."""

    sizes: list[int]
    """Of the blocks."""
    id_arrays: list[Ref]

    @property
    def bounds(self) -> list[int]:
        return [0, *accumulate(self.sizes)]

    @property
    def size(self) -> int:
        return sum(self.sizes)

    def row_numbers(self) -> Vector:
        return Vector.counting(self.bounds)

    def rows(self) -> np.ndarray:
        return self.row_numbers().get()

    def positions(self) -> np.ndarray:
        return self.rows()

    def ids(self) -> pa.Array | None:
        return read_ids(self.id_arrays) if self.id_arrays else None

    def view_weights(self) -> dict[str, float]:
        return {}


class Dataset(Struct, frozen=True, tag_field="kind", tag="dataset"):
    key: str
    algorithm: str
    """The fingerprint of the recipe that made the features."""
    settings: dict[str, str | int]
    """Those that the features depend on."""
    names: list[str]
    """The views that have columns in `features`."""
    reductions: list[Reduction]
    joining: Joining
    centroids: Ref
    segments: list[Segment]
    given: list[Adjacency]
    """The views that came as graphs."""
    batches: list[Batch]
    """Between them they have every row, and perhaps rows that have since been replaced or removed."""
    id_arrays: list[Ref]
    """The offsets and UTF-8 bytes of the ids, in the user's order, for one or more runs of rows. Empty if numbered."""
    column_names: list[list[str]]
    """Of each view as it came, if it came as a table."""
    ingested: Dataset | None = None
    """The data set as it was ingested, if the seeds have changed which views are muted."""
    appended: Appended | None = None
    inputs: list[Input] = []
    """The views as they came, with their encoders. Empty if none was encoded."""
    terms: list[SparseRef] = []
    """Each view's unreduced unit rows, in the user's order, if all views are like text and small enough."""

    @property
    def bounds(self) -> list[int]:
        return [0, *accumulate(size for segment in self.segments for size in segment.sizes)]

    @property
    def size(self) -> int:
        return self.bounds[-1]

    @property
    def features(self) -> list[Ref]:
        return [block for segment in self.segments for block in segment.features]

    @property
    def columns(self) -> list[slice]:
        """The columns of each view in `features`."""
        ends = list(accumulate(reduction.width for reduction in self.reductions))
        return [slice(end - reduction.width, end) for end, reduction in zip(ends, self.reductions, strict=True)]

    def view_weights(self) -> dict[str, float]:
        """Return each view's share by name: zero for noise, and split between copies. A graph counts as one view."""
        weights = self.joining.weights
        weights = np.append(weights / weights.max(initial=1e-30), np.ones(len(self.given)))
        return dict(
            zip(self.names + [graph.name for graph in self.given], (weights / weights.sum()).tolist(), strict=True)
        )

    def row_numbers(self) -> Vector:
        """Return the user's row number at each position."""
        return Vector([block for segment in self.segments for block in segment.rows])

    def rows(self) -> np.ndarray:
        return self.row_numbers().get()

    def positions(self) -> np.ndarray:
        """Return the position of each of the user's rows."""
        return inverse(self.rows())

    def by_position(self, values: np.ndarray) -> np.ndarray:
        """Return values that are in the user's order in that of the positions."""
        return self.row_numbers().map(values.__getitem__).get()

    def present(self) -> Vector:
        """Return which views each row has."""
        return Vector([block for segment in self.segments for block in segment.present])

    def digests(self) -> Vector:
        """Return a digest for each position. Where a row's content is not known, its number stands in for it."""
        blocks: list[Ref] = []
        for segment in self.segments:
            known = segment.digests and self.names
            blocks += segment.digests if known else Vector(segment.rows).map(_digests_of_numbers).blocks
        return Vector(blocks)

    def random_keys(self, random_state: int) -> Vector:
        """Return a number in [0, 1] for each position, by which samples are drawn. It follows the row's content."""
        return self.digests().map(partial(_short_keys, random_state))

    def index(self) -> Index:
        """Return the joined views as a space to search."""
        cells = [block for segment in self.segments for block in segment.cells]
        return Index(self.centroids, self.features, cells, Vector.counting(self.bounds).blocks)

    def ids(self) -> pa.Array | None:
        return read_ids(self.id_arrays) if self.id_arrays else None

    def matched(self, rows: Collection) -> Collection:
        """Return new rows with their views and columns arranged as these were when they came."""
        return matched(rows, *views_as_given(self.inputs, self.names, self.reductions, self.column_names))


def views_as_given(
    inputs: list[Input], names: list[str], reductions: list[Reduction], column_names: list[list[str]]
) -> tuple[list[str], list[int], list[list[str]]]:
    """Return the views' names, widths and columns as they came, which for encoded ones are those of the `inputs`."""
    if inputs:
        return [each.name for each in inputs], [each.width for each in inputs], [each.columns for each in inputs]
    return names, [each.input_width for each in reductions], column_names


def _digests_of_numbers(rows: np.ndarray) -> np.ndarray:
    return mix(rows.astype(np.uint64) + 1)


def _short_keys(random_state: int, digests: np.ndarray) -> np.ndarray:
    return random_keys(digests, random_state).astype(np.float32)


def id_arrays(ids: pa.Array | None) -> list[np.ndarray]:
    """Return ids in the form that the store keeps."""
    if ids is None:
        return []
    _, offsets, text = ids.buffers()
    ends = np.frombuffer(offsets, np.int64)[ids.offset : ids.offset + len(ids) + 1]
    return [ends - ends[0], np.frombuffer(text, np.uint8)[ends[0] : ends[-1]]]


def read_ids(arrays: list[Ref]) -> pa.Array:
    runs = [
        pa.LargeStringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(text))
        for ends, text in batched((ref.get() for ref in arrays), 2, strict=True)
    ]
    return runs[0] if len(runs) == 1 else pa.concat_arrays(runs)


def inverse(permutation: np.ndarray) -> np.ndarray:
    result = np.empty_like(permutation)
    result[permutation] = np.arange(len(permutation), dtype=permutation.dtype)
    return result
