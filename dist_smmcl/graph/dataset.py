"""The data set as the store keeps it: reduced views side by side, in segments of rows ordered by cell.

A row's *position* is its place in that order. Everything from here on works with positions.
"""

from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
from msgspec import Struct

from dist_smmcl.graph.cells import Index
from dist_smmcl.graph.joining import Joining
from dist_smmcl.graph.laplacian import Laplacian
from dist_smmcl.graph.reduction import Reduction
from dist_smmcl.store import Ref


class Segment(Struct, frozen=True):
    """The rows of one ingest, in blocks."""

    sizes: list[int]
    rows: list[Ref]
    """The row number, in the user's order, at each position."""
    features: list[Ref]
    cells: list[Ref]
    present: list[Ref]
    """Which views each row has, shape (rows, views)."""
    ids: list[Ref]
    """The offsets and UTF-8 bytes of the ids, in the user's order. Empty when rows are numbered."""


class Dataset(Struct, frozen=True):
    key: str
    settings: dict[str, str | int]
    """Those that the features depend on."""
    names: list[str]
    """The views that have columns in `features`."""
    reductions: list[Reduction]
    joining: Joining
    centroids: Ref
    segments: list[Segment]
    given: list[Laplacian]
    """The views that came as graphs."""
    unvetted: "Dataset | None" = None
    """The data set as it was ingested, if the seeds have changed which views are muted."""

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

    def rows(self) -> np.ndarray:
        """Return the user's row number at each position."""
        return np.concatenate([block.get() for segment in self.segments for block in segment.rows])

    def positions(self) -> np.ndarray:
        """Return the position of each of the user's rows."""
        return inverse(self.rows())

    def present(self) -> np.ndarray:
        return np.concatenate([block.get() for segment in self.segments for block in segment.present])

    def index(self) -> Index:
        """Return the joined views as a space to search."""
        cells = [block for segment in self.segments for block in segment.cells]
        return Index(self.centroids, self.features, cells, [_Run(*pair) for pair in pairwise(self.bounds)])

    def ids(self) -> pa.Array | None:
        if not self.segments[0].ids:
            return None
        parts = [[ref.get() for ref in segment.ids] for segment in self.segments]
        return pa.concat_arrays(
            [
                pa.LargeStringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(text))
                for ends, text in parts
            ]
        )


class _Run(Ref):
    """Consecutive positions, which need no storing."""

    def __init__(self, start: int, stop: int) -> None:
        self.start, self.stop = start, stop

    def get(self) -> np.ndarray:
        return np.arange(self.start, self.stop, dtype=np.int32)


def inverse(permutation: np.ndarray) -> np.ndarray:
    result = np.empty_like(permutation)
    result[permutation] = np.arange(len(permutation), dtype=permutation.dtype)
    return result
