"""The default's teachers and selection, and the baselines, against dense forms. test_oracle has the paper's."""

import numpy as np
import pytest
from scipy.stats import rankdata

from dist_smmcl import Recipe
from dist_smmcl.curriculum.admission import easiest_shares
from dist_smmcl.curriculum.auto import AutoParts
from dist_smmcl.curriculum.loop import Curriculum, Round, Summary, merge_assessments
from dist_smmcl.curriculum.methods import run_method, validated
from dist_smmcl.learners.ensemble import Ensemble
from dist_smmcl.learners.fold_models import FoldModels
from dist_smmcl.learners.scores import Scores, confidence_of
from dist_smmcl.store import ArrayWriter, Vector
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
        evidence = (
            weights @ (np.eye(3)[labels] * confidence_of(first.scores).get()[:, None]) / weights.sum(1, keepdims=True)
        )
    else:
        evidence = np.log(np.vstack([block.dense(3) for block in first.scores]))
    margin = evidence[np.arange(300), labels] - np.where(np.eye(3, dtype=bool)[labels], -np.inf, evidence).max(1)
    ranks = [(rankdata(each[free]) - 1) / (free.sum() - 1) for each in (reliability, -margin)]
    share = problem.dataset.view_weights().get(graph.name, 1)
    ours = np.vstack([each.difficulty() for each in assessments])[:, teacher]
    np.testing.assert_allclose(ours * share, 0.1 * ranks[0] + ranks[1] + 0.2, atol=0.04)  # ranks are interpolated


def test_each_class_admits_its_easiest_share(taught):
    _, parts, first, _, curriculum = taught
    candidates, ease = curriculum.candidates.get(), curriculum.ease.get()
    selection = parts.select(first, curriculum, ArrayWriter())
    chosen = selection.chosen.get()[candidates]
    assert selection.size == chosen.sum() == selection.chosen.get().sum()
    for label in range(3):
        members = first.labels.get()[candidates] == label
        assert chosen[members].sum() == np.ceil(0.3 * members.sum())
        assert ease[members & chosen].min() >= ease[members & ~chosen].max()


@pytest.mark.parametrize("levels", [1, 5, 10**6])
def test_a_large_class_admits_its_share_by_a_sample_however_many_rows_tie(levels):
    views, truth = blobs(3000, 3)
    recipe = Recipe().with_values({"curriculum.ranked_per_class": 400})
    with posed(views, seeded(truth, 4), recipe=recipe, block_rows=700) as (work, problem):
        labels, rows = truth[problem.dataset.rows()], Vector.counting(problem.dataset.bounds)
        ease = np.random.default_rng(0).integers(levels, size=3000).astype(float)
        scores = [Scores.of(np.eye(3)[block.get()], 3, ArrayWriter()) for block in problem.cut(labels).blocks]
        curriculum = Curriculum(3000, True, rows, rows, problem.cut(ease))
        previous = Round(0, False, scores, rows, [], Summary())
        chosen = easiest_shares(work, problem, previous, curriculum, 0.3, ArrayWriter()).chosen.get()
    for members in labels == np.arange(3)[:, None]:
        assert chosen[members].mean() == pytest.approx(0.3, abs=0.06)
        assert ease[members & chosen].min() >= ease[members & ~chosen].max()


@pytest.mark.parametrize("seeds", [4, 30])
def test_without_admissions_round_0_is_the_last(seeds):
    recipe = Recipe().with_values({"curriculum.shares": (), "curriculum.short_shares": ()})
    with posed(VIEWS, seeded(TRUTH, seeds), recipe=recipe) as (work, problem):
        last = run_method(work, problem).last
    assert (last.number, last.finished) == (0, True)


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
