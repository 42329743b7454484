"""Handing a finished run's table or graph to the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from scipy import sparse

from dist_smmcl.cluster.engine import open_local_engine
from dist_smmcl.cluster.workspace import Progress, Workspace
from dist_smmcl.config.request import Request
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.errors import InputError
from dist_smmcl.io.graph_output import check_graph_target, write_graph
from dist_smmcl.io.output import is_parts, write_table
from dist_smmcl.io.replacing import check_output
from dist_smmcl.jobs.label import plan_review
from dist_smmcl.jobs.output import Output
from dist_smmcl.jobs.request import engine_for
from dist_smmcl.jobs.workspace import open_workspace
from dist_smmcl.runs.export import table_chunks
from dist_smmcl.runs.graphs import check_graph_name, graph_by_row
from dist_smmcl.runs.record import Run
from dist_smmcl.store import Store, store_failures


def read_graph(run: Run, location: str | None, name: str) -> sparse.csr_array:
    with _graph(run, location, name, Request()) as (_, graph):
        return sparse.vstack([block.get() for block in graph.weights], "csr")


def export_graph(run: Run, location: str, name: str, request: Request, progress: Progress | None) -> None:
    """Write a graph to the request's `out`, a block of rows at a time."""
    if request.min_precision:
        raise InputError("--min-precision marks labels, and --graph writes none. Give only one of them.")
    check_graph_target(request.out)
    with _graph(run, location, name, request, progress) as (work, graph), work.timed("output"):
        entries = sum(work.map(lambda block: int(block.indptr.get()[-1]), graph.weights))
        write_graph((block.get() for block in graph.weights), run.dataset.size, entries, name, request.out)


def export_table(run: Run, location: str, request: Request, progress: Progress | None) -> None:
    check_output(request.out, [])
    if not _is_clustered(request):
        with store_failures(location):
            write_table(table_chunks(run, request.min_precision or None), request.out)
    elif is_parts(request.out):
        with _workspace(run, location, request, progress) as work:
            Output.of(request).write(work, run)
    else:
        raise InputError("a cluster writes only a folder of parts. Give --out NAME.parquet/, or leave out the cluster.")


@contextmanager
def _graph(
    run: Run, location: str | None, name: str, placement: Request, progress: Progress | None = None
) -> Iterator[tuple[Workspace, Adjacency]]:
    check_graph_name(run, name)
    with _workspace(run, location, placement, progress) as work, work.scratch() as scratch:
        with work.timed("rows in input order"):
            graph = graph_by_row(work, run, None if location is None else Store(location), name, scratch)
        yield work, graph


@contextmanager
def _workspace(run: Run, location: str | None, placement: Request, progress: Progress | None) -> Iterator[Workspace]:
    """A cluster works in the run's store. This process works on its own, so it needs no right to write there."""
    is_clustered = _is_clustered(placement)
    with (
        engine_for(placement) if is_clustered else open_local_engine(placement.memory_limit) as engine,
        open_workspace(engine, plan_review(run, engine), location if is_clustered else None, progress) as work,
        store_failures(location),
    ):
        yield work


def _is_clustered(placement: Request) -> bool:
    return bool(placement.workers or placement.scheduler)
