"""Right-hand sides with one column per class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.store import ArrayWriter, SparseRef, Vector


@dataclass(frozen=True)
class OneHotRightSide:
    """B[i, labels[i]] = strengths[i], and zero elsewhere and where the label is -1."""

    labels: Vector
    strengths: Vector

    @classmethod
    def of(cls, work: Workspace, labels: Vector, strengths: Vector, writer: ArrayWriter) -> OneHotRightSide:
        blocks = work.map(lambda *both: [writer.put(each.get()) for each in both], labels.blocks, strengths.blocks)
        return cls(*(Vector(list(each)) for each in zip(*blocks, strict=True)))

    def __call__(self, block: int, columns: slice) -> np.ndarray:
        labels, strengths = self.labels.block(block), self.strengths.block(block)
        rows = np.flatnonzero((labels >= columns.start) & (labels < columns.stop))
        dense = np.zeros((len(labels), columns.stop - columns.start), strengths.dtype)
        dense[rows, labels[rows] - columns.start] = strengths[rows]
        return dense


@dataclass(frozen=True)
class JoinedRightSide:
    """Several right-hand sides of one system side by side, which fill its blocks of columns better than each alone."""

    sides: Sequence[Callable[[int, slice], np.ndarray]]
    width: int
    """Of each."""

    def columns_of(self, side: int) -> slice:
        return slice(side * self.width, (side + 1) * self.width)

    def __call__(self, block: int, columns: slice) -> np.ndarray:
        parts = []
        for number, side in enumerate(self.sides):
            first, last = columns.start - number * self.width, columns.stop - number * self.width
            if first < self.width and last > 0:
                parts.append(side(block, slice(max(first, 0), min(last, self.width))))
        return parts[0] if len(parts) == 1 else np.hstack(parts)


@dataclass(frozen=True)
class SparseRightSide:
    """Any sparse B. Each row block is kept transposed, so that its columns are cheap to cut out."""

    transposed: list[SparseRef]

    def __call__(self, block: int, columns: slice) -> np.ndarray:
        return self.transposed[block].get()[columns].T.toarray(order="C")


@dataclass(frozen=True)
class BalancedRightSide:
    """Unit sources on labelled rows, less sinks that make each column sum to zero on each component.

    That is what a singular Laplacian needs. A component's rows share its sink in proportion to `shares`.
    """

    units: OneHotRightSide
    sinks: OneHotRightSide
    """Its labels number the components that have a labelled row."""
    counts: SparseRef
    """The labelled rows of each class in each of those components."""

    @classmethod
    def of(
        cls,
        work: Workspace,
        labels: np.ndarray,
        classes: int,
        components: np.ndarray,
        shares: np.ndarray,
        bounds: Sequence[int],
        writer: ArrayWriter,
    ) -> BalancedRightSide:
        rows, totals = np.flatnonzero(labels >= 0), np.bincount(components, shares)
        labelled, numbers = np.unique(components[rows], return_inverse=True)
        renumbered = np.full(len(totals), len(labelled), np.int32)
        renumbered[labelled] = np.arange(len(labelled))
        counts = sparse.csr_array(
            (np.ones(len(rows), shares.dtype), (numbers, labels[rows])), (len(labelled) + 1, classes)
        )
        shares = (shares / np.maximum(totals[components], 1e-30)).astype(shares.dtype)
        units, sinks = (
            OneHotRightSide.of(work, Vector.cut(columns, bounds), Vector.cut(strengths, bounds), writer)
            for columns, strengths in ((labels, np.ones_like(shares)), (renumbered[components], shares))
        )
        return cls(units, sinks, writer.put_sparse(counts))

    def __call__(self, block: int, columns: slice) -> np.ndarray:
        counts = self.counts.get()[:, columns].toarray()[self.sinks.labels.block(block)]
        return self.units(block, columns) - self.sinks.strengths.block(block)[:, None] * counts
