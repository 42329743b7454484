"""Handing a run's graph to the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from scipy import sparse

from dist_smmcl.cluster.engine import open_local_engine
from dist_smmcl.cluster.workspace import Progress, Workspace
from dist_smmcl.config.request import Request
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.io.graph_output import check_graph_target, write_graph
from dist_smmcl.jobs.label import plan_review
from dist_smmcl.jobs.request import engine_for
from dist_smmcl.jobs.workspace import open_workspace
from dist_smmcl.runs.graphs import check_graph_name, graph_by_row
from dist_smmcl.runs.record import Run
from dist_smmcl.store import Store, store_failures


def read_graph(run: Run, location: str | None, name: str) -> sparse.csr_array:
    with _opened(run, location, name, Request()) as (_, graph):
        return sparse.vstack([block.get() for block in graph.weights], "csr")


def export_graph(run: Run, location: str, name: str, out: str, placement: Request, progress: Progress | None) -> None:
    """Write a graph, a block of rows at a time."""
    check_graph_target(out)
    with _opened(run, location, name, placement, progress) as (work, graph), work.timed("output"):
        entries = sum(work.map(lambda block: int(block.indptr.get()[-1]), graph.weights))
        write_graph((block.get() for block in graph.weights), run.dataset.size, entries, name, out)


@contextmanager
def _opened(
    run: Run, location: str | None, name: str, placement: Request, progress: Progress | None = None
) -> Iterator[tuple[Workspace, Adjacency]]:
    """A cluster works in the run's store. This process works on its own, so it needs no right to write there."""
    check_graph_name(run, name)
    is_clustered = placement.workers or placement.scheduler
    with (
        engine_for(placement) if is_clustered else open_local_engine(placement.memory_limit) as engine,
        open_workspace(engine, plan_review(run, engine), location if is_clustered else None, progress) as work,
        work.scratch() as scratch,
        store_failures(location),
    ):
        with work.timed("rows in input order"):
            graph = graph_by_row(work, run, None if location is None else Store(location), name, scratch)
        yield work, graph
