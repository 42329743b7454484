"""The versions of a store's collection. Each job starts from the newest, even if its run was never published.

A version is a create-only record with the next number, so of two jobs that change the same rows only one can succeed.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from msgspec import Struct, structs

from dist_smmcl.dataset.matching import match_datasets
from dist_smmcl.dataset.record import Batch, Dataset, RowIndex, id_arrays, read_ids
from dist_smmcl.errors import StoreError
from dist_smmcl.io import arrow
from dist_smmcl.io.ids import find_rows
from dist_smmcl.learners.priors import Priors
from dist_smmcl.runs.record import Run
from dist_smmcl.store import HELD, Ref, Store, content_hash, digest


class Version(Struct, frozen=True):
    number: int
    dataset: Dataset | RowIndex
    """As it was ingested."""
    priors: list[Priors] = []
    retired: list[Ref] = []
    """The ids of rows that have left the collection."""
    arrivals: Ref | None = None
    """For each row, the number of the version in which it came or last changed. None if all came together."""
    stages: list[str] = []
    """The commits that pruning keeps, so that the next change can mend their graphs."""

    def retired_by(self, ids: pa.Array | None) -> pa.Array:
        """Return the ids that the collection has ever had, and that are not among these."""
        stored = self.dataset.ids()
        if ids is None or stored is None:
            return arrow.from_strings([])
        known = pa.concat_arrays([stored, read_ids(self.retired)]) if self.retired else stored
        return known.filter(arrow.from_numpy(find_rows(known, len(ids), ids) < 0))

    def arrivals_of(self, dataset: Dataset | RowIndex) -> np.ndarray:
        """Return the arrivals of the rows of the next version."""
        match = match_datasets(self.dataset, dataset)
        earlier = 0 if self.arrivals is None else self.arrivals.get()[match.earlier]
        return np.where(match.same, earlier, self.number + 1).astype(np.int32)


@dataclass(frozen=True)
class Start:
    """What a job found in the store when it began."""

    latest: Run | None = None
    version: Version | None = None
    base: Dataset | None = None
    """The stored rows that the job goes on from, unless it was given all rows."""

    @classmethod
    def of(cls, store: Store | None, base: Dataset | None = None) -> Start:
        if store is None:
            return cls(base=base)
        return cls(store.run(Run) if store.latest() else None, newest_version(store), base)


def newest_version(store: Store) -> Version | None:
    if (path := store.version_path()) is not None:
        return store.read(path, Version) or newest_version(store)  # it may have been superseded and pruned meanwhile
    if not store.latest():
        return None
    # Format 1 has only runs. One that is held back counts if it appended to the latest.
    run, held = store.run(Run), store.read(store.path_of(HELD), Run)
    if held is not None and (keys := _batch_keys(run)) and _batch_keys(held)[: len(keys)] == keys:
        run = held
    return Version(0, ingested(run.dataset), run.priors)


def version_to_follow(store: Store, start: Start, dataset: Dataset | RowIndex) -> Version | None:
    """Return the newest version, or fail if the job would undo what another one has done to the rows since `start`."""
    newest = newest_version(store)
    if newest is None or key_of(newest.dataset) in (key_of(dataset), _base_key(start)):
        return newest
    is_published = bool(store.latest()) and key_of(store.run(Run).dataset) == key_of(newest.dataset)
    if start.base is None and (is_published or start.version is None):  # whole files replace those of a finished job
        return newest
    if not is_published and key_of(dataset) == _base_key(start):  # the other job's rows wait for the next one
        return newest
    raise StoreError(f"another job changed the rows of {store.location} meanwhile. Run this one again.")


def record_version(store: Store, start: Start, dataset: Dataset | RowIndex, run: Run) -> None:
    """Make the job's rows the newest version, if it has changed them."""
    while True:
        newest, key = version_to_follow(store, start, dataset), key_of(dataset)
        if newest is None:
            version = Version(1, dataset, run.priors, stages=run.stages)
        elif key == key_of(newest.dataset):
            if newest.number and _batches(dataset) == _batches(newest.dataset):
                return
            version = structs.replace(newest, number=newest.number + 1, dataset=dataset)  # the files have moved
        elif key == _base_key(start):
            return
        else:
            writer, retired = store.attempt("version"), newest.retired_by(dataset.ids())
            version = Version(
                number=newest.number + 1,
                dataset=dataset,
                priors=run.priors,
                retired=list(map(writer.put, id_arrays(retired))) if len(retired) else [],
                arrivals=writer.put(newest.arrivals_of(dataset)),
                stages=run.stages,
            )
        if store.add_version(version, version.number):
            return


def ingested(dataset: Dataset | RowIndex) -> Dataset | RowIndex:
    return dataset.ingested or dataset if isinstance(dataset, Dataset) else dataset


def key_of(dataset: Dataset | RowIndex) -> str:
    """Return what tells one version's rows from another's."""
    dataset = ingested(dataset)
    if isinstance(dataset, Dataset):
        return dataset.key
    return content_hash(dataset.sizes, digest(*(ref.get() for ref in dataset.id_arrays)))


def _base_key(start: Start) -> str | None:
    if start.base is not None:
        return start.base.key
    return None if start.version is None else key_of(start.version.dataset)


def _batches(dataset: Dataset | RowIndex) -> list[Batch]:
    return dataset.batches if isinstance(dataset, Dataset) else []


def _batch_keys(run: Run) -> list[str]:
    return [batch.key for batch in _batches(run.dataset)]
