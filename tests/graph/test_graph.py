import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from dist_smmcl import Recipe
from dist_smmcl.config.settings import make_settings
from dist_smmcl.graph.build import GraphBuilder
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


@pytest.mark.parametrize(("descent_pays", "method"), [(1000, "cells"), (1, "pynndescent")])
def test_a_search_that_falls_short_is_mended(descent_pays, method):
    recipe = Recipe().with_values({"graph.candidates": 100, "graph.descent_pays": descent_pays})
    quality, recall = search(np.random.default_rng(0).normal(size=(8000, 16)), stretch=0.0, recipe=recipe)
    assert quality.method == method
    assert quality.recall >= 0.95
    assert recall >= 0.94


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
