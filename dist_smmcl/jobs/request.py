"""A request carried out: from the user's files, through the job, to the output table."""

import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np

from dist_smmcl.cluster.engine import Engine, open_engine
from dist_smmcl.cluster.plan import Plan
from dist_smmcl.cluster.workspace import Progress, Workspace
from dist_smmcl.config.request import Request
from dist_smmcl.config.settings import make_settings
from dist_smmcl.dataset.append import addition_to
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, Seeds
from dist_smmcl.io.output import write_table
from dist_smmcl.io.replacing import check_output
from dist_smmcl.jobs import label as job
from dist_smmcl.jobs.inputs import open_request_views, read_request_seeds, read_source_domain, reported
from dist_smmcl.jobs.publish import stored_dataset
from dist_smmcl.jobs.source_priors import SourceDomain, priors_from, with_classes
from dist_smmcl.jobs.workspace import open_workspace
from dist_smmcl.learners.priors import Priors
from dist_smmcl.runs.diff import Gate
from dist_smmcl.runs.export import table_chunks
from dist_smmcl.runs.record import Run
from dist_smmcl.runs.summary import summarise
from dist_smmcl.store import Store, in_memory, store_failures
from dist_smmcl.store.pruning import prune


@dataclass(frozen=True)
class Outcome:
    run: Run
    summary: str
    """What the command line prints."""
    number: int | None = None
    """The run's, in the store."""


def run_request(request: Request, progress: Progress | None = None, keep: bool = False) -> Outcome:
    """Label as the request says: on the cluster that it names, on the active client, or else on threads.

    With `keep`, the outcome's run can be read afterwards even if there is no store.
    """
    if not keep:
        check_destination(request)
    settings = make_settings(**request.settings)
    data, seeds, source = read_inputs(request)
    with engine_for(request) as engine:
        plan = job.plan_job(data, len(seeds.classes), settings, engine, request.shard_rows)
        with open_workspace(engine, plan, request.store or None, progress) as work:
            priors = source
            if isinstance(priors, SourceDomain):
                assert isinstance(data, Collection)
                priors = priors_from(work, priors, data, settings)
            run = job.label(work, data, seeds, settings, request.class_shares or None, _gate(request), priors)
            outcome = deliver(work, run, request)
            if keep and not request.store:
                return Outcome(in_memory(outcome.run), outcome.summary)
    if request.keep_runs:
        with store_failures(request.store):
            return replace(outcome, summary=f"{outcome.summary}\n{prune(Store(request.store), request.keep_runs)}")
    return outcome


def deliver(work: Workspace, run: Run, request: Request) -> Outcome:
    """Write the output table, and say what was done."""
    min_precision, number = request.min_precision or None, work.published if request.store else None
    with work.timed("output"):
        if request.out:
            write_table(table_chunks(run, min_precision), request.out)
        lines = [*work.notes, summarise(run, min_precision)]
    if "run" in work.reused:
        lines.insert(0, f"Nothing is new since run {number}.")
    else:
        lines[:0] = ["Reused from the store: " + ", ".join(work.reused)] if work.reused else []
        lines += [f"Published as run {number}."] if number else []
    lines.append(f"Plan: {work.plan.describe()}")
    lines.append("Seconds: " + ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in work.seconds.items()))
    return Outcome(run, "\n".join(lines), number)


def plan_request(request: Request, engine: Engine) -> tuple[job.Data, Seeds, Plan]:
    """Open the inputs and size the job for an engine's workers, without computing anything."""
    data, seeds, _ = read_inputs(request)
    settings = make_settings(**request.settings)
    return data, seeds, job.plan_job(data, len(seeds.classes), settings, engine, request.shard_rows)


def check_destination(request: Request) -> None:
    if not request.out and not request.store:
        raise InputError("the labels would be lost. Give --out FILE, --store FOLDER, or both.")


def read_inputs(request: Request) -> tuple[job.Data, Seeds, SourceDomain | Priors | None]:
    """Return the rows, their seeds, and a source domain or what one has predicted for an earlier run."""
    if request.out:
        check_output(request.out, request.inputs)
    data: job.Data
    source: SourceDomain | Priors | None
    if (request.views or request.graphs) and not request.append:
        data, source = (
            open_request_views(request),
            read_source_domain(request) if request.sources else None,
        )
    else:
        data, source = _from_store(request)
    ids = data.ids if isinstance(data, Collection) else data.ids()
    seeds = read_request_seeds(request, data.size, ids, optional=bool(source))
    if source is not None:
        seeds = with_classes(
            source.seeds.classes if isinstance(source, SourceDomain) else np.array(source.classes, object), seeds
        )
    job.check_job(data, seeds, make_settings(**request.settings), _gate(request))
    return data, reported(seeds), source


def _from_store(request: Request) -> tuple[job.Data, Priors | None]:
    if not request.store or (request.append and not request.views and not request.graphs):
        raise InputError(
            "there are no views. Give --view FILE, or else the --store of an earlier run without --append."
        )
    if request.sources:
        raise InputError(
            "a source is compared with the raw views, which a store does not keep. Give all rows as --view."
        )
    with store_failures(request.store):
        store = Store(request.store)
        latest, dataset = store.run(Run), stored_dataset(store)
        if dataset is None:
            raise InputError(
                "the store's latest run is an adaptation, which keeps no views. Give all rows as --view, with --source."
            )
        if held := dataset.size - latest.dataset.size:
            print(
                f"Taking in {held:,} rows that a held-back run appended. "
                "To drop them, give all other rows as --view, without --append.",
                file=sys.stderr,
            )
        data = addition_to(dataset, open_request_views(request)) if request.append else dataset
        return data, latest.priors


def _gate(request: Request) -> Gate:
    return Gate(request.max_accuracy_drop, request.max_changed, request.min_precision or None)


def engine_for(request: Request) -> AbstractContextManager[Engine]:
    return open_engine(request.workers, request.scheduler, request.memory_limit)
