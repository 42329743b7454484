"""A job's place among a store's runs: which rows it starts from, and whether its run becomes the latest."""

import time

from msgspec import structs

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import SETTINGS
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.errors import HeldBack, StoreError
from dist_smmcl.runs.diff import Gate
from dist_smmcl.runs.record import Run
from dist_smmcl.store import HELD, Store
from dist_smmcl.store.pruning import REUSABLE


def stored_dataset(store: Store) -> Dataset | None:
    """Return the rows of the latest run, with any that a run which was held back has appended since.

    Return None if the latest run is an adaptation, which keeps no features.
    """
    latest, held = store.run(Run), store.read(store.path_of(HELD), Run)
    newest = held if held is not None and _continues(held, latest) else latest
    return newest.dataset if isinstance(newest.dataset, Dataset) else None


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
            if continues and not _continues(run, latest):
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


def _continues(run: Run, earlier: Run) -> bool:
    both = run.dataset, earlier.dataset
    return isinstance(both[0], Dataset) and isinstance(both[1], Dataset) and both[0].continues(both[1])


def _surprises(latest: Run, run: Run, number: int) -> list[str]:
    """Say what a new run lacks or does differently, in case that was not meant."""
    notes = []
    if (fewer := latest.dataset.size - run.dataset.size) > 0:
        notes.append(f"These views have {fewer:,} rows fewer than run {number}.")
    pairs = {name: [getattr(each.settings, name) for each in (latest, run)] for name in SETTINGS}
    if changed := [f"{name} was {before}" for name, (before, after) in pairs.items() if before != after]:
        notes.append(f"The settings differ from run {number}, in which {', '.join(changed)}.")
    if (latest.algorithm, latest.settings.recipe) != (run.algorithm, run.settings.recipe):
        notes.append(f"Run {number} was made by another version or recipe of the algorithm, so some labels may differ.")
    if latest.priors is not None and run.priors is None:
        notes.append(f"Run {number} had priors from a source, and this one has none.")
    return notes
