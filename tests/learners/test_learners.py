"""Each learner, and the metric between rounds, against a plain dense form."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

from dist_smmcl import Recipe
from dist_smmcl.learners.ensemble import Ensemble
from dist_smmcl.learners.propagation import Walk
from dist_smmcl.learners.protocol import Learned, TrainingLabels
from dist_smmcl.store import ArrayWriter
from tests.cases import blobs, communities, posed, seeded, whole

VIEWS, TRUTH = blobs(300, 3)


def fitted(work, problem, learned=False):
    """Return the training labels, the geometry, the models, and each learner's scores of all rows."""
    training, writer = TrainingLabels.of_seeds(problem.seeds), ArrayWriter()
    training.weights[:] *= np.random.default_rng(0).uniform(0.5, 1, len(training.rows))
    if learned:
        rows = np.flatnonzero(problem.seeds < 0)[::3]
        labels = np.full(len(problem.seeds), -1, np.int16)
        labels[rows] = TRUTH[problem.dataset.rows()[rows]]
        training = replace(training, learned=Learned(problem.cut(labels), np.bincount(labels[rows]), np.full(3, 0.25)))
    ensemble = Ensemble(work, problem, writer)
    geometry = ensemble.geometry(training if learned else None, writer)
    (models,) = ensemble.fit([training], geometry, writer)
    blocks = range(len(problem.dataset.features))
    scores = np.concatenate([scores for block in blocks for _, scores, _ in models.score(block)], 1)
    labels, weights = (each.get() for each in training.by_position(problem.dataset.bounds))
    return (
        SimpleNamespace(labels=labels, weights=weights, is_seed=problem.seeds >= 0),
        geometry,
        models,
        dict(zip(models.by_name, scores, strict=True)),
    )


@pytest.mark.parametrize("name", ["graph", "given"])
def test_propagation_is_a_damped_walk_without_a_rows_own_vote(name):
    with posed([*VIEWS, communities(TRUTH)], seeded(TRUTH, 4)) as (work, problem):
        training, geometry, _, scores = fitted(work, problem, learned=True)
    weights = whole((geometry.graph if name == "graph" else problem.dataset.given[0]).weights)
    linked, damping = weights.any(1), Walk.of(problem).damping
    weights = weights[np.ix_(linked, linked)]
    degrees = weights.sum(1)
    mass = (training.labels[:, None] == np.arange(3)) * training.weights[:, None].astype(float)
    mass = (mass / mass.sum(0))[linked]
    potentials = np.linalg.solve(np.diag(degrees / damping) - weights, mass) - damping * mass / degrees[:, None]
    reached = potentials.sum(1) > 1e-7
    expected = potentials[reached] / potentials[reached].sum(1, keepdims=True) + problem.recipe.propagation.doubt / 3
    assert reached.mean() > 0.9
    np.testing.assert_allclose(np.exp(scores[name][linked][reached]), expected, atol=1e-4)


def test_harmonic_scores_are_the_mean_of_the_neighbours():
    recipe = Recipe().with_values({"propagation.near_steps": 1.0})
    with posed(VIEWS, seeded(TRUTH, 4), recipe=recipe) as (work, problem):
        scores = np.exp(fitted(work, problem)[3]["harmonic"]) - problem.recipe.propagation.doubt / 3
    weights, seeds = whole(problem.graphs.joint.weights), problem.seeds >= 0
    np.testing.assert_allclose(scores[seeds], np.eye(3)[problem.seeds[seeds]], atol=1e-9)
    np.testing.assert_allclose(scores[~seeds], (weights @ scores / weights.sum(1)[:, None])[~seeds], atol=1e-7)


def test_the_linear_learner_is_weighted_logistic_regression_on_the_seeds():
    with posed(VIEWS, seeded(TRUTH, 20)) as (work, problem):
        training, _, _, scores = fitted(work, problem, learned=True)
    points, seeds = whole(problem.dataset.features), training.is_seed
    model = LogisticRegression(alpha=problem.recipe.candidates.linear_penalty)
    expected = model.fit(points[seeds], training.labels[seeds], training.weights[seeds]).predict_proba(points)
    np.testing.assert_allclose(np.exp(scores["linear"]), expected, atol=5e-3)


def dense_ridge(points, training, metric, recipe):
    seeds, embedded = np.flatnonzero(training.is_seed), metric.embedded(points)
    wide = np.exp(-recipe.gamma * cdist(embedded, embedded[seeds], "sqeuclidean"))
    kernel = wide + min(len(seeds) / 3 / recipe.detail_seeds, 1) ** 2 * wide**4
    targets = (training.labels[seeds, None] == np.arange(3)) - 1 / 3
    damped = kernel[seeds] + np.diag(recipe.penalty / training.weights[seeds])
    return np.clip(kernel @ np.linalg.solve(damped, targets), -1, 1)


@pytest.mark.parametrize("learned", [False, True])
def test_the_ridge_is_weighted_kernel_ridge_regression_on_the_seeds(learned):
    with posed(VIEWS, seeded(TRUTH, 8)) as (work, problem):
        training, geometry, models, scores = fitted(work, problem, learned)
    points = whole(problem.dataset.features)
    expected = dense_ridge(points, training, geometry.metric, problem.recipe.ridge)
    np.testing.assert_allclose(scores["ridge"], expected, atol=1e-6)
    np.testing.assert_allclose(models.by_name["ridge"].predictor.load()(points, None), expected, atol=1e-6)


def test_fewer_landmarks_than_seeds_give_nearly_the_same_ridge():
    with posed(VIEWS, seeded(TRUTH, 70), recipe=Recipe().with_values({"ridge.landmarks": 150})) as (work, problem):
        training, geometry, _, scores = fitted(work, problem)
    expected = dense_ridge(whole(problem.dataset.features), training, geometry.metric, problem.recipe.ridge)
    assert np.abs(scores["ridge"] - expected).mean() < 0.05
    assert (scores["ridge"].argmax(1) == expected.argmax(1)).mean() > 0.98


def test_the_projection_spans_the_discriminants_of_a_shrunk_lda():
    with posed(VIEWS, seeded(TRUTH, 4)) as (work, problem):
        training, geometry, *_ = fitted(work, problem, learned=True)
    points, taught = whole(problem.dataset.features), training.labels >= 0
    rows, labels, weights = points[taught], training.labels[taught], training.weights[taught]
    means = np.array([np.average(rows[labels == label], 0, weights[labels == label]) for label in range(3)])
    within = np.cov(rows - means[labels], rowvar=False, aweights=weights, bias=True)
    within += problem.recipe.projection.shrinkage * (np.trace(within) + 0.02) / len(within) * np.eye(len(within))
    directions = linalg.eigh(np.cov(means, rowvar=False), within)[1][:, -2:]
    assert linalg.subspace_angles(directions, geometry.metric.projection).max() < 1e-4
    assert (points @ geometry.metric.projection).var(0).sum() == pytest.approx(problem.recipe.projection.share)


def test_a_learner_without_weight_is_not_run():
    with posed(VIEWS, seeded(TRUTH, 4), recipe=Recipe().with_values({"fusion.weights": {"ridge": 0}})) as case:
        assert "ridge" not in fitted(*case)[3]
