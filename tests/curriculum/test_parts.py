"""The default's teachers and selection, and the baselines, against dense forms. test_oracle has the paper's."""

import numpy as np
import pytest
from scipy.stats import rankdata

from dist_smmcl.curriculum.auto import AutoParts
from dist_smmcl.curriculum.loop import merge_assessments
from dist_smmcl.curriculum.methods import run_method, validated
from dist_smmcl.learners.ensemble import Ensemble
from dist_smmcl.learners.fold_models import FoldModels
from dist_smmcl.store import ArrayWriter
from tests.cases import blobs, posed, seeded, whole

VIEWS, TRUTH = blobs(300, 3, noise=1.5)
Y = seeded(TRUTH, 4)


@pytest.fixture(scope="module")
def taught():
    with posed(VIEWS, Y, tolerance=1e-6) as (work, problem):
        ensemble, writer = Ensemble(work, problem, ArrayWriter()), ArrayWriter()
        parts = AutoParts(ensemble, validated(FoldModels(ensemble)), (0.3, 0.6))
        first = parts.begin(writer)
        assessments = parts.teach(first, writer)
        yield problem, parts, first, assessments, merge_assessments(work, assessments, problem.settings, writer)[0]


@pytest.mark.parametrize("teacher", range(3))
def test_a_teachers_difficulty_is_its_ranked_reliability_and_margin(taught, teacher):
    problem, _, first, assessments, _ = taught
    graph, free, labels = problem.graphs.all[teacher], problem.seeds < 0, first.labels.get()
    weights = whole(graph.weights)
    precision = weights.sum(1) + 0.01
    reliability = 1 / (precision - weights**2 @ (free / precision))
    if teacher:
        evidence = weights @ (np.eye(3)[labels] * first.confidence.get()[:, None]) / weights.sum(1, keepdims=True)
    else:
        evidence = np.log(np.vstack([block.dense(3) for block in first.scores]))
    margin = evidence[np.arange(300), labels] - np.where(np.eye(3, dtype=bool)[labels], -np.inf, evidence).max(1)
    ranks = [(rankdata(each[free]) - 1) / (free.sum() - 1) for each in (reliability, -margin)]
    share = problem.dataset.view_weights().get(graph.name, 1)
    ours = np.vstack([each.difficulty() for each in assessments])[:, teacher]
    np.testing.assert_allclose(ours * share, 0.1 * ranks[0] + ranks[1] + 0.2, atol=0.04)  # ranks are interpolated


def test_each_class_admits_its_easiest_share(taught):
    _, parts, first, _, curriculum = taught
    chosen = np.isin(curriculum.candidates, parts.select(first, curriculum))
    for label in range(3):
        members = first.labels.get()[curriculum.candidates] == label
        assert chosen[members].sum() == np.ceil(0.3 * members.sum())
        assert curriculum.ease[members & chosen].min() >= curriculum.ease[members & ~chosen].max()


def laplace(weights, targets, seeds):
    potentials, laplacian = targets.copy(), np.diag(weights.sum(1)) - weights
    potentials[~seeds] = np.linalg.solve(laplacian[np.ix_(~seeds, ~seeds)], weights[~seeds] @ targets)
    return potentials


def poisson(weights, targets, seeds):
    degrees = weights.sum(1)
    potentials = np.linalg.pinv(np.diag(degrees) - weights) @ (targets - seeds[:, None] * targets[seeds].mean(0))
    return potentials - degrees @ potentials / degrees.sum()


def lgc(weights, targets, _):
    roots = np.sqrt(weights.sum(1))
    return np.linalg.solve(np.eye(len(roots)) - 0.95 * weights / np.outer(roots, roots), targets)


@pytest.mark.parametrize("method", [laplace, poisson, lgc])
def test_a_baseline_is_its_published_form(method):
    with posed(VIEWS, Y, method=method.__name__) as (work, problem):
        last = run_method(work, problem).last
    seeds, targets = problem.seeds >= 0, (problem.seeds[:, None] == np.arange(3)).astype(float)
    expected = np.maximum(method(whole(problem.graphs.joint.weights), targets, seeds), 0)[~seeds]
    ours = np.vstack([block.dense(3) for block in last.scores])[~seeds]
    np.testing.assert_allclose(ours, expected / expected.sum(1, keepdims=True), atol=1e-6)
