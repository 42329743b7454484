"""What every stage of a job works with: an engine for its tasks, and places for their arrays."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Protocol
from uuid import uuid4

from obstore.exceptions import BaseError

from dist_smmcl.cluster.engine import Engine
from dist_smmcl.cluster.memory import release_freed
from dist_smmcl.cluster.plan import Plan
from dist_smmcl.cluster.usage import StageUsage
from dist_smmcl.store import SCRATCH, ArrayWriter, Store, cache, commit_path

BETWEEN = "between stages"
SLOW_TO_DELETE = 1 << 28
"""Bytes."""


class Progress(Protocol):
    def __call__(self, stage: str, done: int, total: int) -> None:
        """Hear that `done` of the `total` tasks that `stage` has submitted so far are finished."""


class Workspace:
    """Runs a job's stages. With a store, a stage that was committed before is not run again."""

    def __init__(
        self, engine: Engine, plan: Plan, store: Store | None = None, progress: Progress | None = None
    ) -> None:
        self.engine, self.plan, self.store, self._progress = engine, plan, store, progress
        self.seconds: dict[str, float] = {}
        self.usage: dict[str, StageUsage] = {}
        """What each stage has used, without the stages inside it. The rest of the job is under BETWEEN."""
        self._open, self._charged = [BETWEEN], engine.usage()
        self.reused: list[str] = []
        self.commits: list[str] = []
        """The records of all stages so far, reused or not."""
        self.published: int | None = None
        """The number that the store has for the job's run."""
        self.description: list[str] = []
        """What the job's input was read as."""
        self.notes: list[str] = []
        """What the user is told when the job is done."""
        self.kept: dict[str, Any] = {}
        """By their keys, the records of stages that several steps of the job ask for."""
        self._stage, self._submitted, self._done, self._lock = "", 0, 0, threading.Lock()
        self._sweeper = ThreadPoolExecutor(1, "sweeper")
        engine.threads, engine.cache_bytes = plan.threads, plan.cache_bytes

    @classmethod
    def inside_task(cls, plan: Plan) -> Workspace:
        """Return a workspace that runs a whole small job on the calling thread, in memory."""
        return cls(Engine(), replace(plan, threads=1, slots=1, fewest_shards=1, scratch_in_memory=True))

    def map[T](self, function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
        """Run `function` as one task per set of arguments. It is pickled with all that it refers to."""
        tasks = list(zip(*arguments, strict=True))
        with self._lock:
            self._submitted += len(tasks)
        return self.engine.run(self._open[-1], function, tasks, self._finished)

    def call[T](self, function: Callable[[], T]) -> T:
        """Run one task."""
        return self.map(lambda _: function(), [0])[0]

    def side_by_side[T](self, steps: Sequence[Callable[[], T]]) -> list[T]:
        """Run steps that each submit tasks. Alone, one with few tasks would leave workers idle."""
        if self.plan.slots == 1 or self.plan.sharded:
            return [step() for step in steps]
        with ThreadPoolExecutor(len(steps)) as drivers:
            others = [drivers.submit(step) for step in steps[:-1]]
            last = steps[-1]()
            return [*(other.result() for other in others), last]

    def stage[T](
        self, name: str, key: str, record_type: type[T], build: Callable[[ArrayWriter], T], *, listed: bool = True
    ) -> T:
        """Return the record committed under `key`, or `build` it with a fresh writer and commit it.

        The first word of `name` is the kind of the record in the store. Users hear of its reuse if it is `listed`.
        """
        kind = name.split()[0]
        self.commits.append(commit_path(kind, key))
        if self.store is not None and (record := self.store.find(kind, key, record_type)) is not None:
            self.reused += [name] * listed
            return record
        with self.timed(name):
            if self.store is None:
                return build(ArrayWriter())
            return self.store.commit(kind, key, build(self.store.attempt(kind)))

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Report the tasks run inside as the stage `name`, and record its time and usage."""
        self._charge()
        self._open.append(name)
        start, self._stage, self._submitted, self._done = time.perf_counter(), name, 0, 0
        self._finished(0)
        try:
            yield
        finally:
            self._charge()
            self._open.pop()
        release_freed()
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start

    @contextmanager
    def scratch(self) -> Iterator[ArrayWriter]:
        """Yield a writer for arrays that are not needed afterwards."""
        if self.store is None or self.plan.scratch_in_memory:
            yield ArrayWriter()
            return
        writer = ArrayWriter(self.store.location, f"{SCRATCH}/{uuid4().hex[:16]}")
        self.engine.live_scratch.add(writer.prefix)
        try:
            yield writer
        finally:
            self.engine.live_scratch.remove(writer.prefix)
            cache.drop_scratch(self.engine.live_scratch)
            self._discard(self.store, writer)

    def close(self) -> None:
        """Wait until all scratch is deleted."""
        self._sweeper.shutdown()

    def state(self) -> tuple[str, int, int]:
        """Return the stage in hand, its finished tasks, and all the tasks that it has submitted."""
        return self._stage or "starting", self._done, self._submitted

    def _discard(self, store: Store, writer: ArrayWriter) -> None:
        """Delete all that a writer wrote. Much of it can keep a disk busy for seconds, so the job then goes on."""
        # Scratch that stays behind does no harm, and a failure that is being cleaned up after matters more.
        with suppress(OSError, BaseError):
            sizes = store.sizes(writer.prefix)
            if sum(sizes.values()) < SLOW_TO_DELETE:
                store.delete(list(sizes))
            else:
                self._sweeper.submit(store.delete, list(sizes))

    def _charge(self) -> None:
        """Give the stage in hand all that has been used since the last call."""
        earlier, self._charged, stage = self._charged, self.engine.usage(), self._open[-1]
        self.usage[stage] = self.usage.get(stage, StageUsage()) + (self._charged - earlier)

    def _finished(self, tasks: int = 1) -> None:
        with self._lock:
            self._done += tasks
            if self._progress is not None:
                self._progress(self._stage, self._done, self._submitted)
