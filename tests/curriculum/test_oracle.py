"""The product's `paper` preset against the dense oracle."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

from dist_smmcl import SMMCL
from dist_smmcl.config.settings import make_settings
from dist_smmcl.curriculum.admm import merge
from dist_smmcl.curriculum.paper_teacher import PaperTeacher
from dist_smmcl.graph.build import GraphBuilder
from tests.cases import THOROUGH, accuracy, blobs, ingested, real_views, seeded
from tests.curriculum import oracle

TIGHTEST = {"preset": "paper", "dtype": "float64", "tolerance": 1e-12, "probes": 10**6, "recall": 1.0, "block_rows": 70}


@pytest.fixture(autouse=True)
def one_thread():
    """The oracle's BLAS threads would spin while other tests hold the cores."""
    with threadpool_limits(1):
        yield


def assessments(views, y, **settings):
    """Yield each view's H, M and R from the product, in the user's row order."""
    settings = make_settings(**settings)
    with ingested(views, settings) as (work, dataset):
        for view in range(len(views)):
            graph = GraphBuilder(work, dataset, settings).searched(view, settings.n_neighbors)
            teacher, labels = PaperTeacher(work, graph, y.max() + 1, settings), y[dataset.rows()]
            measures = teacher.reliability, teacher.margin, teacher.difficulty
            yield [measure(labels)[dataset.positions()] for measure in measures]


def with_islands():
    """The first view has one component with a single class, and one without seeds."""
    views, truth = blobs(240, 3, (6, 4, 5))
    y = seeded(truth, 4)
    views[0][:20] += 50
    views[0][20:40] -= 50
    y[:40] = -1
    y[0] = truth[0]
    return views, y


@pytest.mark.parametrize("edge_weights", ["gaussian", "adaptive"])
def test_teachers_and_curriculum_are_the_oracles(edge_weights):
    views, y = with_islands()
    ours, theirs = [], []
    for view, (h, m, r) in zip(views, assessments(views, y, edge_weights=edge_weights, **TIGHTEST), strict=True):
        teacher = oracle.Teacher(oracle.adjacency(view, 10, edge_weights))
        np.testing.assert_allclose(h[y < 0], teacher.reliability(y)[y < 0], rtol=1e-4)
        np.testing.assert_allclose(m, teacher.margin(y), rtol=1e-4)
        ours.append(r[y < 0])
        theirs.append(teacher.difficulty(y)[y < 0])
    assert np.isinf(ours[0]).sum() == 20
    star = oracle.optimum(np.transpose(theirs), 0.6, 0.5, 1.0)[1]
    assert star.any()
    np.testing.assert_allclose(merge(np.transpose(ours), 0.6, 0.5, 1.0, 1e-10).common, star, atol=1e-4, rtol=0)


@pytest.mark.parametrize("view_count", [1, 3])
@pytest.mark.parametrize("parameters", [{}, {"alpha": 0.01, "beta": 1.0}, {"alpha": 0.6, "beta": 0.5, "theta": 10.0}])
@pytest.mark.parametrize("edge_weights", ["gaussian", "adaptive"])
def test_whole_loop_is_the_oracles(view_count, parameters, edge_weights):
    views, y = with_islands()
    views = views[:view_count]
    expected = oracle.smmcl(
        [oracle.Teacher(oracle.adjacency(view, 10, edge_weights)) for view in views], y, **parameters
    )
    model = SMMCL(edge_weights=edge_weights, **TIGHTEST, **parameters).fit(views, y)
    frame, reached = model.to_frame(), expected.rounds >= 0
    np.testing.assert_array_equal(frame["round"].fillna(-1), expected.rounds)
    np.testing.assert_allclose(model.label_distributions_[reached], expected.scores[reached], atol=1e-4, rtol=0)
    np.testing.assert_array_equal(model.transduction_, np.where(reached, expected.scores.argmax(1), -1))
    inferred = expected.rounds > 0
    np.testing.assert_allclose(frame.filter(like="weight_")[inferred], expected.view_weights[inferred], atol=1e-3)


@pytest.mark.parametrize(("name", "splits"), [("handwritten", 5), ("scene15", 2)] if THOROUGH else [("handwritten", 1)])
def test_default_settings_stay_close_on_real_data(name, splits):
    views, truth = real_views(name)
    teachers = [oracle.Teacher(oracle.adjacency(view.astype(float), 10, "adaptive")) for view in views]
    y, errors = seeded(truth, 3), []
    for teacher, (h, m, _) in zip(teachers, assessments(views, y, preset="paper"), strict=True):
        errors.append(np.abs(h[y < 0] / teacher.reliability(y)[y < 0] - 1))
        margin = teacher.margin(y)
        usable = (y < 0) & ~np.isnan(margin)
        assert errors[-1].mean() < 0.05
        assert spearmanr(m[usable], margin[usable]).statistic >= 0.95
    assert np.quantile(errors, 0.95) < 0.05
    gaps = []
    for split in range(splits):
        y = seeded(truth, 0.1, split)
        expected = accuracy(oracle.smmcl(teachers, y).scores.argmax(1), truth, y)
        gaps.append(accuracy(SMMCL(preset="paper").fit(views, y).transduction_, truth, y) - expected)
    assert abs(np.mean(gaps)) < 0.01


def test_jasper_ridge_reaches_the_papers_accuracy():
    """The paper's seed mask is not known, so this is the mean over draws of its 1,797 seeds."""
    views, truth = real_views("jasper_ridge")
    accuracies = []
    for draw in range(3 if THOROUGH else 1):
        y = seeded(truth, 450, draw)
        y[[np.flatnonzero(y == label)[0] for label in (1, 2, 3)]] = -1
        assert (y >= 0).sum() == 1797
        model = SMMCL(preset="paper", n_neighbors=30, alpha=0.01, beta=1, gamma=1).fit(views, y)
        accuracies.append((model.transduction_ == truth).mean())
    assert np.mean(accuracies) >= 0.92
