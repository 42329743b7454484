"""What the default chooses from the data."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles
from sklearn.tree import ExtraTreeClassifier

from dist_smmcl import SMMCL, Graph, InputError, Recipe, open_run
from dist_smmcl.cli import main
from dist_smmcl.config.settings import make_settings
from dist_smmcl.dataset.rescaling import Rescaler, ViewChoice
from dist_smmcl.learners.ensemble import Ensemble
from dist_smmcl.learners.shares import ShareTest
from dist_smmcl.linalg.class_shares import ShareCorrection
from dist_smmcl.linalg.forest import Forest
from dist_smmcl.store import ArrayWriter
from tests.cases import accuracy, blobs, ingested, posed, seeded, whole, write_inputs

UNCHOSEN = Recipe().with_values({"choice.rows": 0})


def gain(views, truth, y, recipe):
    model = SMMCL().fit(views, y)
    other = SMMCL(recipe=recipe).fit(views, y)
    return model, accuracy(model.transduction_, truth, y) - accuracy(other.transduction_, truth, y)


def one_good_view():
    (good,), truth = blobs(900, 5, (12,))
    rng = np.random.default_rng(1)
    nuisance = rng.integers(0, 8, 900)
    return [good, *(rng.normal(size=(8, 10))[nuisance] + rng.normal(size=(900, 10)) for _ in range(6))], truth


def test_a_good_view_outweighs_many_that_share_a_nuisance():
    views, truth = one_good_view()
    model, gained = gain(views, truth, seeded(truth, 20), UNCHOSEN)
    assert model.view_weights_["view0"] > 0.5
    assert gained > 0.02


def test_users_may_set_the_weights(tmp_path):
    views, truth = blobs(300, widths=(8, 5, 6))
    options = [*write_inputs(tmp_path, views, seeded(truth, 20)), "--store", str(tmp_path / "s.zarr")]
    assert main(["label", *options, "--view-weight", "view0=3", "--view-weight", "view2=0"]) == 0
    assert open_run(tmp_path / "s.zarr").run.dataset.view_weights() == pytest.approx(
        {"view0": 0.75, "view1": 0.25, "view2": 0}
    )
    with pytest.raises(InputError, match="'text', but the views"):
        SMMCL(view_weights={"text": 2}).fit(views, seeded(truth, 3))


def test_a_rescaled_joining_gives_the_rescaled_features():
    views, _ = blobs(200)
    views[1] *= [1, 3, 0.1, 2, 1]
    choice = ViewChoice(("not whitened", "in its own units"), (1.0, 3.0))
    with ingested(views, make_settings(dtype="float64")) as (_, dataset):
        rescaler = Rescaler.of(dataset)
    rescaled = rescaler.apply(whole(dataset.features), choice)[dataset.positions()]
    reduced = [each.apply(view) for each, view in zip(dataset.reductions, views, strict=True)]
    joining = rescaler.joining(dataset.joining, choice, ArrayWriter())
    np.testing.assert_allclose(joining.apply(reduced, np.ones((200, 2), bool)), rescaled, atol=1e-9)
    centred = views[1] - views[1].mean(0)
    np.testing.assert_allclose(rescaled[:, 8:], centred * (0.75 / centred.var(0).sum()) ** 0.5, atol=1e-6)


def test_a_forest_joins_where_classes_follow_one_column_of_many(tmp_path):
    points = np.random.default_rng(0).uniform(-1, 1, (1500, 12))
    truth = (np.floor(2.5 * points[:, 0]) % 2).astype(int)
    y = np.where(np.arange(1200) < 500, truth[:1200], -1)
    model, gained = gain(points[:1200], truth[:1200], y, Recipe().with_values({"fusion.weights": {"forest": 0}}))
    assert "forest" in model.run_.choices
    assert gained > 0.05
    stored = SMMCL(store=tmp_path / "s.zarr").fit(points[:1200], y)
    predicted = open_run(stored.store).predict(points[1200:]).label.astype(int)
    assert (predicted == truth[1200:]).mean() > accuracy(model.transduction_, truth[:1200], y) - 0.06


def test_the_forest_votes_as_scikit_learns_trees_do():
    (points,), truth = blobs(200, widths=(5,), noise=2)
    points, labels = points.astype(np.float32), 2 * truth[:100]
    trees = [ExtraTreeClassifier(random_state=np.random.RandomState([7, number])) for number in range(5)]
    expected = np.mean([np.eye(8)[tree.fit(points[:100], labels).predict(points)] for tree in trees], 0)
    np.testing.assert_allclose(Forest.fit(points[:100], labels, np.ones(100), 5, 7).votes(points, 8), expected)


@pytest.mark.parametrize("draw", range(3))
def test_clean_manifolds_are_labelled_by_harmonic_propagation(draw):
    points, truth = make_circles(1500, noise=0.06, factor=0.5, random_state=draw)
    assert (SMMCL().fit(points, seeded(truth, 3, draw)).transduction_ == truth).mean() > 0.99


@pytest.mark.parametrize(("noise", "tried"), [(0.06, True), (0.5, False)])
def test_on_many_rows_harmonic_propagation_is_tried_only_where_gaps_are_likely(noise, tried):
    points, truth = make_circles(3000, noise=noise, factor=0.5, random_state=0)
    recipe = Recipe().with_values({"candidates.harmonic_rows": 1000})
    with posed([points], seeded(truth, 10), recipe=recipe, block_rows=1000) as (work, problem):
        assert problem.hops.mean_hops > 4
        assert ("harmonic" in Ensemble(work, problem, ArrayWriter()).learners) == tried


def test_a_large_other_class_gets_its_share():
    (points,), fine = blobs(4000, 40, (30,))
    truth = np.minimum(fine, 8)
    y = np.where(truth < 8, seeded(truth, 5), seeded(truth, 50))
    model, gained = gain(points, truth, y, Recipe().with_values({"fusion.fitted_shares_gain": 1e9}))
    assert (model.transduction_ == 8).mean() == pytest.approx(0.8, abs=0.05)
    assert gained > 0.02


def test_the_likelihood_of_shares_is_that_of_each_seed_within_its_class():
    rng = np.random.default_rng(0)
    seeds, rows, labels, bias = (
        rng.dirichlet(np.ones(3), 20),
        rng.dirichlet(np.ones(3), 90),
        np.arange(20) % 3,
        rng.normal(size=3),
    )

    def dense(bias):
        of_seeds, of_rows = (each * np.exp(bias) / (each @ np.exp(bias))[:, None] for each in (seeds, rows))
        return np.log(of_seeds[np.arange(20), labels] / (2 * of_rows.sum(0) + 1)[labels]).sum()

    test = ShareTest(
        sparse.csr_array(seeds), labels, ShareCorrection(sparse.csr_array(rows), np.ones(3), np.full(90, 2))
    )
    value, gradient = test.likelihood(bias)
    assert value - test.likelihood(0 * bias)[0] == pytest.approx(dense(bias) - dense(0 * bias))
    np.testing.assert_allclose(gradient, approx_fprime(bias, dense), atol=1e-4)


@pytest.mark.parametrize(("gamma", "unit"), [(0.1, 1e-50), (3, 1), (25, 1)])
def test_a_given_graph_works_whatever_its_weights(gamma, unit):
    (points,), truth = blobs(120, 3, (8,), noise=0.7)
    graph = Graph(unit * np.exp(-gamma * cdist(points, points, "sqeuclidean")))
    assert (SMMCL().fit(graph, seeded(truth, 3)).transduction_ == truth).mean() > 0.93
