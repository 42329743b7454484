"""The raw rows of a stored data set, found again in the files that its batches came in."""

from dataclasses import replace

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.matching import UNKNOWN, by_content, digests_by_row
from dist_smmcl.dataset.record import Batch, Dataset
from dist_smmcl.dataset.scan import collection_digests, content_key, scan_all
from dist_smmcl.dataset.subset import subset
from dist_smmcl.encoders.stage import Encoded, replay
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, open_collection
from dist_smmcl.io.batches import cut, stack
from dist_smmcl.io.ids import find_rows
from dist_smmcl.store import ArrayWriter


def reopened(work: Workspace, dataset: Dataset, last: Collection) -> Collection:
    """Return all rows of a data set whose `last` batch is at hand. Any row with the same digest will do for a row."""
    wanted, missing = digests_by_row(dataset), np.arange(dataset.size)
    parts, numbers, suspects = [], [], []
    for batch in reversed(dataset.batches):
        if not len(missing):
            break
        rows = last if batch is dataset.batches[-1] else _opened(work, dataset, batch)
        if rows is None:
            suspects += batch.files
            continue
        scans = scan_all(work, rows, work.plan.blocks, ArrayWriter())
        found = by_content(collection_digests(scans, rows.size), wanted[missing])
        if (unknown := wanted[missing] == UNKNOWN).any() and rows is not last:
            found[unknown] = _by_name(work, dataset, batch, rows)[missing[unknown]]
        if (found >= 0).sum() < batch.size and rows is not last:
            suspects += batch.files
        if (found >= 0).any():
            parts.append(subset(rows, found[found >= 0]))
            numbers.append(missing[found >= 0])
            missing = missing[found < 0]
    if len(missing):
        files = ", ".join(list(dict.fromkeys(suspects))[:4])
        raise InputError(
            "the new rows are too unlike the stored ones to be added, and a rebuild needs the earlier rows, but "
            + (f"{files} is gone or has changed" if files else "the store knows no file for them")
            + ". Give all rows, without --append or --upsert."
        )
    whole = stack([replace(part, ids=None) for part in reversed(parts)])
    order = np.concatenate(numbers[::-1])
    views = []
    for view in whole.views:
        places = order if view.rows is None else order[view.rows]
        views.append(replace(view, rows=None if np.array_equal(places, np.arange(len(order))) else places))
    return Encoded(views, whole.size, dataset.ids(), inputs=dataset.inputs)


def _opened(work: Workspace, dataset: Dataset, batch: Batch) -> Collection | None:
    try:
        return replay(work, dataset.inputs, dataset.matched(open_collection(batch.files)))
    except InputError:
        return None


def _by_name(work: Workspace, dataset: Dataset, batch: Batch, rows: Collection) -> np.ndarray:
    """Return where each stored row is in a batch's files, or -1, going by the batch's key. They may hold others too."""
    start = sum(each.size for each in dataset.batches[: dataset.batches.index(batch)])
    found, ids = np.full(dataset.size, -1), dataset.ids()
    for first in 0, start:
        own = cut(rows, first, first + batch.size)
        if own is not None and content_key(own, batch.blocks, work.map) == batch.key:
            numbers = start + np.arange(batch.size) if own.ids is None else find_rows(own.ids, dataset.size, ids)
            found[numbers[numbers >= 0]] = first + np.flatnonzero(numbers >= 0)
            break
    return found
