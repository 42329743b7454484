"""Handing a finished run's table or graph to the user."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from scipy import sparse

from dist_smmcl.cluster.engine import Engine, open_local_engine
from dist_smmcl.cluster.plan import Plan
from dist_smmcl.cluster.workspace import Progress, Workspace
from dist_smmcl.config.request import Request
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.errors import InputError
from dist_smmcl.io.graph_output import check_graph_target, write_graph
from dist_smmcl.io.replacing import check_output
from dist_smmcl.jobs.label import plan_review, plan_table
from dist_smmcl.jobs.output import Output
from dist_smmcl.jobs.request import engine_for
from dist_smmcl.jobs.workspace import open_workspace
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
    with _workspace(run, location, request, progress, plan_table) as work:
        Output.of(request).write(work, run)


@contextmanager
def _graph(
    run: Run, location: str | None, name: str, placement: Request, progress: Progress | None = None
) -> Iterator[tuple[Workspace, Adjacency]]:
    check_graph_name(run, name)
    with _workspace(run, location, placement, progress, plan_review) as work, work.scratch() as scratch:
        with work.timed("rows in input order"):
            graph = graph_by_row(work, run, None if location is None else Store(location), name, scratch)
        yield work, graph


@contextmanager
def _workspace(
    run: Run, location: str | None, placement: Request, progress: Progress | None, plan: Callable[[Run, Engine], Plan]
) -> Iterator[Workspace]:
    """A cluster works in the run's store. This process works on its own, so it needs no right to write there."""
    is_clustered = bool(placement.workers or placement.scheduler)
    with (
        engine_for(placement) if is_clustered else open_local_engine(placement.memory_limit) as engine,
        open_workspace(engine, plan(run, engine), location if is_clustered else None, progress) as work,
        store_failures(location),
    ):
        yield work
