import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from dist_smmcl import Recipe
from dist_smmcl.learners.ensemble import Ensemble
from dist_smmcl.learners.folds import cross_validate, make_folds
from dist_smmcl.learners.fusion import Fusion, class_bias, fit_fusion
from dist_smmcl.learners.protocol import TrainingLabels
from dist_smmcl.learners.scoring import fuse_scores
from dist_smmcl.store import ArrayWriter
from tests.cases import blobs, posed, seeded

RNG = np.random.default_rng(0)
LABELS = RNG.integers(0, 4, 200)
SCORES = {name: np.eye(4)[LABELS] * signal + RNG.normal(size=(200, 4)) for name, signal in (("good", 2), ("poor", 0))}
USUAL = Fusion({"poor": 2.0, "good": 1.0}, 1.0)


def test_the_weights_are_the_most_probable_ones_whatever_the_learners_order():
    def posterior(logs):
        logits = sum(
            USUAL.weights[name] * np.exp(logs[0] + logs[1 + k]) * SCORES[name] for k, name in enumerate(SCORES)
        )
        return logs @ logs - log_softmax(logits, 1)[np.arange(200), LABELS].sum()

    logs = minimize(posterior, np.zeros(3), method="Powell", tol=1e-10).x
    for scores in SCORES, dict(reversed(SCORES.items())):
        fusion = fit_fusion(scores, LABELS, USUAL)
        assert fusion.inverse_temperature == pytest.approx(np.exp(logs[0]), rel=1e-2)
        assert fusion.weights == pytest.approx({"good": np.exp(logs[1]), "poor": 2 * np.exp(logs[2])}, rel=1e-2)


def test_known_shares_are_met_and_unlike_seeds_are_ignored():
    classes = np.argsort(-SCORES["good"], 1)
    top, shares = np.take_along_axis(SCORES["good"], classes, 1), np.array([0.7, 0.1, 0.1, 0.1])
    bias = class_bias(classes, top, np.ones(200), np.ones(4), shares, Recipe().fusion)
    np.testing.assert_allclose(softmax(SCORES["good"] + bias, 1).mean(0), shares, atol=1 / 200)
    assert np.abs(class_bias(classes, top, np.ones(200), shares * 100, None, Recipe().fusion)).max() < 1e-3


def test_blocks_are_fused_as_one_dense_matrix_would_be():
    views, truth = blobs(300, 3)
    with posed(views, seeded(truth, 4)) as (work, problem):
        ensemble, writer = Ensemble(work, problem, ArrayWriter()), ArrayWriter()
        (models,) = ensemble.fit([TrainingLabels.of_seeds(problem.seeds)], ensemble.geometry(None, writer), writer)
        fusion = Fusion({name: 1.0 + number for number, name in enumerate(sorted(models.by_name))}, 0.7)
        fused, bias = fuse_scores(work, problem, models, fusion, None, True, writer)
    scores = np.concatenate([each for block in range(len(fused)) for _, each, _ in models.score(block)], 1)
    logits = sum(fusion.weights[name] * each for name, each in zip(models.by_name, scores, strict=True)) + bias
    np.testing.assert_allclose(np.vstack([block.dense(3) for block in fused]), softmax(0.7 * logits, 1), atol=1e-9)


@pytest.mark.parametrize("at_once", [None, 1])
def test_cross_validation_never_shows_a_seed_that_it_scores(at_once):
    views, truth = blobs(300, 3)
    y = seeded(truth, 7)
    y[np.flatnonzero(y == 2)[1:]] = -1
    with posed(views, y) as (_, problem):
        folds = make_folds(problem, 3)

    def predict(splits):
        for split in splits:
            assert (split.seeds[split.withheld] == -1).all()
            assert (split.seeds >= 0).sum() + len(split.withheld) == 15
            yield split.withheld

    withheld = cross_validate(problem, folds, predict, at_once)
    np.testing.assert_array_equal(withheld, np.concatenate(folds))
    assert sorted(withheld) == np.flatnonzero(np.isin(problem.seeds, [0, 1])).tolist()
