"""A job's place among a store's runs: which rows it starts from, and whether its run becomes the latest."""

import time

from msgspec import structs

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.errors import HeldBack, StoreError
from dist_smmcl.runs.diff import Gate
from dist_smmcl.runs.record import Run
from dist_smmcl.store import HELD, Store
from dist_smmcl.store.pruning import REUSABLE


def stored_dataset(store: Store) -> Dataset:
    """Return the rows of the latest run, with any that a run which was held back has appended since."""
    latest, held = store.run(Run), store.read(store.path_of(HELD), Run)
    return held.dataset if held is not None and held.dataset.continues(latest.dataset) else latest.dataset


def unchanged_run(work: Workspace, key: str) -> Run | None:
    """Return the store's latest run if it has this key. A run that was held back since is thereby withdrawn."""
    if work.store is None or not (number := work.store.latest()) or (run := work.store.run(Run, number)).key != key:
        return None
    work.store.delete(work.store.paths(HELD))
    work.reused.append("run")
    work.published = number
    return run


def publish(work: Workspace, run: Run, gate: Gate | None = None, continues: bool = False) -> Run:
    """Make `run` the store's latest. One that `continues` the store's rows may not leave out any of the latest run."""
    if (store := work.store) is None:
        return run
    stages = [path for path in work.commits if path.startswith(REUSABLE)]
    run, notes = structs.replace(run, stages=stages, published=time.time()), list[str]()
    while True:
        if number := store.latest():
            latest = store.run(Run, number)
            if continues and not run.dataset.continues(latest.dataset):
                raise StoreError(f"another job changed the rows of {store.location} meanwhile. Run this one again.")
            if gate is not None and (objections := gate.objections(latest, run)):
                store.hold(run)
                raise HeldBack(
                    f"held back, because {' and '.join(objections)} since run {number}. `diff --run held` shows "
                    "the changes. To publish it all the same, repeat the job without that limit."
                )
            notes = _surprises(latest, run, number)
        if store.publish(run, number):
            work.published = number + 1
            work.notes += notes
            return run


def _surprises(latest: Run, run: Run, number: int) -> list[str]:
    """Say what a new run lacks or does differently, in case that was not meant."""
    notes = []
    if (fewer := latest.dataset.size - run.dataset.size) > 0:
        notes.append(f"These views have {fewer:,} rows fewer than run {number}.")
    pairs = {name: [getattr(each.settings, name) for each in (latest, run)] for name in Settings.__struct_fields__}
    if changed := [f"{name} was {before}" for name, (before, after) in pairs.items() if before != after]:
        notes.append(f"The settings differ from run {number}, in which {', '.join(changed)}.")
    if latest.priors is not None and run.priors is None:
        notes.append(f"Run {number} had soft seeds from a source, and this one has none.")
    return notes
