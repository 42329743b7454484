"""A request's rows and seeds in the light of its store: the stored rows, changes to them, and retired seeds."""

import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
from msgspec import structs

from dist_smmcl.config.request import Request
from dist_smmcl.dataset.change import Change, change_to
from dist_smmcl.dataset.matching import match_datasets
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.dataset.subset import subset
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, Seeds, arrow
from dist_smmcl.io.ids import find_rows
from dist_smmcl.io.seeds import require_classes
from dist_smmcl.jobs.inputs import open_request_views, read_request_seeds
from dist_smmcl.jobs.removals import read_removals
from dist_smmcl.jobs.versions import Version, key_of, newest_version
from dist_smmcl.learners.priors import Priors
from dist_smmcl.runs.record import Run
from dist_smmcl.store import Store, store_failures


def open_whole_rows(request: Request) -> Collection:
    """Return the rows of the request's views, less any that it removes."""
    rows = open_request_views(request)
    if not request.remove:
        return rows
    if rows.ids is None or any(view.is_graph for view in rows.views):
        raise InputError("--remove needs rows with ids, and no view that is a graph. Take the rows out of the files.")
    removed = read_removals(request, pa.concat_arrays([rows.ids, _retired(request, rows.ids)]))
    remaining = np.flatnonzero(find_rows(rows.ids, len(removed), removed) < 0)
    if not len(remaining):
        raise InputError("--remove names every row of the views. Check that it lists the rows to delete.")
    return subset(rows, remaining)


def open_stored_rows(request: Request) -> tuple[Dataset | Change, list[Priors]]:
    """Return the store's rows with the request's change, and the priors that they had before it."""
    has_views = bool(request.views or request.graphs)
    if not request.store or ((request.append or request.upsert) and not has_views):
        raise InputError(
            "there are no views. Give --view FILE, or else the --store of an earlier run without --append or --upsert."
        )
    if request.sources:
        raise InputError(
            "a source is compared with the raw views, which a store does not keep. Give all rows as --view."
        )
    with store_failures(request.store):
        store = Store(request.store)
        latest, version = store.run(Run), newest_version(store)
        if version is None or not isinstance(dataset := version.dataset, Dataset):
            raise InputError(
                "the store's latest run is an adaptation, which keeps no views. Give all rows as --view, with --source."
            )
        is_published = key_of(latest.dataset) == dataset.key
        if not is_published:
            changes = match_datasets(latest.dataset, dataset).describe()
            print(
                f"Taking in the rows of a job that was not published: {changes}. "
                "To undo that, give all rows as --view, without --append or --upsert.",
                file=sys.stderr,
            )
        priors = latest.priors if is_published else version.priors
        if not has_views and not request.remove:
            return dataset, priors
        rows = open_request_views(request) if has_views else None
        return change_to(dataset, rows, _removed(request, version), request.upsert), priors


def read_live_seeds(request: Request, size: int, ids: pa.Array | None, optional: bool) -> Seeds:
    """Return the request's seeds, less those of rows that have left the collection."""
    try:
        seeds = read_request_seeds(request, size, ids, optional)
    except InputError:
        if (live := _without_retired(request, size, ids, optional)) is None:
            raise
        return live
    return (_without_retired(request, size, ids, optional) if seeds.set_aside else None) or seeds


def retired_ids(request: Request, ids: pa.Array) -> pa.Array:
    """Return the ids of the rows that have left the collection, or that the request removes. `ids` are the others."""
    gone = pa.concat_arrays([_retired(request, ids), read_removals(request, None)]).unique()
    return gone.filter(arrow.from_numpy(find_rows(gone, len(ids), ids) < 0))


def _without_retired(request: Request, size: int, ids: pa.Array | None, optional: bool) -> Seeds | None:
    """Read the seeds as if the retired rows followed the others. Return None if that can make no difference."""
    if ids is None:
        return None
    if not len(retired := retired_ids(request, ids)):
        return None
    # Labels without ids must fit the live rows, and this reading fails if they do not.
    if not read_request_seeds(structs.replace(request, set_aside_bad_seeds=True), size, ids, True).set_aside:
        return None
    seeds = read_request_seeds(request, size + len(retired), pa.concat_arrays([ids, retired]), optional)
    live = seeds.rows < size
    if live.all():
        return seeds
    used, codes = np.unique(seeds.codes[live], return_inverse=True)
    example = retired[int(seeds.rows[~live][0]) - size].as_py()
    note = f"{(~live).sum():,} seeds are retired, since their rows have left the collection, such as {example!r}."
    seeds = replace(
        seeds,
        rows=seeds.rows[live],
        codes=codes.astype(np.int32),
        classes=seeds.classes[used],
        audit=seeds.audit[live],
        notes=[*seeds.notes, note],
    )
    if not optional:
        require_classes(seeds, f"{note} Without them")
    return seeds


def _removed(request: Request, version: Version) -> pa.Array | None:
    if not request.remove:
        return None
    ids = version.dataset.ids()
    return read_removals(request, None if ids is None else pa.concat_arrays([ids, version.retired_by(ids)]))


def _retired(request: Request, ids: pa.Array) -> pa.Array:
    """Return the ids that the store's collection has had, but for these."""
    version = stored_version(request)
    return arrow.from_strings([]) if version is None else version.retired_by(ids)


def stored_version(request: Request) -> Version | None:
    """Return the newest version of the rows in the request's store, if it has any."""
    with store_failures(request.store):
        try:
            return newest_version(Store(request.store)) if request.store else None
        except InputError:  # the job is about to create the store
            return None
