"""What the `adapt` command does."""

import sys
from typing import Any

from dist_smmcl import adapt_job
from dist_smmcl.batch import check_destination, check_output, deliver, engine_for
from dist_smmcl.errors import InputError
from dist_smmcl.inputs import open_collection, read_seeds
from dist_smmcl.job import open_workspace
from dist_smmcl.progress import progress_bars
from dist_smmcl.request import Request
from dist_smmcl.settings import make_settings


def adapt(request: Request, sources: list[str], source_labels: list[str], **given: Any) -> None:
    check_destination(request)
    settings = make_settings(**given)
    if not request.views:
        raise InputError("there are no rows to label. Give the target domain as --view FILE.")
    if request.out:
        check_output(request.out, [*sources, *source_labels, *request.views])
    source, target = open_collection(sources), open_collection(request.views)
    seeds = read_seeds(source_labels, source.size, source.ids, set_aside_bad=request.set_aside_bad_seeds)
    for message in [*seeds.notes, *(f"Set aside: {message}" for message in seeds.set_aside)]:
        print(message, file=sys.stderr)
    with progress_bars(not request.quiet) as progress, engine_for(request) as engine:
        plan = adapt_job.plan_adaptation(source, target, len(seeds.classes), settings, engine)
        with open_workspace(engine, plan, request.store or None, progress) as work:
            outcome = deliver(work, adapt_job.adapt(work, source, seeds, target, settings), request)
    print(outcome.summary)
