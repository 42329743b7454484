from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from dist_smmcl.cluster.blocks import even_bounds
from dist_smmcl.cluster.engine import open_local_engine
from dist_smmcl.cluster.plan import Plan
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.adjacency import Quality, build_adjacency
from dist_smmcl.graph import hops
from dist_smmcl.store import ArrayWriter, Store
from tests.cases import whole

SIZE = 600
PLAN = Plan(5, 1, 2, 1, scratch_in_memory=True, cache_bytes=0, worker_bytes=0, driver_bytes=0)


@pytest.fixture(params=[True, False], ids=["in memory", "through a store"])
def work(request, tmp_path):
    with open_local_engine() as engine:
        yield Workspace(engine, replace(PLAN, scratch_in_memory=request.param), Store(tmp_path, create=True))


def graph_of(work, origins, targets):
    edges = origins, targets, np.ones(len(origins), np.float32)
    return build_adjacency(work, "g", [0], lambda _: edges, even_bounds(SIZE, 5), Quality("given"), ArrayWriter())


@pytest.mark.parametrize("shape", ["random", "a shuffled path"])
@pytest.mark.parametrize("rows_per_task", [1, 10**6])
def test_each_row_learns_the_least_class_among_its_nearest_seeds(work, monkeypatch, shape, rows_per_task):
    monkeypatch.setattr(hops, "ROWS_PER_TASK", rows_per_task)
    rng = np.random.default_rng(0)
    path = rng.permutation(SIZE)[:550]
    origins, targets = rng.integers(SIZE, size=(2, 900)) if shape == "random" else (path[:-1], path[1:])
    graphs = [graph_of(work, origins[half::2], targets[half::2]) for half in range(2)]
    seeds, rows = np.full(SIZE, -1, np.int16), path[[3, 9, 200]]
    seeds[rows] = 0, 2, 32_000
    found = hops.hop_distances(work, graphs, seeds)

    union = sparse.csr_array(sum(whole(graph.weights) for graph in graphs))
    distances = shortest_path(union, unweighted=True, indices=rows)
    reached = np.isfinite(distances).any(0)
    assert 0.5 < reached.mean() < 1
    np.testing.assert_array_equal(found.nearest_seed, np.where(reached, seeds[rows][distances.argmin(0)], -1))
    assert found.mean_hops == pytest.approx(distances.min(0)[reached].mean())


def test_a_block_gets_the_values_of_its_halo(work):
    rng = np.random.default_rng(0)
    graph, labels = graph_of(work, *rng.integers(SIZE, size=(2, 900))), rng.integers(3, size=SIZE)
    origins, targets = whole(graph.weights).nonzero()
    assert hops.crossing_share(work, graph, labels) == pytest.approx((labels[origins] != labels[targets]).mean())
