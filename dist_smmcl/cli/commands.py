"""What the commands do."""

import sys
from contextlib import AbstractContextManager

from dist_smmcl import job
from dist_smmcl.cli.request import Request
from dist_smmcl.cluster.engine import Engine, open_engine
from dist_smmcl.errors import InputError
from dist_smmcl.graph.dataset import Dataset
from dist_smmcl.inputs import Collection, Seeds, find_problems, open_collection, read_seeds
from dist_smmcl.inputs.locations import Location, Spec
from dist_smmcl.progress import progress_bars
from dist_smmcl.results.export import table_batches
from dist_smmcl.results.run import Run
from dist_smmcl.results.summary import summarise
from dist_smmcl.results.tables import check_target, write_table
from dist_smmcl.settings import make_settings
from dist_smmcl.store import Store, store_failures


def label(request: Request) -> None:
    if not request.out and not request.store:
        raise InputError("the labels would be lost. Give --out FILE, --store FOLDER, or both.")
    settings, min_precision = make_settings(**request.settings), request.min_precision or None
    data, seeds = _inputs(request)
    with _engine(request) as engine:
        plan = job.plan_job(data, len(seeds.classes), settings, engine, request.shard_rows)
        with (
            progress_bars(not request.quiet) as progress,
            job.open_workspace(engine, plan, request.store or None, progress) as work,
        ):
            run = job.label(work, data, seeds, settings, request.class_shares or None)
            with work.timed("output"):
                if request.out:
                    write_table(table_batches(run, min_precision), request.out)
                summary = summarise(run, min_precision)
    if "run" in work.reused:
        print("Nothing is new since the store's latest run.")
    elif work.reused:
        print("Reused from the store: " + ", ".join(work.reused))
    print(summary)
    print(f"Plan: {plan.describe()}")
    print("Seconds: " + ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in work.seconds.items()))


def check(request: Request) -> None:
    settings = make_settings(**request.settings)
    if request.views or request.graphs:
        problems = find_problems(request.views, request.graphs, [] if request.set_aside_bad_seeds else request.labels)
        if problems:
            raise InputError("\n".join(problems))
    data, seeds = _inputs(request)
    with _engine(request) as engine:
        plan = job.plan_job(data, len(seeds.classes), settings, engine, request.shard_rows)
    print(f"No problems: {data.size:,} rows, {len(seeds.rows):,} seeds, {len(seeds.classes):,} classes")
    print(f"Plan: {plan.describe()}")


def export(request: Request) -> None:
    if not request.store or not request.out:
        raise InputError("export needs --store and --out.")
    with store_failures(request.store):
        write_table(table_batches(Store(request.store).run(Run), request.min_precision or None), request.out)


def _inputs(request: Request) -> tuple[Collection | Dataset, Seeds]:
    if request.out:
        check_target(request.out)
        inputs = [Spec.parse(spec).location for spec in (*request.views, *request.graphs, *request.labels)]
        if Location.of(request.out).resolved() in [location.resolved() for location in inputs]:
            raise InputError(
                f"{Location.of(request.out).origin} is also an input, and would be lost. Give --out another name."
            )
    data: Collection | Dataset
    if request.views or request.graphs:
        data = open_collection(request.views, request.graphs)
    elif request.store:
        with store_failures(request.store):
            data = Store(request.store).run(Run).dataset
    else:
        raise InputError("there are no views. Give --view FILE, or the --store of an earlier run.")
    ids = data.ids() if isinstance(data, Dataset) else data.ids
    seeds = read_seeds(request.labels, data.size, ids, set_aside_bad=request.set_aside_bad_seeds)
    for message in [*seeds.notes, *(f"Set aside: {message}" for message in seeds.set_aside)]:
        print(message, file=sys.stderr)
    return data, seeds


def _engine(request: Request) -> AbstractContextManager[Engine]:
    return open_engine(request.workers, request.scheduler, request.memory_limit)
