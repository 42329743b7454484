"""Where tasks run: Dask's threads in this process, or the workers of a Dask cluster."""

import logging
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from operator import call
from typing import Any
from uuid import uuid4

import dask
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the thread pools are looked up)
from dask import threaded
from dask.system import CPU_COUNT
from dask.task_spec import Task
from dask.utils import parse_bytes
from distributed import Client, KilledWorker, LocalCluster, as_completed, default_client
from distributed.system import MEMORY_LIMIT
from threadpoolctl import ThreadpoolController

from dist_smmcl import store
from dist_smmcl.cluster.usage import StageUsage, Usage, meter
from dist_smmcl.errors import InputError

WORKER_WAIT_S = 600
BUNDLES_PER_THREAD = 4
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25, "MALLOC_ARENA_MAX": 2}
"""A worker's environment. By default it hands back every freed array, and so pays page faults for each new one."""


@dataclass(frozen=True)
class Capacity:
    """What the smallest worker has. Without a cluster, this process is the one worker."""

    workers: int
    threads: int
    memory: int
    clustered: bool


class Engine:
    """Runs lists of independent tasks. A task keeps no state, so Dask can rerun it when a worker is lost."""

    def __init__(self, client: Client | None = None, memory: int = 0) -> None:
        """`memory` is what this process may use, if there is no `client`."""
        self.client, self.cache_bytes = client, 0
        self.live_scratch: set[str] = set()
        self._reported, self._lock = Usage(), threading.Lock()
        if client is None:
            self.capacity = Capacity(1, CPU_COUNT, memory, clustered=False)
        else:
            workers = self.workers().values()
            memory = min(worker["memory_limit"] or sys.maxsize for worker in workers)
            self.capacity = Capacity(
                len(workers), min(worker["nthreads"] for worker in workers), memory, clustered=True
            )
        self.threads = self.capacity.threads

    @classmethod
    def to_plan_for(cls, capacity: Capacity) -> Engine:
        """Return a stand-in for a cluster that does not exist yet."""
        engine = cls()
        engine.capacity = capacity
        return engine

    def workers(self, at_least: int = 1) -> dict[str, Any]:
        """Return the cluster's workers by address, once there are enough."""
        assert self.client is not None
        if at_least:
            self.client.wait_for_workers(at_least, timeout=WORKER_WAIT_S)
        return self.client.scheduler_info(n_workers=-1)["workers"]

    def usage(self) -> StageUsage:
        """Return running totals of what the driver and the tasks have used."""
        here = meter.read()
        return here if self.client is None else StageUsage(here.driver, self._reported)

    def run[T](self, stage: str, tasks: Sequence[Callable[[], T]], finished: Callable[[], object]) -> list[T]:
        """Return the tasks' results in order, calling `finished` after each task."""
        if self.client is not None:
            return self._run_on_cluster(self.client, _task_name(stage), tasks, finished)
        if min(self.threads, len(tasks)) <= 1:  # nothing to schedule
            return [(_metered(task), finished())[0] for task in tasks]
        name = _task_name(stage)
        graph = {(name, i): Task((name, i), _metered, task) for i, task in enumerate(tasks)}
        hooks = (None, None, None, lambda *_: finished(), None)
        return list(threaded.get(graph, list(graph), num_workers=self.threads, callbacks=[hooks]))

    def _run_on_cluster[T](
        self, client: Client, name: str, tasks: Sequence[Callable[[], T]], finished: Callable[[], object]
    ) -> list[T]:
        # A Dask task costs milliseconds, so each worker thread gets a few bundles rather than many tasks.
        count = min(len(tasks), BUNDLES_PER_THREAD * self.capacity.workers * self.capacity.threads)
        live, results = frozenset(self.live_scratch), dict[int, T]()
        futures = client.map(
            call,
            [partial(_on_worker, tasks[i::count], self.cache_bytes, live) for i in range(count)],
            key=[(name, i) for i in range(count)],
        )
        try:
            for future, reply in as_completed(futures, loop=client.loop, with_results=True):
                if isinstance(reply, BaseException):
                    raise reply
                bundle, usage = reply
                with self._lock:
                    self._reported += usage
                for number, result in zip(range(futures.index(future), len(tasks), count), bundle, strict=True):
                    results[number] = result
                    finished()
        except BaseException:
            if client.status == "running":
                client.cancel(futures)
            raise
        return [results[number] for number in range(len(tasks))]


def _task_name(stage: str) -> str:
    """Return a new name, which Dask's dashboard shows up to its first part that is no word: smmcl-round."""
    return "-".join(["smmcl", *re.findall(r"\w+", stage), f"0{uuid4().hex}"])


def _metered[T](task: Callable[[], T]) -> T:
    with meter.task():
        return task()


@contextmanager
def open_engine(workers: int = 0, scheduler: str = "", memory_limit: str = "") -> Iterator[Engine]:
    """Yield an engine on a new local cluster, on a scheduler, on the active client, or else on threads."""
    memory = parse_memory(memory_limit) if memory_limit else MEMORY_LIMIT // max(workers, 1)
    with ExitStack() as stack:
        stack.enter_context(_one_blas_thread())
        stack.callback(store.cache.resize, 0)
        # Tasks carry a few bytes per row of their block, such as labels, which adds up on large jobs.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}))
        client: Client | None
        if workers:
            client = _local_client(stack, workers, memory)
        elif scheduler:
            client = stack.enter_context(connect(scheduler))
        else:
            client = active_client()
        try:
            yield Engine(client, memory)
        except KilledWorker:
            raise ConnectionError("one task killed its worker again and again. Give the workers more memory.") from None
        except Exception as error:
            if client is not None and (client.status != "running" or isinstance(error, CancelledError)):
                raise ConnectionError("the scheduler was lost. With a store, the same command resumes.") from error
            raise
        if client is not None and not workers:
            client.run(_drop_cache, on_error="ignore")


def parse_memory(limit: str) -> int:
    try:
        return parse_bytes(limit)
    except ValueError:
        raise InputError(f"the memory limit {limit!r} is not a size. Write it like 4GiB.") from None


def _local_client(stack: ExitStack, workers: int, memory: int) -> Client:
    setting = "distributed.nanny.pre-spawn-environ"
    stack.enter_context(dask.config.set({setting: dask.config.get(setting) | ALLOCATOR}))
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )
    return stack.enter_context(Client(stack.enter_context(cluster)))


def connect(scheduler: str, **options: Any) -> Client:
    try:
        return Client(scheduler, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the scheduler at {scheduler}: {error}. Check its address.") from error


def active_client() -> Client | None:
    try:
        return default_client()
    except ValueError:
        return None


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _one_blas_thread() -> Any:
    """Tasks are the unit of parallelism, and one BLAS thread sums in the same order on every machine."""
    return _thread_pools().limit(limits=1)


def _on_worker[T](
    tasks: Sequence[Callable[[], T]], cache_bytes: int, live_scratch: frozenset[str]
) -> tuple[list[T], Usage]:
    _one_blas_thread()
    store.cache.drop_scratch(live_scratch)
    store.cache.resize(cache_bytes)
    return [_metered(task) for task in tasks], meter.report()


def _drop_cache() -> None:
    store.cache.resize(0)
