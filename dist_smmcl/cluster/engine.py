"""Where tasks run: Dask's threads in this process, or the workers of a Dask cluster.

`distributed` is imported only if there is a cluster.
"""

import logging
import os
import re
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import dask
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the thread pools are looked up)
from dask import threaded
from dask.system import CPU_COUNT
from dask.task_spec import Task
from dask.utils import parse_bytes
from threadpoolctl import ThreadpoolController

from dist_smmcl import store
from dist_smmcl.cluster.machine import available_memory
from dist_smmcl.cluster.packing import Packed, pack
from dist_smmcl.cluster.usage import StageUsage, Usage, meter
from dist_smmcl.errors import InputError

if TYPE_CHECKING:
    from distributed import Client, Future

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
            try:
                self.client.wait_for_workers(at_least, timeout=WORKER_WAIT_S)
            except TimeoutError:
                raise TimeoutError(
                    f"{at_least} worker(s) did not come in {WORKER_WAIT_S} s. Start some, or raise the minimum."
                ) from None
        return self.client.scheduler_info(n_workers=-1)["workers"]

    def usage(self) -> StageUsage:
        """Return running totals of what the driver and the tasks have used."""
        here = meter.read()
        return here if self.client is None else StageUsage(here.driver, self._reported)

    def run[T](
        self, stage: str, function: Callable[..., T], arguments: Sequence[tuple], finished: Callable[[], object]
    ) -> list[T]:
        """Run one task for each tuple of `arguments`. Return the results in order, and call `finished` after each."""
        if self.client is not None:
            return self._run_on_cluster(self.client, _task_name(stage), function, arguments, finished)
        tasks = [partial(function, *each) for each in arguments]
        if min(self.threads, len(tasks)) <= 1:  # nothing to schedule
            return [(_metered(task), finished())[0] for task in tasks]
        name, locks = _task_name(stage), [threading.Lock() for _ in tasks]
        graph = {(name, i): Task((name, i), _unless_locked, task, locks[i]) for i, task in enumerate(tasks)}
        hooks = (None, None, None, lambda *_: finished(), None)
        try:
            return list(threaded.get(graph, list(graph), num_workers=self.threads, callbacks=[hooks]))
        except Exception:
            for lock in locks:  # Dask leaves the other tasks running, and they would write after the clean-up
                lock.acquire()
            raise

    def _run_on_cluster[T](
        self,
        client: Client,
        name: str,
        function: Callable[..., T],
        tasks: Sequence[tuple],
        finished: Callable[[], object],
    ) -> list[T]:
        from distributed import as_completed

        submitted, results = self._submit(client, name, function, tasks), dict[int, T]()
        futures = [future for future, _ in submitted]
        numbers = {future.key: share for future, share in submitted}
        try:
            # Asked for the results, `as_completed` would wait for ever if the scheduler were lost while it fetched one.
            for batch in as_completed(futures, loop=client.loop).batches():
                for future, (bundle, usage) in zip(batch, client.gather(batch), strict=True):
                    with self._lock:
                        self._reported += usage
                    for number, result in zip(numbers[future.key], bundle, strict=True):
                        results[number] = result
                        finished()
        except BaseException:
            if client.status == "running":
                client.cancel(futures)
            raise
        return [results[number] for number in range(len(tasks))]

    def _submit(
        self, client: Client, name: str, function: Callable, tasks: Sequence[tuple]
    ) -> list[tuple[Future, range]]:
        """Cut the tasks into bundles, a few for each worker thread, because a Dask task costs milliseconds.

        A bundle goes to the data that it reads on the cluster. Otherwise each worker is offered the same share of every
        list of tasks, so that it meets the blocks that it has cached or downloaded. An idle worker may take any.
        """
        threads = client.nthreads()  # the cluster may have changed
        workers, count = sorted(threads), min(len(tasks), BUNDLES_PER_THREAD * max(sum(threads.values()), 1))
        shares = [range(i * len(tasks) // count, (i + 1) * len(tasks) // count) for i in range(count)]
        shared, common = pack(function, client)  # once, since it often refers to every block
        bundles = [pack(tasks[share.start : share.stop], client) for share in shares]
        holders = {}
        # Then one by one, as Dask would ignore where a few shared chunks are.
        if common or any(needs for _, needs in bundles):
            shares, bundles = [range(i, i + 1) for i in range(len(tasks))], [pack([task], client) for task in tasks]
            holders = client.who_has([*common, *(future for _, needs in bundles for future in needs)])
        run, futures = partial(_on_worker, self.cache_bytes, frozenset(self.live_scratch), len(common)), []
        for i, (bundle, own) in enumerate(bundles):
            needs = [*common, *own]
            near = sorted({worker for future in needs for worker in holders.get(future.key, ())})
            if not near and 1 < len(workers) <= len(bundles):
                near = [workers[i * len(workers) // len(bundles)]]
            place = {"workers": near or None, "allow_other_workers": bool(near)}
            futures.append(client.submit(run, shared, bundle, *needs, key=(name, i), **place))
        return list(zip(futures, shares, strict=True))


def _task_name(stage: str) -> str:
    """Return a new name, which Dask's dashboard shows up to its first part that is no word: smmcl-round."""
    return "-".join(["smmcl", *re.findall(r"\w+", stage), f"0{uuid4().hex}"])


def _metered[T](task: Callable[[], T]) -> T:
    with meter.task():
        return task()


def _unless_locked[T](task: Callable[[], T], lock: threading.Lock) -> T | None:
    if not lock.acquire(blocking=False):
        return None
    try:
        return _metered(task)
    finally:
        lock.release()


@contextmanager
def open_engine(workers: int = 0, scheduler: str = "", memory_limit: str = "", dashboard: int = 0) -> Iterator[Engine]:
    """Yield an engine on a new local cluster, on a scheduler, on the active client, or else on threads.

    `dashboard` is a port for a new local cluster.
    """
    with ExitStack() as stack:
        client: Client | None
        if workers:
            client = _local_client(stack, workers, _memory(memory_limit, workers), dashboard)
        else:
            client = stack.enter_context(connect(scheduler)) if scheduler else active_client()
        engine = stack.enter_context(open_local_engine(memory_limit))
        if client is None:
            yield engine
            return
        with _cluster_failures(client):
            # Tasks carry a few bytes per row of their block, such as labels, which adds up on large jobs.
            stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}))
            stack.callback(demand_worker(client).release)
            yield Engine(client)
        if not workers:
            client.run(_drop_cache, on_error="ignore")


@contextmanager
def open_local_engine(memory_limit: str = "") -> Iterator[Engine]:
    """Yield an engine on threads, even if a client is active."""
    with _one_blas_thread():
        try:
            yield Engine(memory=_memory(memory_limit))
        finally:
            _drop_cache()


@contextmanager
def _cluster_failures(client: Client) -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker:
        raise ConnectionError("one task killed its worker again and again. Give the workers more memory.") from None
    except Exception as error:
        if client.status != "running" or isinstance(error, CancelledError):
            raise ConnectionError("the scheduler was lost. With a store, the same command resumes.") from error
        raise


def _memory(limit: str, processes: int = 1) -> int:
    return parse_memory(limit) if limit else available_memory() // processes


def parse_memory(limit: str) -> int:
    try:
        return parse_bytes(limit)
    except ValueError:
        raise InputError(f"the memory limit {limit!r} is not a size. Write it like 4GiB.") from None


def _local_client(stack: ExitStack, workers: int, memory: int, dashboard: int) -> Client:
    from distributed import Client, LocalCluster

    if dashboard:
        _check_dashboard(dashboard)
    setting = "distributed.nanny.pre-spawn-environ"
    stack.enter_context(dask.config.set({setting: dask.config.get(setting) | ALLOCATOR}))
    # Dask samples every process's stack a hundred times a second, which only its dashboard shows.
    stack.enter_context(dask.config.set({"distributed.worker.profile.enabled": bool(dashboard)}))
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": bool(dashboard), "dashboard_address": f"127.0.0.1:{dashboard}"},
        silence_logs=logging.CRITICAL,
    )
    return stack.enter_context(Client(stack.enter_context(cluster)))


def _check_dashboard(port: int) -> None:
    if find_spec("bokeh") is None:
        raise InputError("Dask's dashboard needs the package bokeh. Install it, or leave out `dashboard`.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:  # Dask would move to a port that the user does not know
        raise InputError(
            f"the dashboard cannot have port {port} ({os.strerror(error.errno or 0)}). Give another."
        ) from None


def demand_worker(client: Client) -> Future:
    """An adaptive cluster starts a worker only for a task, and keeps its last one while that holds the result."""
    return client.submit(bytes, 1, key=_task_name("start"))


def connect(scheduler: str, **options: Any) -> Client:
    from distributed import Client

    try:
        return Client(scheduler, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the scheduler at {scheduler}: {error}. Check its address.") from error


def active_client() -> Client | None:
    if "distributed" not in sys.modules:
        return None
    from distributed import default_client

    try:
        return default_client()
    except ValueError:
        return None


def client_for(collections: Sequence[Any]) -> Client | None:
    """Return the client on which these Dask collections were persisted, or else the active one."""
    if "distributed" not in sys.modules:
        return None
    from distributed import futures_of

    return next((future.client for future in futures_of(list(collections))), None) or active_client()


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _one_blas_thread() -> Any:
    """Tasks are the unit of parallelism, and one BLAS thread sums in the same order on every machine."""
    return _thread_pools().limit(limits=1)


def _on_worker[T](
    cache_bytes: int,
    live_scratch: frozenset[str],
    common: int,
    shared: Packed[Callable[..., T]],
    bundle: Packed[Sequence[tuple]],
    *dependencies: Any,
) -> tuple[list[T], Usage]:
    """Run a bundle of tasks. The first `common` dependencies are those of the `shared` function."""
    _one_blas_thread()
    store.cache.drop_scratch(live_scratch)
    store.cache.resize(cache_bytes)
    with meter.task():
        function = shared.open(list(dependencies[:common]))
        results = [function(*arguments) for arguments in bundle.open(list(dependencies[common:]))]
    return results, meter.report()


def _drop_cache() -> None:
    store.cache.resize(0)
