"""What the commands that label a collection do."""

from pathlib import Path

from dist_smmcl.cluster.progress import progress_bars
from dist_smmcl.config.request import Request, read_job_file
from dist_smmcl.errors import InputError
from dist_smmcl.io import find_problems
from dist_smmcl.jobs.label import describe_input
from dist_smmcl.jobs.request import engine_for, plan_request, run_request
from dist_smmcl.jobs.stored_rows import stored_version


def label(request: Request) -> None:
    with progress_bars(not request.quiet) as progress:
        outcome = run_request(request, progress)
    print(outcome.summary)


def run(_: Request, job: Path) -> None:
    label(read_job_file(job))


def check(request: Request) -> None:
    if request.views or request.graphs:
        # Otherwise the seeds may be few, or name rows of the store, and are checked below.
        own_seeds = not (
            request.set_aside_bad_seeds
            or request.sources
            or request.guesses
            or request.classes
            or request.append
            or request.upsert
            or stored_version(request)
        )
        problems = find_problems(
            request.views,
            request.graphs,
            request.labels if own_seeds and not request.remove else [],
            id_column=request.id,
            unlabelled=request.unlabelled,
            later_wins=request.later_seeds_win,
        )
        if problems:
            raise InputError("\n".join(problems))
    with engine_for(request) as engine:
        data, seeds, guesses, plan = plan_request(request, engine)
    for line in describe_input(data, seeds, guesses):
        print(line)
    print(f"No problems: {data.size:,} rows, {len(seeds.rows):,} seeds, {len(seeds.classes):,} classes")
    print(f"Plan: {plan.describe()}")
