"""The first rows to label, before there is any seed or run."""

from collections.abc import Sequence

import pyarrow as pa

from dist_smmcl.cluster.engine import open_local_engine
from dist_smmcl.cluster.workspace import Progress
from dist_smmcl.config.request import Request
from dist_smmcl.config.settings import make_settings
from dist_smmcl.errors import InputError
from dist_smmcl.jobs.label import dataset_of, plan_job
from dist_smmcl.jobs.request import engine_for
from dist_smmcl.jobs.stored_rows import open_whole_rows
from dist_smmcl.jobs.versions import Start
from dist_smmcl.jobs.workspace import open_workspace
from dist_smmcl.runs.batches import Batches
from dist_smmcl.runs.suggest import check_counts, first_table


def first_batch(
    request: Request, count: int | None, audit: int, show: Sequence[str], progress: Progress | None = None
) -> pa.Table:
    """Return the batch for the request's views. A store keeps the work on them for the first run."""
    count = check_counts(count, audit)
    settings, rows = make_settings(**request.settings), open_whole_rows(request)
    # Without a store the work is kept in this machine's temporary folder, which an active client may not share.
    is_placed = request.store or request.workers or request.scheduler
    with engine_for(request) if is_placed else open_local_engine(request.memory_limit) as engine:
        plan = plan_job(rows, 2, settings, engine)
        with open_workspace(engine, plan, request.store or None, progress) as work:
            if work.store is not None and work.store.latest():
                raise InputError("the store has a run, whose seeds should guide the suggestions. Leave out --view.")
            dataset = dataset_of(work, rows, Start.of(work.store), settings)
            return first_table(work, dataset, count, audit, show, Batches(work.store, 0))
