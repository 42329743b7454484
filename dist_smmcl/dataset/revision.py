"""A new version of a stored data set: rows are taken out, and others are reduced as its first rows were.

Appending, replacing and removing are all this one step.
"""

from itertools import islice

import numpy as np
import pyarrow as pa
from msgspec import structs

from dist_smmcl.cluster.blocks import even_bounds, take
from dist_smmcl.cluster.plan import block_count
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import AppendRecipe
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.ingest import order_of, reduce_rows
from dist_smmcl.dataset.record import SEGMENT_ARRAYS, Appended, Dataset, Segment, id_arrays, put_segment_array
from dist_smmcl.dataset.scan import Scan
from dist_smmcl.dataset.terms import keep_terms
from dist_smmcl.linalg.nearest import nearest
from dist_smmcl.store import ArrayWriter, Ref, Vector, digest, fingerprint

TAIL_SHARE = 1 / 16
"""Small batches share a block up to this share of all rows, so that blocks stay few."""


def blocks_for(rows: int, dataset: Dataset, settings: Settings) -> int:
    """Return the number of blocks for so many new rows."""
    return block_count(rows, settings.block_rows or max(*dataset.segments[0].sizes, dataset.size // 16))


def revise(
    work: Workspace,
    dataset: Dataset,
    kept: np.ndarray,
    ids: pa.Array | None,
    scans: list[Scan],
    numbers: np.ndarray,
    settings: Settings,
) -> Dataset:
    """Return the data set whose row i is row `kept[i]` of this one, or a scanned row where that is -1.

    `numbers` has the row that each scanned row becomes. They were scanned in `blocks_for` blocks.
    """
    stage_key = fingerprint(
        dataset.key, digest(kept, numbers, *id_arrays(ids)), [each.key for each in scans], settings.recipe
    )

    def build(writer: ArrayWriter) -> Dataset:
        renumbered = np.full(dataset.size, -1, np.int32)
        renumbered[kept[kept >= 0]] = np.flatnonzero(kept >= 0)
        renumbered = renumbered[dataset.rows()]
        segments = _renumbered(work, dataset, renumbered, writer)
        key, outliers = stage_key, dataset.appended.outliers if dataset.appended else 0
        if len(numbers):
            blocks, cells = blocks_for(len(numbers), dataset, settings), len(dataset.centroids.get())
            cuts = np.unique(np.arange(blocks + 1) * cells // blocks).tolist()
            bounds = even_bounds(len(numbers), blocks)
            by_block = Vector.cut(numbers.astype(np.int32), bounds)
            segment = reduce_rows(work, scans, dataset, cuts, by_block, bounds, writer)
            key = fingerprint(key, order_of(work, segment))
            outliers += _count_outliers(work, dataset, segment, settings.recipe.append)
            segments = _extended(work, segments, segment, len(kept), writer)
        terms = []
        if dataset.terms and sum(each.indptr.get()[-1] for each in dataset.terms) <= settings.recipe.graph.most_terms:
            terms = keep_terms(work, scans, dataset.reductions, kept, numbers, dataset.terms, writer)
        return structs.replace(
            dataset,
            terms=terms,
            key=key,
            segments=segments,
            id_arrays=list(map(writer.put, id_arrays(ids))),
            appended=Appended(dataset.key, outliers, writer.put(renumbered >= 0)),
        )

    return work.stage("dataset", stage_key, Dataset, build)


def _renumbered(work: Workspace, dataset: Dataset, numbers: np.ndarray, writer: ArrayWriter) -> list[Segment]:
    """Give each position its new row number, and drop those that have -1. Only arrays that change are written."""

    def rewrite(block: dict[str, Ref], rows: np.ndarray) -> tuple[int, dict[str, Ref]]:
        stays, arrays = rows >= 0, dict(block)
        if not stays.any():
            return 0, {}
        if not stays.all():
            arrays = {
                name: put_segment_array(writer, name, block[name].get()[stays]) for name in block.keys() - {"rows"}
            }
        if not np.array_equal(rows, block["rows"].get()):
            arrays["rows"] = put_segment_array(writer, "rows", rows[stays])
        return int(stays.sum()), arrays

    blocks = [
        {name: getattr(segment, name)[block] for name in SEGMENT_ARRAYS if getattr(segment, name)}
        for segment in dataset.segments
        for block in range(len(segment.sizes))
    ]
    rewritten, segments = iter(work.map(rewrite, blocks, np.split(numbers, dataset.bounds[1:-1]))), []
    for segment in dataset.segments:
        if own := [(size, arrays) for size, arrays in islice(rewritten, len(segment.sizes)) if size]:
            columns = {name: [arrays[name] for _, arrays in own if name in arrays] for name in SEGMENT_ARRAYS}
            segments.append(Segment([size for size, _ in own], **columns))
    return segments


def _extended(work: Workspace, segments: list[Segment], new: Segment, size: int, writer: ArrayWriter) -> list[Segment]:
    """Put a segment after the others: into the last one's block, if both are small."""
    if len(segments) < 2:
        return [*segments, new]
    last = segments[-1]
    sizes = last.sizes + new.sizes
    if not last.digests or len(sizes) > 2 or sum(sizes) > TAIL_SHARE * size:
        return [*segments, new]

    def both(name: str) -> list[Ref]:
        parts = [getattr(segment, name)[0].get() for segment in (last, new)]
        return [put_segment_array(writer, name, np.concatenate(parts))]

    return [
        *segments[:-1],
        Segment([sum(sizes)], **dict(zip(SEGMENT_ARRAYS, work.map(both, SEGMENT_ARRAYS), strict=True))),
    ]


def has_drifted(dataset: Dataset, recipe: AppendRecipe) -> bool:
    return dataset.appended is not None and dataset.appended.outliers > recipe.most_outliers * dataset.size


def _count_outliers(work: Workspace, dataset: Dataset, segment: Segment, recipe: AppendRecipe) -> int:
    """Estimate how many new rows are far from every cell, or near a view's mean, where PCA puts what it cannot see."""
    fitted_on = sum(dataset.segments[0].sizes)
    if any(each.basis is not None and fitted_on < recipe.rows_per_column * each.width for each in dataset.reductions):
        return sum(segment.sizes)
    rng, centroids, columns = np.random.default_rng(0), dataset.centroids, dataset.columns

    def measures(segment: Segment) -> np.ndarray:
        bounds, features = np.cumsum([0, *segment.sizes]).tolist(), segment.features
        rows = rng.choice(bounds[-1], min(recipe.sample, bounds[-1]), replace=False)
        points = take(work, lambda block: features[block].get(), bounds, rows)
        offsets = points - centroids.get()[nearest(points, centroids.get())[:, 0]]
        return np.stack([np.square(offsets).sum(1), *(-np.square(points[:, view]).sum(1) for view in columns)])

    tails = np.array([recipe.tail, *[recipe.tail / len(columns)] * len(columns)])
    most = [np.quantile(values, 1 - tail) for values, tail in zip(measures(dataset.segments[0]), tails, strict=True)]
    share = (most < measures(segment).T).any(1).mean()
    return round(max(share - recipe.by_chance, 0) * sum(segment.sizes))
