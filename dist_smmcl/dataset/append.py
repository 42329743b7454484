"""Appending rows to a stored data set. They are reduced as its first rows were, until the data has drifted."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from msgspec import structs

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.plan import block_count
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import AppendRecipe
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.ingest import ingest, reduce_rows, reduction_settings
from dist_smmcl.dataset.record import Appended, Batch, Dataset, Segment, id_arrays
from dist_smmcl.dataset.scan import batch_key, content_key, scan
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, limits, open_collection
from dist_smmcl.io.batches import cut, stack
from dist_smmcl.io.ids import find_rows
from dist_smmcl.linalg.nearest import nearest
from dist_smmcl.store import ArrayWriter, Ref, digest, fingerprint

TAIL_SHARE = 1 / 16
"""Small batches share a block up to this share of all rows, so that blocks stay few."""


@dataclass(frozen=True)
class Addition:
    """A stored data set, and new rows for it."""

    dataset: Dataset
    rows: Collection

    @property
    def size(self) -> int:
        return self.dataset.size + self.rows.size

    def ids(self) -> pa.Array | None:
        return None if self.rows.ids is None else pa.concat_arrays([self.dataset.ids(), self.rows.ids])


def addition_to(dataset: Dataset, rows: Collection) -> Addition | Dataset:
    """Check new rows against a data set. If it has this very batch already, return it as it is."""
    dataset, origin = dataset.ingested or dataset, rows.views[0].origin
    if dataset.given or any(view.is_graph for view in rows.views):
        raise InputError("rows cannot be appended to a view that is a graph. Give all rows, without --append.")
    rows = dataset.matched(rows)
    if any(batch.size == rows.size and batch.key == content_key(rows, batch.blocks) for batch in dataset.batches):
        return dataset
    first = dataset.batches[0]
    if rows.size > first.size and (head := cut(rows, 0, first.size)) and content_key(head, first.blocks) == first.key:
        raise InputError(f"{origin}: begins with the store's own rows. Give such a grown file without --append.")
    ids = dataset.ids()
    if (ids is None) != (rows.ids is None):
        raise InputError(
            f"{origin}: has ids, but the store's rows are numbered. Add '#-id' to the path to number these too."
            if ids is None
            else f"{origin}: has no ids, but the store's rows do. Give it an 'id' column."
        )
    if rows.ids is not None and (known := find_rows(rows.ids, dataset.size, ids) >= 0).any():
        raise InputError(
            f"{origin}: {known.sum():,} of its ids are in the store already, such as "
            f"{rows.ids[int(known.argmax())].as_py()!r}. Give only new rows, or give all rows without --append."
        )
    limits.enforce("The collection", dataset.size + rows.size, limits.MAX_ROWS, "rows", "Label it in parts.")
    return Addition(dataset, rows)


def append(work: Workspace, addition: Addition, settings: Settings) -> Dataset:
    """Return the data set with the new rows. After drift, it is built anew from the files of all its batches."""
    dataset = _extended(work, addition, settings)
    if not _has_drifted(work, dataset, settings.recipe.append):
        return dataset
    earlier = [_reopened(work, dataset, batch) for batch in dataset.batches[:-1]]
    return structs.replace(ingest(work, stack([*earlier, addition.rows]), settings), batches=dataset.batches)


def catch_up(work: Workspace, stored: Dataset, collection: Collection, settings: Settings) -> Dataset:
    """Return the data set of a whole collection: by appending, if it begins with the rows of the `stored` one."""
    stored = stored.ingested or stored
    if not _begins_with(work, collection, stored, settings):
        return ingest(work, collection, settings)
    if collection.size == stored.size:
        return stored
    rows = cut(collection, stored.size, collection.size)
    if rows is not None:
        dataset = _extended(work, Addition(stored, replace(rows, files=collection.files)), settings)
        if not _has_drifted(work, dataset, settings.recipe.append):
            return dataset
    return ingest(work, collection, settings)


def _begins_with(work: Workspace, collection: Collection, dataset: Dataset, settings: Settings) -> bool:
    if (
        dataset.given
        or dataset.algorithm != fingerprint(settings.recipe)
        or dataset.names != [view.name for view in collection.views]
        or dataset.settings != reduction_settings(settings)
        or dataset.batches[0].blocks != block_count(dataset.batches[0].size, settings.block_rows)
        or collection.size < dataset.size + (len(dataset.batches) == 1)  # `ingest` finds the same rows by itself
    ):
        return False
    with work.timed("read"):
        start = 0
        for batch in dataset.batches:
            rows = cut(collection, start, start := start + batch.size)
            if rows is None or content_key(rows, batch.blocks, work.map) != batch.key:
                return False
    return True


def _reopened(work: Workspace, dataset: Dataset, batch: Batch) -> Collection:
    """Return a batch from the files that it came in. They may hold other batches too."""
    try:
        whole = dataset.matched(open_collection(batch.files))
        start = sum(each.size for each in dataset.batches[: dataset.batches.index(batch)])
        for rows in (cut(whole, first, first + batch.size) for first in {0, start}):
            if rows is not None and content_key(rows, batch.blocks, work.map) == batch.key:
                return rows
    except InputError:
        pass
    raise InputError(
        "the new rows are too unlike the stored ones to be appended, and a rebuild needs the earlier rows, but "
        + (f"{', '.join(batch.files)} is gone or has changed" if batch.files else "the store knows no file for them")
        + ". Give all rows, without --append."
    )


def _extended(work: Workspace, addition: Addition, settings: Settings) -> Dataset:
    dataset, rows = addition.dataset, addition.rows
    blocks = block_count(rows.size, settings.block_rows or max(dataset.segments[0].sizes))
    with work.timed("read"):
        scans = [scan(work, view, rows.size, blocks, ArrayWriter()) for view in rows.views]
    batch = Batch(batch_key([each.key for each in scans], rows.ids), rows.size, blocks, list(rows.files))
    stage_key = fingerprint(dataset.key, batch.key, settings.recipe)

    def build(writer: ArrayWriter) -> Dataset:
        cells = len(dataset.centroids.get())
        cuts = np.unique(np.arange(blocks + 1) * cells // blocks).tolist()
        segment = reduce_rows(work, scans, dataset, cuts, rows, blocks, writer, first_row=dataset.size)
        key = fingerprint(stage_key, digest(*(block.get() for block in segment.rows)))
        outliers = _count_outliers(work, dataset, segment, settings.recipe.append) + (
            dataset.appended.outliers if dataset.appended else 0
        )
        *segments, last = dataset.segments
        if (
            segments
            and last.digests
            and blocks == len(last.sizes) == 1
            and last.sizes[0] + rows.size <= TAIL_SHARE * addition.size
        ):
            segments.append(work.call(lambda: _merged(last, segment, writer)))
        else:
            segments += [last, segment]
        appended = Appended(dataset.key, outliers)
        return structs.replace(
            dataset, key=key, segments=segments, batches=[*dataset.batches, batch], appended=appended
        )

    return work.stage("dataset", stage_key, Dataset, build)


def _merged(first: Segment, second: Segment, writer: ArrayWriter) -> Segment:
    """Join two segments of one block each. Rows keep their positions."""

    def both(name: str) -> list[Ref]:
        return [writer.put(np.concatenate([getattr(segment, name)[0].get() for segment in (first, second)]))]

    ids = pa.concat_arrays([first.id_array(), second.id_array()]) if first.ids else None
    arrays = {name: both(name) for name in ("rows", "features", "cells", "present", "digests")}
    return Segment([first.sizes[0] + second.sizes[0]], **arrays, ids=list(map(writer.put, id_arrays(ids))))


def _has_drifted(work: Workspace, dataset: Dataset, recipe: AppendRecipe) -> bool:
    assert dataset.appended is not None
    drifted = dataset.appended.outliers > recipe.most_outliers * dataset.size
    work.notes.append(
        "The new rows are unlike the first ones, so the data set was rebuilt."
        if drifted
        else f"Appended {dataset.batches[-1].size:,} rows."
    )
    return drifted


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
