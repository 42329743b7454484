"""Bringing a stored data set up to date, from a change or from whole files: by revising it, or else by a rebuild."""

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.plan import block_count
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.change import Change
from dist_smmcl.dataset.ingest import ingest, ingest_scanned, reduction_settings
from dist_smmcl.dataset.matching import UNKNOWN, digests_by_row, match_rows
from dist_smmcl.dataset.record import Batch, Dataset
from dist_smmcl.dataset.reopening import reopened
from dist_smmcl.dataset.repeats import refuse_repeats
from dist_smmcl.dataset.revision import blocks_for, has_drifted, revise
from dist_smmcl.dataset.scan import Scan, batch_of, collection_digests, scan_all
from dist_smmcl.dataset.subset import subset
from dist_smmcl.encoders.record import Input
from dist_smmcl.encoders.stage import can_replay, encode, encoder_keys, inputs_of, replay, revised_inputs
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection
from dist_smmcl.store import ArrayWriter, fingerprint

REBUILT = "The new rows are unlike the first ones, so the data set was rebuilt."


def apply_change(work: Workspace, change: Change, settings: Settings, force: bool = False) -> Dataset:
    """Return the changed data set. After drift, it is built anew from the files of all its batches."""
    stored, rows = change.dataset, change.rows
    kept = change.kept()
    if rows is None:
        dataset = revise(work, stored, kept, change.ids(), [], change.numbers, settings)
        return structs.replace(dataset, inputs=inputs_after(work, change))
    rows = replay(work, stored.inputs, rows)
    blocks = blocks_for(rows.size, stored, settings)
    scans = scan_all(work, rows, blocks, ArrayWriter())
    old, new = digests_by_row(stored), collection_digests(scans, rows.size)
    if rows.ids is None and not force:
        refuse_repeats(old, new, rows.views[0].origin)
    earlier = kept[change.numbers]
    fresh = np.flatnonzero((earlier < 0) | (old[earlier] != new))
    kept[change.numbers[fresh]] = -1
    if np.array_equal(kept, np.arange(stored.size)):
        return stored
    batches = [*stored.batches, batch_of(rows, scans, blocks)]
    if len(fresh) < rows.size:
        scans = _scan_some(work, stored, rows, fresh, new, settings)
    dataset = revise(work, stored, kept, change.ids(), scans, change.numbers[fresh], settings)
    dataset = structs.replace(dataset, batches=batches, inputs=inputs_after(work, change))
    if not len(fresh) or not has_drifted(dataset, settings.recipe.append):
        return dataset
    work.notes.append(REBUILT)
    return structs.replace(ingest(work, reopened(work, dataset, rows), settings), batches=batches)


def inputs_after(work: Workspace, change: Change) -> list[Input]:
    """Return the data set's inputs, with the encodings of the rows that it has after the change."""
    if not (inputs := change.dataset.inputs):
        return []
    batch = [] if change.rows is None else inputs_of(replay(work, inputs, change.rows))
    writer = ArrayWriter() if work.store is None else work.store.attempt("encoding")
    return revised_inputs(inputs, change.kept(), batch, change.numbers, writer)


def encode_whole(work: Workspace, stored: Dataset | None, rows: Collection, settings: Settings) -> Collection:
    """Encode a whole collection: as the `stored` one was, if it has the same columns and settings."""
    inputs = [] if stored is None else stored.inputs
    if stored is not None and stored.algorithm == fingerprint(settings.recipe) and can_replay(inputs, rows, settings):
        return replay(work, inputs, rows)
    return encode(work, rows, settings, inputs)


def catch_up(work: Workspace, stored: list[Dataset], given: Collection, settings: Settings) -> Dataset:
    """Return the data set of a whole collection: one of the `stored`, a revision of the last of them, or a new one."""
    last = stored[-1]
    collection = encode_whole(work, last, given, settings)
    with work.scratch() as scratch:
        scans = scan_all(work, collection, work.plan.blocks, scratch)
        new, batch = collection_digests(scans, collection.size), batch_of(collection, scans, work.plan.blocks)
        for each in stored:
            if _fits(each, collection, settings) and _has_these_rows(each, collection, new):
                work.reused.append("dataset")
                return structs.replace(each, batches=_batches(each, batch))
        dataset = _revised(work, last, collection, new, settings) if _fits(last, collection, settings) else None
        if dataset is None and inputs_of(collection):  # a new data set gets encoders that are fitted to its rows
            dataset = ingest(work, encode(work, given, settings, inputs_of(collection)), settings)
        dataset = dataset or ingest_scanned(work, collection, scans, settings)
    only_grown = np.array_equal(digests_by_row(last), new[: last.size]) and _fits(last, collection, settings)
    return structs.replace(dataset, batches=_batches(last, batch) if only_grown else [batch])


def _revised(
    work: Workspace, stored: Dataset, collection: Collection, new: np.ndarray, settings: Settings
) -> Dataset | None:
    """Return the stored data set with the collection's rows, whose digests are `new`; None if a rebuild is better."""
    old, recipe = digests_by_row(stored), settings.recipe.append
    match = match_rows(old, stored.ids(), new, collection.ids)
    kept = np.where(match.same & (old[match.earlier] != UNKNOWN), match.earlier, -1)
    if (kept >= 0).sum() < recipe.least_kept * max(stored.size, collection.size):
        return None
    fresh = np.flatnonzero(kept < 0)
    scans = _scan_some(work, stored, collection, fresh, new, settings)
    dataset = revise(work, stored, kept, collection.ids, scans, fresh, settings)
    if not has_drifted(dataset, recipe):
        return structs.replace(dataset, inputs=inputs_of(collection))
    work.notes.append(REBUILT)
    return None


def _scan_some(
    work: Workspace, stored: Dataset, collection: Collection, rows: np.ndarray, digests: np.ndarray, settings: Settings
) -> list[Scan]:
    """Scan just these rows of a collection, whose `digests` are known."""
    if not len(rows):
        return []
    scans = scan_all(work, subset(collection, rows), blocks_for(len(rows), stored, settings), ArrayWriter())
    if not np.array_equal(collection_digests(scans, len(rows)), digests[rows]):
        raise InputError(f"{collection.views[0].origin} changed while the job was reading it. Run the job again.")
    return scans


def _fits(dataset: Dataset, collection: Collection, settings: Settings) -> bool:
    """Whether the data set was made from such views, and as these settings would make it."""
    views, first = collection.views, dataset.batches[0]
    return (
        not dataset.given
        and not any(view.is_graph for view in views)
        and dataset.algorithm == fingerprint(settings.recipe)
        and dataset.settings == reduction_settings(settings)
        and encoder_keys(dataset.inputs) == encoder_keys(inputs_of(collection))
        and dataset.names == [view.name for view in views]
        and dataset.column_names == [list(view.columns) for view in views]
        and [each.input_width for each in dataset.reductions] == [view.shape[1] for view in views]
        and first.blocks == block_count(first.size, settings.block_rows)
    )


def _has_these_rows(dataset: Dataset, collection: Collection, digests: np.ndarray) -> bool:
    return np.array_equal(digests_by_row(dataset), digests) and dataset.ids() == collection.ids


def _batches(dataset: Dataset, whole: Batch) -> list[Batch]:
    """Return the batches when all their rows have come again in a `whole`. The earlier keys still tell a repeat."""
    earlier = [batch for batch in dataset.batches if batch.key != whole.key]
    if len(earlier) < len(dataset.batches) and not whole.files:
        return dataset.batches
    return [*earlier, whole]
