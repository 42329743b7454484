"""A request carried out: from the user's files, through the job, to the output table."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from dist_smmcl.cluster.engine import Engine, open_engine
from dist_smmcl.cluster.plan import Plan
from dist_smmcl.cluster.workspace import Progress, Workspace
from dist_smmcl.config.request import Request
from dist_smmcl.config.settings import make_settings
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, Seeds
from dist_smmcl.io.class_names import read_class_names
from dist_smmcl.io.guess_files import read_guesses
from dist_smmcl.io.replacing import check_output
from dist_smmcl.jobs import label as job
from dist_smmcl.jobs.class_names import NamedClasses
from dist_smmcl.jobs.guesses import GivenGuesses, GuessSource, KeptPriors, with_classes
from dist_smmcl.jobs.inputs import read_source_domain, reported
from dist_smmcl.jobs.output import Output
from dist_smmcl.jobs.stored_rows import open_stored_rows, open_whole_rows, read_live_seeds, retired_ids
from dist_smmcl.jobs.workspace import open_workspace
from dist_smmcl.learners.priors import Priors
from dist_smmcl.runs.diff import Gate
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
    settings, output = make_settings(**request.settings), Output.of(request)
    data, seeds, guesses = read_inputs(request)
    with engine_for(request) as engine:
        plan = job.plan_job(data, len(seeds.classes), settings, engine, request.shard_rows, len(guesses))
        with open_workspace(engine, plan, request.store or None, progress) as work:
            shares = request.class_shares or None
            run = job.label(work, data, seeds, settings, shares, _gate(request), guesses, output)
            outcome = deliver(work, run, request)
            if keep and not request.store:
                return Outcome(in_memory(outcome.run), outcome.summary)
    if request.keep_runs:
        with store_failures(request.store):
            return replace(outcome, summary=f"{outcome.summary}\n{prune(Store(request.store), request.keep_runs)}")
    return outcome


def deliver(work: Workspace, run: Run, request: Request) -> Outcome:
    """Say what was done."""
    min_precision, number = request.min_precision or None, work.published if request.store else None
    lines = [*work.description, *work.notes, summarise(run, min_precision)]
    if "run" in work.reused:
        lines.insert(0, f"Nothing is new since run {number}.")
    else:
        lines[:0] = ["Reused from the store: " + ", ".join(work.reused)] if work.reused else []
        lines += [f"Published as run {number}."] if number else []
    lines.append(f"Plan: {work.plan.describe()}")
    lines.append("Seconds: " + ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in work.seconds.items()))
    return Outcome(run, "\n".join(lines), number)


def plan_request(request: Request, engine: Engine) -> tuple[job.Data, Seeds, list[GuessSource], Plan]:
    """Open the inputs and size the job for an engine's workers, without computing anything."""
    data, seeds, guesses = read_inputs(request)
    settings = make_settings(**request.settings)
    plan = job.plan_job(data, len(seeds.classes), settings, engine, request.shard_rows, len(guesses))
    return data, seeds, guesses, plan


def check_destination(request: Request) -> None:
    if not request.out and not request.store:
        raise InputError("the labels would be lost. Give --out FILE, --store FOLDER, or both.")


def read_inputs(request: Request) -> tuple[job.Data, Seeds, list[GuessSource]]:
    """Return the rows, their seeds, and the sources of guesses: the request's, and those that the store keeps."""
    if request.out:
        check_output(request.out, request.inputs)
    data: job.Data
    kept: list[Priors] = []
    if (request.views or request.graphs) and not (request.append or request.upsert):
        data = open_whole_rows(request)
    else:
        data, kept = open_stored_rows(request)
    ids = data.ids if isinstance(data, Collection) else data.ids()
    guesses: list[GuessSource] = [read_source_domain(request)] if request.sources else []
    no_order = data.no_order if isinstance(data, Collection) else ""
    retired = retired_ids(request, ids) if request.guesses and ids is not None else None
    files = read_guesses(request.guesses, data.size, ids, request.id, request.unlabelled, no_order, retired)
    guesses += map(GivenGuesses, files)
    if request.classes:
        guesses.append(NamedClasses(read_class_names(request.classes)))
    # A source replaces the store's of that name, unless it comes with a batch of rows, and so adds to it.
    replaced = set() if request.append or request.upsert else {source.name for source in guesses}
    guesses[:0] = [KeptPriors(source) for source in kept if source.name not in replaced]
    seeds = with_classes(read_live_seeds(request, data.size, ids, optional=bool(guesses)), guesses)
    job.check_job(data, seeds, make_settings(**request.settings), _gate(request), guesses)
    return data, reported(seeds), guesses


def _gate(request: Request) -> Gate:
    return Gate(request.max_accuracy_drop, request.max_changed, request.min_precision or None, request.force)


def engine_for(request: Request) -> AbstractContextManager[Engine]:
    return open_engine(request.workers, request.scheduler, request.memory_limit, request.dashboard)
