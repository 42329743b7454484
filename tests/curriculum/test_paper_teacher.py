"""The paper's parts at their default settings, on graphs with more rows than probes. test_oracle has the exact ones."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

from dist_smmcl import SMMCL
from dist_smmcl.config.settings import make_settings
from dist_smmcl.curriculum.paper_teacher import PaperTeacher
from dist_smmcl.linalg.cg import Shard
from tests.cases import accuracy, blobs, seeded
from tests.curriculum import oracle
from tests.graph.graphs import held, path, workspace


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


def teacher_of(weights, classes):
    return PaperTeacher(workspace(), held(weights), classes, make_settings(preset="paper"))


def test_a_round_on_a_long_path_takes_few_products(monkeypatch):
    teacher, labels = teacher_of(path(1000), 2), np.full(1000, -1)
    labels[:100], labels[-10:] = 0, 1
    wanted, products, apply = np.isin(np.arange(1000), [100, 989]), [], Shard.apply
    monkeypatch.setattr(Shard, "apply", lambda shard: (products.append(1), apply(shard))[1])
    difficulty, dense = teacher.difficulty(labels, wanted), oracle.Teacher(path(1000).toarray())
    np.testing.assert_allclose(difficulty[wanted], dense.difficulty(labels)[wanted], rtol=0.01)
    np.testing.assert_allclose(teacher.margin(labels), dense.margin(labels), rtol=0.01, atol=0.5)
    assert len(products) < 100  # a solve with the Laplacian itself takes one per node


def tight_clusters():
    """Return 200 cliques with weak ties between them: more slow modes than there are Ritz pairs."""
    rng = np.random.default_rng(0)
    ties = np.triu(rng.random((1000, 1000)) < 0.003, 1) * rng.uniform(0.01, 0.1, (1000, 1000))
    return np.kron(np.eye(200), 1 - np.eye(5)) + ties + ties.T


def islands():
    """Return a large component, and more small ones than keep their null vectors."""
    points = np.random.default_rng(0).normal(size=(1000, 4))
    points[600:, 0] += 100 * (np.arange(400) // 8 + 1)
    return oracle.adjacency(points, 7, "gaussian")


@pytest.mark.parametrize(("weights", "by_solves"), [(tight_clusters, True), (islands, False)])
def test_estimates_stay_close_to_the_dense_values(weights, by_solves):
    teacher, dense = teacher_of(weights(), 5), oracle.Teacher(weights())
    assert (teacher.commute_times.diagonal.missed > teacher.settings.recipe.spectrum.most_missed) == by_solves
    for per_class in (3, 70):
        labels = seeded(np.arange(1000) % 5, per_class)
        errors = teacher.reliability(labels)[labels < 0] / dense.reliability(labels)[labels < 0] - 1
        assert np.abs(errors).mean() < 0.05
        ours, theirs = teacher.margin(labels), dense.margin(labels)
        known = np.isfinite(theirs)
        np.testing.assert_array_equal(ours[~known], theirs[~known])
        assert spearmanr(ours[known], theirs[known]).statistic >= 0.95


def test_firmly_held_labels_still_reach_the_selected_rows():
    views, truth = blobs(200)
    y = seeded(truth, 3)
    rough, exact = (SMMCL("paper", theta=1e6, alpha=0.01, tolerance=each).fit(views, y) for each in (1e-2, 1e-8))
    assert accuracy(rough.transduction_, exact.transduction_, y) > 0.98
