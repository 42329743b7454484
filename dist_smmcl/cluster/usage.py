"""What a job uses of the processors and of the store, apart for its driver and its tasks."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import astuple

from dist_smmcl.store.traffic import traffic


class Usage(Struct, frozen=True):
    """The bytes and objects are those of arrays. One that is found in the cache is not read."""

    cpu_seconds: float = 0.0
    bytes_read: int = 0
    objects_read: int = 0
    bytes_written: int = 0
    objects_written: int = 0
    ranges_read: int = 0
    """Parts of objects, each of which one task sent to another."""

    def __add__(self, other: Usage) -> Usage:
        return Usage(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __sub__(self, other: Usage) -> Usage:
        return Usage(*(ours - theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))


class StageUsage(Struct, frozen=True):
    driver: Usage = Usage()
    tasks: Usage = Usage()

    def __add__(self, other: StageUsage) -> StageUsage:
        return StageUsage(self.driver + other.driver, self.tasks + other.tasks)

    def __sub__(self, other: StageUsage) -> StageUsage:
        return StageUsage(self.driver - other.driver, self.tasks - other.tasks)


class Meter:
    """Divides what this process uses: while any task runs in it, all is the tasks', and otherwise the driver's.

    A thread's own clock would miss the threads on which Zarr, obstore and the encoders work for a task.
    """

    def __init__(self) -> None:
        self._lock, self._running = threading.RLock(), 0
        self._driver = self._tasks = self._reported = Usage()

    def read(self) -> StageUsage:
        """Return what has been used since the process started."""
        with self._lock:
            counts = traffic.bytes_read, traffic.objects_read, traffic.bytes_written, traffic.objects_written
            total = Usage(time.process_time(), *counts, traffic.ranges_read)
            if self._running:
                self._tasks = total - self._driver
            else:
                self._driver = total - self._tasks
            return StageUsage(self._driver, self._tasks)

    def report(self) -> Usage:
        """Return what tasks have used since the last report."""
        with self._lock:
            earlier, self._reported = self._reported, self.read().tasks
            return self._reported - earlier

    @contextmanager
    def task(self) -> Iterator[None]:
        self._count(+1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, tasks: int) -> None:
        with self._lock:
            self.read()
            self._running += tasks


meter = Meter()
