"""A request carried out: from the user's files, through the job, to the output table."""

import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass

from dist_smmcl import job
from dist_smmcl.cluster.engine import Engine, open_engine
from dist_smmcl.cluster.plan import Plan
from dist_smmcl.cluster.workspace import Progress, Workspace
from dist_smmcl.errors import InputError
from dist_smmcl.graph.dataset import Dataset
from dist_smmcl.inputs import Collection, Seeds, open_collection, read_seeds
from dist_smmcl.inputs.locations import Location, Spec
from dist_smmcl.request import Request
from dist_smmcl.results.export import table_batches
from dist_smmcl.results.run import Run
from dist_smmcl.results.summary import summarise
from dist_smmcl.results.tables import check_target, write_table
from dist_smmcl.settings import make_settings
from dist_smmcl.store import Store, store_failures


@dataclass(frozen=True)
class Outcome:
    run: Run
    summary: str
    """What the command line prints."""


def carry_out(request: Request, progress: Progress | None = None) -> Outcome:
    """Label as the request says: on the cluster that it names, on the active client, or else on threads."""
    check_destination(request)
    settings = make_settings(**request.settings)
    data, seeds = read_inputs(request)
    with engine_for(request) as engine:
        plan = job.plan_job(data, len(seeds.classes), settings, engine, request.shard_rows)
        with job.open_workspace(engine, plan, request.store or None, progress) as work:
            return deliver(work, job.label(work, data, seeds, settings, request.class_shares or None), request)


def deliver(work: Workspace, run: Run, request: Request) -> Outcome:
    """Write the output table, and say what was done."""
    min_precision = request.min_precision or None
    with work.timed("output"):
        if request.out:
            write_table(table_batches(run, min_precision), request.out)
        lines = [summarise(run, min_precision)]
    if "run" in work.reused:
        lines.insert(0, "Nothing is new since the store's latest run.")
    elif work.reused:
        lines.insert(0, "Reused from the store: " + ", ".join(work.reused))
    lines.append(f"Plan: {work.plan.describe()}")
    lines.append("Seconds: " + ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in work.seconds.items()))
    return Outcome(run, "\n".join(lines))


def plan_request(request: Request, engine: Engine) -> tuple[Collection | Dataset, Seeds, Plan]:
    """Open the inputs and size the job for an engine's workers, without computing anything."""
    data, seeds = read_inputs(request)
    settings = make_settings(**request.settings)
    return data, seeds, job.plan_job(data, len(seeds.classes), settings, engine, request.shard_rows)


def check_destination(request: Request) -> None:
    if not request.out and not request.store:
        raise InputError("the labels would be lost. Give --out FILE, --store FOLDER, or both.")


def check_output(out: str, inputs: list[str]) -> None:
    """Refuse an output that cannot be written, or that would replace one of the `inputs`."""
    check_target(out)
    if Location.of(out).resolved() in [Spec.parse(spec).location.resolved() for spec in inputs]:
        raise InputError(f"{Location.of(out).origin} is also an input, and would be lost. Give --out another name.")


def read_inputs(request: Request) -> tuple[Collection | Dataset, Seeds]:
    if request.out:
        check_output(request.out, [*request.views, *request.graphs, *request.labels])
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


def engine_for(request: Request) -> AbstractContextManager[Engine]:
    return open_engine(request.workers, request.scheduler, request.memory_limit)
