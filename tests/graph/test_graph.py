import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from dist_smmcl import SMMCL, InputError, Recipe
from dist_smmcl.config.settings import make_settings
from dist_smmcl.graph.build import GraphBuilder
from dist_smmcl.graph.descent import descend, refuse_too_large
from dist_smmcl.graph.weights import fit_bandwidths
from tests.cases import blobs, ingested
from tests.curriculum import oracle


def search(views, **settings):
    """Return the recorded quality of the joint search, and its true recall over all rows."""
    settings = make_settings(**settings)
    with ingested(views, settings) as (work, dataset):
        found = GraphBuilder(work, dataset, settings).neighbours(None, 10)
        points, ids = (np.concatenate([ref.get() for ref in refs]) for refs in (dataset.features, found.ids))
    true = NearestNeighbors(n_neighbors=10).fit(points).kneighbors(return_distance=False)
    return found.quality, (ids[:, :, None] == true[:, None]).any(2).mean()


def test_cells_reach_their_recall_and_record_it():
    quality, recall = search(blobs(20_000, 40, (12, 12))[0])
    assert quality.method == "cells"
    assert recall >= 0.95
    assert quality.recall == pytest.approx(recall, abs=0.02)


def mended_search(descent_pays, method):
    recipe = Recipe().with_values({"graph.candidates": 100, "graph.descent_pays": descent_pays})
    quality, recall = search(np.random.default_rng(0).normal(size=(8000, 16)), stretch=0.0, recipe=recipe)
    assert quality.method == method
    assert quality.recall >= 0.95
    assert recall >= 0.94


def test_a_search_that_falls_short_is_mended():
    mended_search(1000, "cells")


def descents():
    import numba

    mended_search(1, "pynndescent")
    points = np.random.default_rng(0).normal(size=(3000, 8)).astype(np.float32)
    with ThreadPoolExecutor(4) as threads:
        first, *others = threads.map(lambda _: descend(points, 10, 0)[0], range(4))
    assert all(np.array_equal(first, other) for other in others)
    assert numba.threading_layer() == "workqueue"
    for rows in (3000, 40):
        quality, recall = search(points[:rows], search="pynndescent")
        assert (quality.method, recall > 0.95) == ("pynndescent", True)


def test_pynndescent_is_chosen_or_asked_for_and_needs_neither_openmp_nor_tbb():
    """Numba picks its threading layer once, so this takes a process of its own."""
    hide = "import sys; sys.modules.update({f'numba.np.ufunc.{pool}pool': None for pool in ('omp', 'tbb')})"
    program = f"{hide}; from tests.graph.test_graph import descents; descents()"
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize(
    ("rows", "kind", "method"), [(3000, "auto", "exact"), (3000, "cells", "cells"), (6000, "exact", "exact")]
)
def test_the_search_is_the_one_asked_for(rows, kind, method):
    quality, recall = search(blobs(rows, 10, (12,))[0], search=kind)
    assert quality.method == method
    assert recall >= (0.999 if method == "exact" else 0.95)


def test_another_search_does_not_reuse_the_neighbours(tmp_path):
    views, truth = blobs(600)
    y = np.where(np.arange(600) < 60, truth, -1)
    runs = [SMMCL(method="lgc", search=kind, store=tmp_path).fit(views, y).run_ for kind in ("exact", "cells")]
    assert [run.graphs["joint"].method for run in runs] == ["exact", "cells"]


def test_a_search_that_cannot_be_done_is_refused():
    with pytest.raises(InputError, match="a recall of 1 takes the exact search"):
        make_settings(search="cells", recall=1)
    with pytest.raises(InputError, match="pynndescent searches in one process"):
        refuse_too_large(10_000_000, 256, 120, 4 * 2**30)


@pytest.mark.parametrize("edge_weights", ["gaussian", "adaptive"])
def test_laplacian_is_the_oracles(edge_weights):
    (view,), _ = blobs(300, widths=(6,))
    settings = make_settings(preset="paper", edge_weights=edge_weights, block_rows=50)
    with ingested(view, settings) as (work, dataset):
        graph, at = GraphBuilder(work, dataset, settings).searched(0, 10), dataset.positions()
    weights = sparse.vstack([block.get() for block in graph.weights]).toarray()
    assert len(graph.weights) > 3
    np.testing.assert_array_equal(weights, weights.T)
    np.testing.assert_allclose(weights[np.ix_(at, at)], oracle.adjacency(view, 10, edge_weights), atol=1e-3)
    np.testing.assert_allclose(graph.degrees.get(), weights.sum(1), rtol=1e-5)


def test_adaptive_weights_minimise_the_error_of_rebuilding_points():
    points = np.random.default_rng(0).normal(size=(400, 3)) * [1, 1, 0.2]
    near = points[NearestNeighbors(n_neighbors=10).fit(points).kneighbors(return_distance=False)]
    offsets = near - points[:, None]
    offsets /= np.linalg.norm(offsets, axis=2).mean(1)[:, None, None]

    def error(factors):
        weights = np.exp(-np.square(offsets * factors).sum(2, keepdims=True) / 2)
        return np.square(((weights + 1e-3) * offsets).sum(1) / (weights + 1e-3).sum(1)).sum()

    fitted = fit_bandwidths(points, near, Recipe().graph)
    assert error(fitted) < error(1)
    for nudge in np.vstack([np.eye(3), -np.eye(3)]):
        assert error(fitted) < error(fitted * (1 + 0.05 * nudge))
