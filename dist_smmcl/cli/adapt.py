"""What the `adapt` command does."""

from typing import Any

from dist_smmcl.cluster.progress import progress_bars
from dist_smmcl.config.request import Request
from dist_smmcl.config.settings import make_settings
from dist_smmcl.errors import InputError
from dist_smmcl.io.replacing import check_output
from dist_smmcl.jobs import adapt as adapt_job
from dist_smmcl.jobs.inputs import open_request_views, read_source_domain
from dist_smmcl.jobs.output import Output
from dist_smmcl.jobs.request import check_destination, deliver, engine_for
from dist_smmcl.jobs.workspace import open_workspace


def adapt(request: Request, **given: Any) -> None:
    check_destination(request)
    settings, output = make_settings(**given), Output.of(request)
    if not request.views:
        raise InputError("there are no rows to label. Give the target domain as --view FILE.")
    if not request.sources:
        raise InputError("there is nothing to learn from. Give --source FILE and --source-labels FILE.")
    if request.out:
        check_output(request.out, request.inputs)
    source, target = read_source_domain(request), open_request_views(request)
    with progress_bars(not request.quiet) as progress, engine_for(request) as engine:
        plan = adapt_job.plan_adaptation(source.rows, target, len(source.seeds.classes), settings, engine)
        with open_workspace(engine, plan, request.store or None, progress) as work:
            run = adapt_job.adapt(work, source.rows, source.seeds, target, settings, output)
            outcome = deliver(work, run, request)
    print(outcome.summary)
