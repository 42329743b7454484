"""What the commands on a store do."""

import sys
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
from msgspec import structs

from dist_smmcl.api import functions, result
from dist_smmcl.cluster.progress import progress_bars
from dist_smmcl.config.request import Request
from dist_smmcl.errors import InputError
from dist_smmcl.io.locations import Location
from dist_smmcl.io.output import check_page, write_table
from dist_smmcl.io.replacing import check_listing, check_output
from dist_smmcl.jobs.exports import export_graph, export_table
from dist_smmcl.jobs.first_batch import first_batch
from dist_smmcl.jobs.inputs import open_request_views
from dist_smmcl.runs.predict import prediction_chunks
from dist_smmcl.store import store_failures

PRINTED_ROWS, PRINTED_WIDTH = 10, 60
Number = int | str | None


def status(_: Request, store: str) -> None:
    print(functions.status(store))


def prune(_: Request, store: str, keep: int) -> None:
    print(functions.prune(store, keep))


def export(request: Request, store: str, out: str, run: Number = None, graph: str | None = None) -> None:
    opened, request = result.open_run(store, run).run, structs.replace(request, out=out)
    with progress_bars(not request.quiet) as progress:
        if graph is None:
            export_table(opened, store, request, progress)
        else:
            export_graph(opened, store, graph, request, progress)


def predict(request: Request, store: str, out: str, run: Number = None) -> None:
    check_output(out, request.views)
    rows = open_request_views(request)
    with store_failures(store):
        write_table(prediction_chunks(result.open_run(store, run).run, rows), out)
    print("\n".join(rows.description), file=sys.stderr)


def report(request: Request, store: str, out: str, run: Number = None, show: Sequence[str] = ()) -> None:
    check_page(out)
    replace(result.open_run(store, run), placement=request).report(show).save(out)
    print(f"The report is {Location.of(out).origin}.")


def suggest(
    request: Request,
    out: str,
    run: Number = None,
    count: int | None = None,
    audit: int = 0,
    show: Sequence[str] = (),
) -> None:
    check_listing(out, [*request.views, *show], "guess")
    if request.views and run is None:
        with progress_bars(not request.quiet) as progress:
            table = first_batch(request, count, audit, show, progress)
    elif request.store and not request.views and not request.settings:
        table = replace(result.open_run(request.store, run), placement=request).suggestion_table(count, audit, show)
    else:
        raise InputError("give either the --store of a run, or else --view and any settings for the first batch.")
    write_table([table], out)
    print(f"Fill in the column `label` of {Location.of(out).origin} ({len(table):,} rows), and add it to the seeds.")


def suspects(request: Request, store: str, out: str = "", run: Number = None, show: Sequence[str] = ()) -> None:
    if out:
        check_listing(out, list(show), "suspicion")
    _list(replace(result.open_run(store, run), placement=request).suspects_table(show), out)


def diff(
    _: Request, store: str, out: str = "", run: Number = None, since: Number = None, show: Sequence[str] = ()
) -> None:
    if out:
        check_listing(out, list(show), "status_after")
    changes = result.open_run(store, run).diff(since, show)
    print(changes)
    _list(changes.table, out)


def _list(table: pa.Table, out: str) -> None:
    """Write a table, or else print its first rows."""
    if out:
        write_table([table], out)
    elif len(table):
        first = table.slice(0, PRINTED_ROWS).to_pandas().dropna(axis=1, how="all")
        print(first.to_string(index=False, na_rep="", float_format="{:.3f}".format, max_colwidth=PRINTED_WIDTH))
        if len(table) > PRINTED_ROWS:
            print(f"--out FILE writes all {len(table):,} rows.")
