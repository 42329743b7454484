import numpy as np
import pytest
from distributed import Client

from dist_smmcl import GSL, Recipe
from dist_smmcl.adapt.ridge import centred_targets, left_out
from dist_smmcl.adapt.self_training import transported
from tests.adapt.domains import shifted
from tests.adapt.oracle import literal_gsl
from tests.cases import local_cluster


def assert_matches_the_oracle(model, source, labels, target):
    projection, scores = literal_gsl(source, labels, target)
    assert np.abs(model.adaptation_.weights.get() - projection).max() < 1e-8 * np.abs(projection).max()
    np.testing.assert_allclose(model.transform(target), scores, rtol=0, atol=1e-8)
    np.testing.assert_array_equal(model.transduction_, scores.argmax(1))


@pytest.mark.parametrize(
    ("rows", "classes", "width"),
    [(160, 4, 40), (100, 3, 150), (160, 6, 3), (120, 2, 20)],
    ids=["plain", "singular Gram matrices", "fewer columns than classes", "two classes"],
)
def test_the_paper_preset_is_the_literal_equations(rows, classes, width):
    (source,), labels, (target,), _ = shifted(rows, classes, (width,), noise=3)
    model = GSL("paper", dtype="float64").fit(source, labels, X_target=target[7:])
    assert_matches_the_oracle(model, source, labels, target[7:])


def test_dask_agrees_with_numpy():
    (source,), labels, (target,), _ = shifted(200, widths=(30,), noise=3)
    models = [GSL(preset, dtype="float64", block_rows=50) for preset in ("paper", "auto")]
    on_threads = [model.fit(source, labels, X_target=target).transform(target) for model in models]
    with local_cluster(2, processes=False, protocol="tcp") as cluster, Client(cluster) as client:
        on_workers = [model.fit(source, labels, X_target=target).transform(target) for model in models]
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 100
    np.testing.assert_array_equal(on_workers, on_threads)
    assert_matches_the_oracle(models[0], source, labels, target)


def test_left_out_scores_are_those_of_a_fit_without_the_row():
    (rows,), labels, *_ = shifted(60, widths=(9,))
    targets, hat = centred_targets(labels, rows.dtype), rows @ np.linalg.solve(rows.T @ rows + np.eye(9), rows.T)
    without_first = np.linalg.solve(rows[1:].T @ rows[1:] + np.eye(9), rows[1:].T @ targets[1:])
    np.testing.assert_allclose(left_out(hat @ targets, targets, np.diag(hat))[0], rows[0] @ without_first)


def test_transport_moves_the_shares_most_of_the_way():
    probabilities, shares = np.random.default_rng(0).dirichlet([6, 1, 1], 500), np.array([0.2, 0.3, 0.5])
    plan = transported(np.log(probabilities), shares, Recipe().adaptation.self_training)
    np.testing.assert_allclose(plan.sum(1), 1)
    assert 0.05 < np.abs(plan.mean(0) - shares).sum() / np.abs(probabilities.mean(0) - shares).sum() < 0.4
