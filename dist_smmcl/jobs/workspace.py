"""Opening the place where a job keeps its work."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dist_smmcl.cluster.engine import Engine
from dist_smmcl.cluster.plan import Plan
from dist_smmcl.cluster.workspace import Progress, Workspace
from dist_smmcl.errors import InputError
from dist_smmcl.store import Store, cache, store_failures
from dist_smmcl.store.activity import announced


@contextmanager
def open_workspace(
    engine: Engine, plan: Plan, location: str | Path | None, progress: Progress | None = None
) -> Iterator[Workspace]:
    """Yield a workspace on the store at `location`. With none, it works in memory, or else in a temporary store."""
    with ExitStack() as stack:
        is_temporary = location is None
        if location is None and not plan.scratch_in_memory:
            location = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="dist-smmcl-", ignore_cleanup_errors=True)
            )
        stack.enter_context(store_failures(location))
        store = None if location is None else Store(location, create=True)
        cache.resize(0 if engine.client else plan.cache_bytes)
        work = Workspace(engine, plan, store, progress)
        if store is not None:
            _check_workers_see(engine, store, is_temporary)
            stack.enter_context(announced(store, work.state))
        stack.callback(work.close)
        yield work


@contextmanager
def open_reading_workspace(engine: Engine, plan: Plan, location: str | None) -> Iterator[Workspace]:
    """Yield a workspace for tasks that read the store at `location`, if any, and write nothing."""
    with store_failures(location):
        if location is not None:
            _check_workers_see(engine, Store(location))
        cache.resize(0 if engine.client else plan.cache_bytes)
        yield Workspace(engine, plan)


def _check_workers_see(engine: Engine, store: Store, is_temporary: bool = False) -> None:
    if engine.client is None or "://" in store.location:
        return
    if not all(engine.client.run(Path(store.location, "zarr.json").exists).values()):
        place = "this machine's temporary folder, where a job without a store works" if is_temporary else store.location
        raise InputError(f"the workers cannot see {place}. Give a store on a shared folder or at a URL.")
