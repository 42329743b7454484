"""Block Lanczos against dense eigenvalues, and the stage that keeps its Ritz pairs."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dist_smmcl import SMMCL
from dist_smmcl.config.settings import make_settings
from dist_smmcl.graph import spectrum as spectra
from dist_smmcl.store import Store
from dist_smmcl.store.pruning import prune
from tests.cases import blobs, seeded, whole
from tests.curriculum import oracle
from tests.graph.graphs import held, path, workspace


def ritz_pairs(weights, **settings):
    """Return the Ritz values and vectors, and the dense normalised Laplacian."""
    graph = held(weights)
    spectrum = spectra.spectrum_of(workspace(), graph, make_settings(preset="paper", **settings))
    weights = whole(graph.weights).astype(float)
    roots = np.sqrt(weights.sum(1))
    laplacian = np.diag(roots > 0) - weights / np.maximum(np.outer(roots, roots), 1e-300)
    return np.array(spectrum.values), whole(spectrum.vectors), laplacian


def neighbour_graph():
    return oracle.adjacency(np.random.default_rng(0).normal(size=(600, 3)), 6, "gaussian")


def bottleneck():
    weights = path(600).tolil()
    weights[300, 301] = weights[301, 300] = 1e-6
    return weights


@pytest.mark.parametrize("weights", [neighbour_graph, bottleneck, lambda: sparse.block_diag([path(400), path(200)])])
def test_the_slowest_pairs_are_eigenpairs(weights):
    values, vectors, laplacian = ritz_pairs(weights())
    assert len(values) == 128
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(128), atol=1e-10)
    np.testing.assert_allclose(vectors.T @ laplacian @ vectors, np.diag(values), atol=1e-10)
    np.testing.assert_allclose(values[:40], np.linalg.eigvalsh(laplacian)[:40], rtol=0.01, atol=1e-12)


def star(rows):
    weights = np.zeros((rows, rows))
    weights[0, 1:] = weights[1:, 0] = 1
    return weights


REPEATED = {
    "pairs": sparse.block_diag([path(2)] * 70),
    "star": star(100),
    "clique and loners": np.pad(1 - np.eye(80), (0, 9)),
    "one edge": np.pad(path(2).toarray(), (0, 4)),
    "no edges": np.zeros((6, 6)),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("weights", REPEATED.values(), ids=REPEATED)
def test_enough_probes_give_every_pair_though_the_krylov_space_ends_early(weights, dtype):
    values, vectors, laplacian = ritz_pairs(weights, dtype=dtype)
    assert (values > 0).sum() == len(laplacian) - connected_components(weights)[0]
    np.testing.assert_allclose(vectors * values @ vectors.T, laplacian, atol=1e-9)


def test_the_pairs_serve_other_seeds_even_after_pruning(tmp_path, monkeypatch):
    views, truth = blobs(300)
    options = {"preset": "paper", "alpha": 0.01, "beta": 1.0, "probes": 64}
    expected = SMMCL(**options).fit(views, seeded(truth, 4)).label_distributions_
    for per_class in (2, 3):
        SMMCL(**options, store=tmp_path / "s").fit(views, seeded(truth, per_class))
        monkeypatch.delattr(spectra, "block_lanczos", raising=False)
    prune(Store(tmp_path / "s"), keep=1)
    again = SMMCL(**options, store=tmp_path / "s").fit(views, seeded(truth, 4))
    np.testing.assert_array_equal(again.label_distributions_, expected)
