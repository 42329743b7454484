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
        if location is None and not plan.scratch_in_memory:
            location = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="dist-smmcl-", ignore_cleanup_errors=True)
            )
        stack.enter_context(store_failures(location))
        store = None if location is None else Store(location, create=True)
        cache.resize(0 if engine.client else plan.cache_bytes)
        work = Workspace(engine, plan, store, progress)
        if store is not None and engine.client is not None and "://" not in store.location:
            marker = Path(store.location, "zarr.json")
            if not all(engine.client.run(marker.exists).values()):
                raise InputError(
                    f"the workers cannot see {store.location}. Give a store on a shared folder or at a URL."
                )
        if store is not None:
            stack.enter_context(announced(store, work.state))
        yield work
