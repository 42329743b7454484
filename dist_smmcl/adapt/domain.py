"""A domain as GSL reads it: a sample to fit on, and row blocks for sums and labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dist_smmcl.adapt.model import side_by_side
from dist_smmcl.cluster.blocks import even_bounds
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.ingest import block_readers
from dist_smmcl.dataset.reduction import Reduction
from dist_smmcl.dataset.sample import Sample, read_sample
from dist_smmcl.dataset.scan import Scan, scan
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection
from dist_smmcl.store import ArrayWriter, fingerprint

BlockReader = Callable[[], tuple[np.ndarray, np.ndarray]]
"""Returns a block's scaled rows, and a mask of those that have a view."""


@dataclass(frozen=True)
class Drawn:
    """The sampled rows of a domain that have a view. Unlike a `Domain`, it is small enough to send to a task."""

    names: list[str]
    rows: np.ndarray
    samples: list[Sample]

    def scaled(self, reductions: Sequence[Reduction]) -> np.ndarray:
        views = []
        for sample, reduction in zip(self.samples, reductions, strict=True):
            values = np.concatenate([reduction.apply(piece.get()) for piece in sample.pieces])
            full = np.zeros((len(self.rows), reduction.width), values.dtype)
            full[np.searchsorted(self.rows, sample.rows)] = values
            views.append((full, np.isin(self.rows, sample.rows)))
        return side_by_side(views)[0]


@dataclass(frozen=True)
class Domain:
    key: str
    """Of the views' content."""
    bounds: list[int]
    scans: list[Scan]
    drawn: Drawn

    def readers(self, work: Workspace, reductions: Sequence[Reduction], writer: ArrayWriter) -> list[BlockReader]:
        views = [block_readers(work, *each, self.bounds, writer) for each in zip(self.scans, reductions, strict=True)]
        return [partial(_read_block, block) for block in zip(*views, strict=True)]


def read_domain(
    work: Workspace, collection: Collection, sample: np.ndarray, blocks: int, writer: ArrayWriter
) -> Domain:
    """Validate and hash every row, and keep the rows `sample`, which are ascending."""
    scans = [scan(work, view, collection.size, blocks, writer) for view in collection.views]
    samples = [read_sample(work, each, sample, writer) for each in scans]
    for each in samples:
        if not len(each.rows):
            raise InputError(f"{each.origin}: nearly every row is empty or zero. Leave this view out of both domains.")
    rows = np.unique(np.concatenate([each.rows for each in samples]))
    drawn = Drawn([view.name for view in collection.views], rows, samples)
    key = fingerprint([each.key for each in scans], collection.size, blocks)
    return Domain(key, even_bounds(collection.size, blocks), scans, drawn)


def draw_evenly(groups: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return about `count` ascending indices at random: the same share of every group, and some of each."""
    order = rng.permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    sizes = np.bincount(groups)
    ranks = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(order[ranks < np.repeat(np.maximum(sizes * (count / len(groups)), 2), sizes)])


def _read_block(views: Sequence[BlockReader]) -> tuple[np.ndarray, np.ndarray]:
    return side_by_side([read() for read in views])
