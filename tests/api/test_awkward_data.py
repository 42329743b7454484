"""Data that breaks naive label propagation, under every method."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_moons

from dist_smmcl import SMMCL
from tests.cases import accuracy, blobs, communities, seeded

# The paper's θ = 0.01 lets the largest class swallow the others, which would hide what these tests look for.
METHODS = [{}, {"preset": "paper", "theta": 100}, {"method": "laplace"}, {"method": "poisson"}, {"method": "lgc"}]
pytestmark = [pytest.mark.parametrize("method", METHODS, ids=str), pytest.mark.filterwarnings("error::RuntimeWarning")]


def fitted(method, views, y):
    model = SMMCL(**method).fit(views, y)
    np.testing.assert_allclose(model.label_distributions_.sum(1), 1)
    assert np.isfinite(model.confidence_).all()
    assert np.isfinite(model.support_).all()
    np.testing.assert_array_equal(model.transduction_[y >= 0], y[y >= 0])
    return model


def test_a_component_without_seeds_is_unreached(method):
    views, truth = blobs(noise=0.5)
    y = seeded(truth, 5)
    y[:60] = -1
    for view in views:
        view[:60] += 40
    frame = fitted(method, views, y).to_frame()
    assert (frame.status[:60] == "unreached").all()
    assert frame.label[:60].isna().all()
    assert (frame.confidence[:60] == 0).all()
    assert (frame.status[60:] != "unreached").all()


def test_a_long_chain_is_labelled_to_its_ends(method):
    rows = 600 if method.get("preset") else 6000
    along, y = np.linspace(0, 1, rows), np.full(rows, -1)
    y[[rows // 2 - 30, rows // 2 + 30]] = 0, 1
    labels = fitted(method, np.column_stack([along * np.cos(12 * along), along * np.sin(12 * along)]), y).transduction_
    assert (labels[: rows // 2 - 30] == 0).all()
    assert (labels[rows // 2 + 30 :] == 1).all()


def test_separate_moons_keep_their_labels(method):
    points, truth = make_moons(800, noise=0.05, random_state=0)
    y = seeded(truth, 1)
    assert accuracy(fitted(method, points, y).transduction_, truth, y) > 0.99


def test_duplicates_share_the_label_of_their_place(method):
    views, truth = blobs(noise=0.4)
    y = np.append(seeded(truth, 5), np.full(200, -1))
    row = np.flatnonzero(y < 0)[0]
    labels = fitted(method, [np.vstack([view, np.tile(view[row], (200, 1))]) for view in views], y).transduction_
    assert (labels[600:] == truth[row]).all()
    assert accuracy(labels[:600], truth, y[:600]) > 0.95


def test_gaps_in_class_ids_a_constant_column_and_a_zero_row(method):
    views, truth = blobs(noise=0.4)
    truth = np.array([0, 7, 8, 1000])[truth]
    y = seeded(truth, 5)
    views[0][:, 2] = 1e6 + 0.1
    views[1][np.flatnonzero(y < 0)[0]] = 0
    model = fitted(method, views, y)
    assert model.classes_.tolist() == [0, 7, 8, 1000]
    assert accuracy(model.transduction_, truth, y) > 0.95


@pytest.mark.parametrize("rows", [2, 3, 6])
def test_fewer_rows_than_neighbours(method, rows):
    points, y = (np.arange(rows) + 20.0 * (np.arange(rows) >= rows // 2))[:, None] * [1, 2], np.full(rows, -1)
    y[[0, -1]] = 0, 1
    np.testing.assert_array_equal(fitted(method, [points, -points], y).transduction_, np.arange(rows) >= rows // 2)


def test_a_view_that_is_constant_does_no_harm(method):
    views, truth = blobs(noise=0.4)
    y = seeded(truth, 5)
    assert accuracy(fitted(method, [*views, np.ones((600, 3))], y).transduction_, truth, y) > 0.95


def test_every_row_is_a_seed(method):
    views, truth = blobs(80)
    assert (fitted(method, views, truth).to_frame().status == "seed").all()


def test_rows_may_lack_views(method):
    views, truth = blobs(noise=0.4)
    y = seeded(truth, 8)
    y[0] = -1
    views[0][:150], views[1][450:], views[1][0] = np.nan, np.nan, np.nan
    model = fitted(method, views, y)
    assert model.transduction_[0] == -1
    assert accuracy(model.transduction_, truth, y) > 0.95
    assert (model.to_frame().weight_view0[:150] == 0).all()


@pytest.mark.parametrize("with_features", [False, True])
def test_a_view_may_be_a_graph(method, with_features):
    views, truth = blobs(1200, widths=(8,), noise=0.5)
    y = seeded(truth, 20)
    assert accuracy(fitted(method, [communities(truth), *views * with_features], y).transduction_, truth, y) > 0.9


def test_a_sparse_view_is_never_made_dense(method):
    rng, truth = np.random.default_rng(0), np.arange(1500) % 3
    words = rng.integers(0, 30, (1500, 12)) * 100_000 + truth[:, None] * (rng.random((1500, 12)) < 0.9)
    counts = sparse.csr_array((np.ones(words.size), (np.repeat(np.arange(1500), 12), words.ravel())), (1500, 2**24))
    y = seeded(truth, 20)
    assert accuracy(fitted(method, counts, y).transduction_, truth, y) > 0.8
