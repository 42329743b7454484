"""A job's last step: its run becomes the store's latest once its output is written, unless a gate holds it back."""

import time

from msgspec import structs

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import SETTINGS
from dist_smmcl.dataset.matching import match_datasets
from dist_smmcl.dataset.record import Dataset, RowIndex
from dist_smmcl.errors import HeldBack
from dist_smmcl.io.quoting import listed
from dist_smmcl.jobs.output import Output
from dist_smmcl.jobs.versions import Start, key_of, record_version, version_to_follow
from dist_smmcl.runs.diff import Gate
from dist_smmcl.runs.record import Run
from dist_smmcl.runs.rows import Rows
from dist_smmcl.store import HELD, Store
from dist_smmcl.store.pruning import REUSABLE


def unchanged_run(work: Workspace, key: str) -> Run | None:
    """Return the store's latest run if it has this key."""
    if work.store is None or not work.store.latest() or (run := work.store.run(Run)).key != key:
        return None
    work.reused.append("run")
    return run


def publish(
    work: Workspace,
    run: Run,
    dataset: Dataset | RowIndex,
    start: Start,
    gate: Gate | None = None,
    output: Output | None = None,
) -> Run:
    """Write the output, and make `run` the store's latest and `dataset`, its rows as ingested, the newest version."""
    store, output = work.store, output or Output()
    if "run" not in work.reused:
        run = structs.replace(run, description=work.description, usage=work.usage)
    if store is None:
        output.write(work, run)
        return run
    if "run" not in work.reused:
        stages = [path for path in work.commits if path.startswith(REUSABLE)]
        run = structs.replace(run, stages=stages, published=time.time())
    candidate = _Candidate(work, store, run, dataset, start, gate)
    candidate.check()
    with output.provisional(work, run, candidate.check):
        candidate.commit()
    return run


class _Candidate:
    """A run that is judged against the store's latest, and again if another job publishes meanwhile."""

    def __init__(
        self, work: Workspace, store: Store, run: Run, dataset: Dataset | RowIndex, start: Start, gate: Gate | None
    ) -> None:
        self.work, self.store, self.run, self.dataset, self.start, self.gate = work, store, run, dataset, start, gate
        self.number, self.is_latest, self.notes = 0, False, list[str]()

    def check(self) -> None:
        version_to_follow(self.store, self.start, self.dataset)
        if (number := self.store.latest()) == self.number:
            return
        latest = self.store.run(Run, number)
        self.number, self.is_latest = number, "run" in self.work.reused and latest.key == self.run.key
        if self.is_latest:
            return
        if self.gate is not None and (objections := self.gate.objections(latest, self.run)):
            self._hold()
            raise HeldBack(
                f"held back, because {' and '.join(objections)} since run {number}. `diff --run held` shows "
                "the changes. To publish it all the same, repeat the job with --force."
            )
        self.notes = _surprises(latest, self.run, number)

    def commit(self) -> None:
        while True:
            self.check()
            record_version(self.store, self.start, self.dataset, self.run)
            if self.is_latest:
                self._withdraw_held()
                self.work.published = self.number
                return
            if self.store.publish(self.run, self.number):
                self.work.published = self.number + 1
                self.work.notes += self.notes
                return

    def _hold(self) -> None:
        """Keep the run, and what it did to the rows. Whole files that only lack rows may have been cut short."""
        newest = self.start.version
        if self.start.base is not None or newest is None or not match_datasets(newest.dataset, self.dataset).same.all():
            record_version(self.store, self.start, self.dataset, self.run)
        self.store.hold(self.run)

    def _withdraw_held(self) -> None:
        """Drop a run that was held back, unless rows of its own are still waiting."""
        newest = version_to_follow(self.store, self.start, self.dataset)
        if newest is not None and key_of(newest.dataset) == key_of(self.dataset):
            self.store.delete(self.store.paths(HELD))


def _surprises(latest: Run, run: Run, number: int) -> list[str]:
    """Say what a new run lacks or does differently, in case that was not meant."""
    notes = [] if key_of(latest.dataset) == key_of(run.dataset) else _changed_rows(latest, run, number)
    pairs = {name: [getattr(each.settings, name) for each in (latest, run)] for name in SETTINGS}
    changed = [f"{name} was {before}" for name, (before, after) in pairs.items() if before != after]
    if latest.class_shares != run.class_shares:
        changed.append(f"class_shares was {_shares_as_text(latest)}")
    if changed:
        notes.append(f"The settings differ from run {number}, in which {', '.join(changed)}.")
    if (latest.algorithm, latest.settings.recipe) != (run.algorithm, run.settings.recipe):
        notes.append(f"Run {number} was made by another version or recipe of the algorithm, so some labels may differ.")
    if lacking := sorted({each.name for each in latest.priors} - {each.name for each in run.priors}):
        notes.append(f"Run {number} had priors from {listed(lacking)}, and this one has not.")
    return notes


def _changed_rows(latest: Run, run: Run, number: int) -> list[str]:
    match = match_datasets(latest.dataset, run.dataset)
    new, *others = match.counts()
    notes = [f"Rows since run {number}: {match.describe()}."] if any(others) else []
    if new and not any(others):
        notes.append(f"Appended {new:,} rows.")
    changed = (match.earlier >= 0) & ~match.same
    if seeds := (changed & Rows(run).is_seed & Rows(latest).is_seed[match.earlier]).sum():
        notes.append(f"{seeds:,} of the changed rows were seeds, and still are. Check that their labels hold.")
    return notes


def _shares_as_text(run: Run) -> str:
    if run.class_shares is None:
        return "not given"
    shares = [f"{name}={share:.3g}" for name, share in run.class_shares.items()]
    more = f" and {len(shares) - 5:,} more" if len(shares) > 5 else ""
    return " ".join(shares[:5]) + more
