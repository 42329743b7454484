"""Live jobs. Each keeps a small record in the store fresh, so that others can see its stage and spare its work."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

import msgspec
from obstore.exceptions import BaseError

from dist_smmcl.store.commits import Store

BEAT_S = 2.0
SILENT_S, DEAD_S = 60.0, 3600.0
"""A job that has been silent for this long is shown as such, and then taken for dead."""


class Activity(msgspec.Struct, frozen=True):
    name: str
    started: float
    heard: float
    """Seconds since the epoch."""
    stage: str
    done: int
    total: int

    @property
    def silence(self) -> float:
        return time.time() - self.heard


@contextmanager
def announced(store: Store, state: Callable[[], tuple[str, int, int]]) -> Iterator[None]:
    """Keep a record of `state()` in the store: a stage, its finished tasks, and all its tasks so far."""
    name, started, finished = uuid4().hex[:12], time.time(), threading.Event()

    def beat() -> None:
        store.put(f"jobs/{name}.json", msgspec.json.encode(Activity(name, started, time.time(), *state())))

    def keep_beating() -> None:
        while not finished.wait(BEAT_S):
            with suppress(OSError, BaseError):  # the job itself reports a store that has failed
                beat()

    beat()
    heart = threading.Thread(target=keep_beating, daemon=True)
    heart.start()
    try:
        yield
    finally:
        finished.set()
        heart.join()
        with suppress(OSError, BaseError):
            store.delete([f"jobs/{name}.json"])


def live_jobs(store: Store) -> list[Activity]:
    """Return the jobs that have not ended and are not taken for dead, oldest first."""
    jobs = []
    for path in store.paths("jobs"):
        with suppress(msgspec.DecodeError):  # it has just ended, or is no record of ours
            jobs.append(msgspec.json.decode(store.get(path) or b"", type=Activity))
    return sorted((job for job in jobs if job.silence < DEAD_S), key=lambda job: job.started)
