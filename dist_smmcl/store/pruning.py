"""Deleting old runs, and then all that no remaining record refers to."""

import re
from dataclasses import dataclass

import msgspec

from dist_smmcl.errors import InputError
from dist_smmcl.store.activity import live_jobs
from dist_smmcl.store.arrays import SCRATCH
from dist_smmcl.store.commits import HELD, VERSIONS, Store, run_path

REUSABLE = tuple(f"commits/{kind}/" for kind in ("encoder", "encoding", "dataset", "neighbours", "graph", "spectrum"))
"""The stages that do not depend on seeds."""


class _Uses(msgspec.Struct):
    stages: list[str]


@dataclass(frozen=True)
class Pruned:
    runs: list[int]
    freed_bytes: int
    deferred: bool
    """Whether arrays were left in place, because a job is live."""

    def __str__(self) -> str:
        rest = "A job is live, so arrays stay until the next pruning." if self.deferred else ""
        return f"Pruned {len(self.runs)} run(s). " + (rest or f"Freed {self.freed_bytes / 2**20:,.1f} MiB.")


def prune(store: Store, keep: int) -> Pruned:
    """Keep the latest `keep` runs, one that is held back and the collection's newest version, with their graphs.

    There is no lock. A job announces itself before it looks for a commit, and this looks for jobs after it has deleted
    the commits, so a job either finds none of them or is seen.
    """
    if keep < 1:
        raise InputError(f"cannot keep {keep} runs, because the latest always stays. Give 1 or more.")
    sizes = store.sizes("arrays") | store.sizes(SCRATCH)
    commits, beats, old = store.paths("commits"), store.paths("jobs"), store.runs()[:-keep]
    store.delete([run_path(number) for number in old])
    if live_jobs(store):
        return Pruned(old, 0, deferred=True)

    store.delete([path for path in store.paths(HELD) if path != store.path_of(HELD)])
    store.delete(sorted(store.paths(VERSIONS))[:-1])
    runs = _roots(store)
    stages = {stage for path in runs for stage in (store.read(path, _Uses) or _Uses([])).stages}
    used = _arrays_of(store, runs)
    store.delete([path for path in commits if path not in stages and not _arrays_of(store, [path]) <= used])
    if live_jobs(store):
        return Pruned(old, 0, deferred=True)

    used = _arrays_of(store, [*_roots(store), *store.paths("commits")])
    groups = {"arrays/zarr.json", *(f"{array.rpartition('/')[0]}/zarr.json" for array in used)}
    unused = [path for path in sizes if path not in groups and "/".join(path.split("/")[:3]) not in used]
    store.delete([*unused, *beats])
    return Pruned(old, sum(sizes[path] for path in unused), deferred=False)


def _roots(store: Store) -> list[str]:
    return [path for folder in ("runs", HELD, VERSIONS) for path in store.paths(folder)]


def _arrays_of(store: Store, records: list[str]) -> set[str]:
    """Reading checks each record's digest, so a damaged one stops the pruning and loses nothing."""
    texts = (bytes(store.read(path, msgspec.Raw) or b"").decode() for path in records)
    return {array for text in texts for array in re.findall(r'\{"array":"(arrays/[^"]+)"', text)}
