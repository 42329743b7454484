"""What the default preset promises: robustness, and honesty about its accuracy."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from dist_smmcl import SMMCL
from dist_smmcl.runs.accuracy import Accuracy
from tests.cases import accuracy, blobs, communities, real_views, seeded

PIXELS, DIGITS = load_digits(return_X_y=True)
HALVES = [PIXELS[:, :32], PIXELS[:, 32:]]


def mean_accuracy(views, truth, per_class=3, **settings):
    splits = [seeded(truth, per_class, split) for split in range(3)]
    return np.mean([accuracy(SMMCL(**settings).fit(views, y).transduction_, truth, y) for y in splits])


@pytest.mark.parametrize("width", [3, 300])
def test_a_view_of_noise_gets_no_weight(width):
    views = [*HALVES, np.random.default_rng(0).normal(size=(len(DIGITS), width))]
    model = SMMCL().fit(views, seeded(DIGITS, 3))
    assert model.view_weights_["view2"] == 0
    assert (model.to_frame().weight_view2 == 0).all()
    assert mean_accuracy(views, DIGITS) > mean_accuracy(HALVES, DIGITS) - 0.01


def test_copies_share_one_weight():
    weights = SMMCL().fit([*HALVES, 3 * HALVES[1]], seeded(DIGITS, 3)).view_weights_
    assert list(weights.values()) == pytest.approx([0.5, 0.25, 0.25])


def test_mixed_units_do_little_harm():
    (view,), truth = blobs(widths=(12,), noise=1.2)
    units = 10 ** np.random.default_rng(0).uniform(-2, 4, 12)
    assert mean_accuracy(view * units, truth) > mean_accuracy(view, truth) - 0.05


def test_skewed_seeds_do_not_collapse_the_small_classes():
    y = np.where(DIGITS < 5, seeded(DIGITS, 40), seeded(DIGITS, 2))
    small = DIGITS >= 5
    assert accuracy(SMMCL().fit(PIXELS, y).transduction_[small], DIGITS[small], y[small]) > 0.75


def test_known_class_shares_are_followed():
    views, truth = blobs(3000, 10, noise=3)
    truth = np.minimum(truth, 1)
    views = [view[np.random.default_rng(0).permutation(3000)] + 1.2 * truth[:, None] for view in views]
    y = seeded(truth, 5)
    informed, plain = (SMMCL(class_shares=shares).fit(views, y).transduction_ for shares in ({0: 1, 1: 9}, None))
    assert abs(informed.mean() - 0.9) < 0.05 < abs(plain.mean() - 0.9)


def audited(truth, y, count, seed=0):
    audit = np.random.default_rng(seed).choice(np.flatnonzero(y < 0), count, replace=False)
    labels = y.copy()
    labels[audit] = truth[audit]
    return labels, audit


@pytest.mark.parametrize("settings", [{}, {"preset": "paper"}, {"method": "lgc"}], ids=str)
def test_an_audit_is_withheld_from_the_loop_that_it_scores(settings):
    y = seeded(DIGITS, 3)
    labels, audit = audited(DIGITS, y, 300)
    blind, model = SMMCL(**settings).fit(HALVES, y), SMMCL(**settings).fit(HALVES, labels, audit=audit)
    np.testing.assert_array_equal(np.delete(model.transduction_, audit), np.delete(blind.transduction_, audit))
    np.testing.assert_array_equal(model.transduction_[audit], DIGITS[audit])
    estimate = model.estimate_
    assert (estimate.basis, estimate.rows) == ("audit", 300)
    assert estimate.accuracy.value == pytest.approx((blind.transduction_ == DIGITS)[audit].mean())
    assert 0.5 < estimate.laplace.value <= 1
    assert 0.5 < estimate.supervised.value <= 1


def test_an_audit_counts_classes_without_seeds_as_errors():
    y = np.where(DIGITS == 4, -1, seeded(DIGITS, 5))
    labels, audit = audited(DIGITS, y, 300)
    model = SMMCL().fit(PIXELS, labels, audit=audit)
    assert model.estimate_.accuracy.value <= (DIGITS[audit] != 4).mean()
    assert (model.transduction_ == 4).sum() == (DIGITS[audit] == 4).sum()
    assert accuracy(model.transduction_[DIGITS > 4], DIGITS[DIGITS > 4], labels[DIGITS > 4]) > 0.8


def test_without_an_audit_the_figure_is_called_accuracy_on_seeds():
    estimate = SMMCL().fit(HALVES, seeded(DIGITS, 0.1)).estimate_
    assert estimate.basis == "seeds"
    assert "withheld seeds" in estimate.describe()
    assert SMMCL().fit(HALVES, seeded(DIGITS, 1)).estimate_ is None


def test_wilson_interval():
    interval = Accuracy.of(np.arange(100) < 90)
    assert (interval.low, interval.high) == pytest.approx((0.8256, 0.9448), abs=1e-4)


def test_a_small_audit_accepts_nothing():
    labels, audit = audited(DIGITS, seeded(DIGITS, 10), 20)
    frame = SMMCL().fit(PIXELS, labels, audit=audit).to_frame(min_precision=0.95)
    np.testing.assert_array_equal(frame.accepted, frame.status == "seed")


def test_accepted_rows_are_as_precise_as_asked():
    labels, audit = audited(DIGITS, seeded(DIGITS, 2), 300)
    frame = SMMCL().fit(HALVES, labels, audit=audit).to_frame(min_precision=0.9)
    taken = frame.accepted & (frame.status == "inferred")
    assert taken.mean() > 0.3
    assert (frame.label.astype(int) == DIGITS)[taken].mean() >= 0.9


def test_support_finds_classes_without_seeds():
    views, truth = real_views("clinc150")
    unseeded = np.isin(truth, np.random.default_rng(0).choice(150, 30, replace=False))
    y = np.where(unseeded, -1, seeded(truth, 4))
    assert roc_auc_score(unseeded[y < 0], -SMMCL().fit(views, y).support_[y < 0]) >= 0.87


def test_with_two_views_the_seeds_tell_which_is_noise():
    views = [PIXELS, np.random.default_rng(0).normal(size=(len(DIGITS), 5))]
    assert SMMCL().fit(views, seeded(DIGITS, 3)).view_weights_ == {"view0": 1, "view1": 0}
    assert mean_accuracy(views, DIGITS) > mean_accuracy(PIXELS, DIGITS) - 0.01


def test_a_view_that_alone_tells_classes_apart_is_kept(tmp_path):
    (shape, outline), first = blobs(1200, 3, noise=0.5, seed=1)
    (colour,), second = blobs(1200, 3, (4,), noise=0.3, seed=2)
    views, truth = [shape, outline, colour], 3 * first + second
    y = seeded(truth, 3)
    model = SMMCL(store=tmp_path / "s").fit(views, y)
    assert model.run_.dataset.ingested.view_weights()["view2"] == 0
    assert accuracy(model.transduction_, truth, y) > 0.97
    assert model.score(views, truth) > 0.97


def test_weak_features_do_not_drown_a_good_graph():
    views, truth = blobs(1200, widths=(4,), noise=3)
    assert mean_accuracy([communities(truth), *views], truth, 20) > 0.9
