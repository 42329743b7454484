"""A run's graphs by name, with their rows in input order."""

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.methods import method_of
from dist_smmcl.dataset.adjacency import Adjacency, build_adjacency
from dist_smmcl.dataset.census import census_of
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.errors import InputError
from dist_smmcl.graph.build import JOINT, GraphBuilder
from dist_smmcl.graph.laplacian import combine
from dist_smmcl.io.quoting import listed
from dist_smmcl.learners.copies import onto_originals
from dist_smmcl.linalg.edges import Edges
from dist_smmcl.runs.record import Run
from dist_smmcl.runs.review import training_seeds
from dist_smmcl.store import ArrayWriter, Store, commit_path

COPY_WEIGHT = 1.0
"""Of the edge between identical rows: a Gaussian at distance zero."""


def check_graph_name(run: Run, name: str) -> Dataset:
    """Return the run's data set, unless it has no such graph."""
    if not isinstance(run.dataset, Dataset):
        raise InputError("GSL labelled this run, and builds no graph. Label the rows with `label` or SMMCL.")
    views = list(run.dataset.view_weights())
    if name not in [JOINT, *views]:
        raise InputError(f"this run has no graph {name!r}. Give {JOINT!r}, or the name of a view: {listed(views)}.")
    if name == JOINT and JOINT in views and len(views) > 1:
        raise InputError(f"{JOINT!r} names both a view and the graph of all views. Label with another name for it.")
    return run.dataset


def graph_by_row(work: Workspace, run: Run, store: Store | None, name: str, writer: ArrayWriter) -> Adjacency:
    """Return a graph whose rows and columns are the user's row numbers. `store` is where the run is kept."""
    dataset = check_graph_name(run, name)
    graph = _by_position(GraphBuilder(work, dataset, run.settings), run, store, name, writer)
    numbers, copies, heads = _nodes(work, run, dataset, graph)
    renumbered, bounds = writer.put(numbers), graph.bounds
    ties = [writer.put(part) for part in (copies, heads, np.full(len(copies), 2 * COPY_WEIGHT, run.settings.dtype))]

    def edges(block: int | None) -> Edges:
        """Each edge is sent once, at twice its weight, which the mean of both directions halves."""
        if block is None:
            return ties[0].get(), ties[1].get(), ties[2].get()
        links, rows = graph.weights[block].get().tocoo(), renumbered.get()
        origins, targets = rows[links.row + bounds[block]], rows[links.col]
        once = origins < targets
        return origins[once], targets[once], 2 * links.data[once].astype(run.settings.dtype)

    return build_adjacency(work, name, [*range(len(graph.weights)), None], edges, bounds, graph.quality, writer)


def _by_position(builder: GraphBuilder, run: Run, store: Store | None, name: str, writer: ArrayWriter) -> Adjacency:
    """Return the graph that the run was labelled on. For a view that it had none of, search that view."""
    dataset = builder.dataset
    if given := [graph for graph in dataset.given if graph.name == name]:
        return given[0]
    if name == JOINT and not dataset.names:
        return combine(builder.work, dataset.given, writer)
    if name in run.graphs:
        used = _committed(run, store, name) or method_of(run.settings).graphs(builder).all
        return [graph for graph in used if graph.name == name][-1]
    if name == JOINT:  # the paper's preset has a graph for each view
        views = [_by_position(builder, run, store, view, writer) for view in dataset.view_weights()]
        return combine(builder.work, views, writer)
    if len(dataset.view_weights()) == 1:
        return _by_position(builder, run, store, JOINT, writer)
    return builder.searched(dataset.names.index(name), run.settings.n_neighbors)


def _committed(run: Run, store: Store | None, name: str) -> list[Adjacency]:
    """Return the graphs of this name that the run's job committed. Given edges are added in the last.

    They are found by the run's own list of stages, since another release has other fingerprints.
    """
    paths = [path for path in run.stages if path.startswith(commit_path("graph", "").removesuffix(".json"))]
    graphs = [store.read(path, Adjacency) for path in paths] if store else []
    return [graph for graph in graphs if graph and graph.name == name] if all(graphs) else []


def _nodes(work: Workspace, run: Run, dataset: Dataset, graph: Adjacency) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row that takes each position's edges; the copies; and the row that each copy is tied to.

    Where identical rows are one point, its edges go to the seed whose label the point took, or else to its first row.
    The others hang on that row by one edge each, which leaves every harmonic function as it was.
    """
    numbers, linked = dataset.rows(), graph.degrees.get() > 0
    copies = census_of(work, dataset, run.settings.random_state).copies
    merged = linked[copies.originals] & ~linked[copies.rows]
    members = np.union1d(copies.rows[merged], copies.originals[merged])
    seeds, points = training_seeds(run), copies.originals_of(members)
    is_taken = (seeds[members] >= 0) & (seeds[members] == onto_originals(seeds, None, copies)[0][points])
    order = np.lexsort((numbers[members], ~is_taken, points))
    rows = numbers[members[order]]
    points, first, group = np.unique(points[order], return_index=True, return_inverse=True)
    numbers[points] = rows[first]
    return numbers, np.delete(rows, first), np.delete(rows[first][group], first)
