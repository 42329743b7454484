"""Confidence, support and audits say no more than is known."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from dist_smmcl import SMMCL
from dist_smmcl.cli import main
from dist_smmcl.runs.acceptance import enough_audit
from dist_smmcl.runs.report.confusions import class_scores, commonest_confusions
from dist_smmcl.runs.summary import summarise
from tests.cases import blobs, seeded

HARD, TRUTH = blobs(1500, 8, noise=2.5)


def overconfidence(views, truth, y):
    model = SMMCL().fit(views, y)
    return (model.confidence_ - (model.transduction_ == truth))[y < 0].mean()


@pytest.mark.parametrize(("per_class", "bound"), [(1, 0.15), (3, 0.1), (20, 0.05)])
def test_confidence_follows_accuracy_at_any_number_of_seeds(per_class, bound):
    assert abs(np.mean([overconfidence(HARD, TRUTH, seeded(TRUTH, per_class, draw)) for draw in range(3)])) < bound


@pytest.mark.parametrize("jitter", [0, 0.05])
def test_copies_of_seeds_do_not_vouch_for_each_other(jitter):
    y, rng = seeded(TRUTH, 5), np.random.default_rng(0)
    rows = np.r_[:1500, np.repeat(np.flatnonzero(y >= 0), 3)]
    views = [view[rows] + jitter * rng.normal(size=(len(rows), view.shape[1])) for view in HARD]
    model = SMMCL().fit(views, y[rows])
    assert model.estimate_.rows == 40
    assert (model.confidence_ - (model.transduction_ == TRUTH[rows]))[y[rows] < 0].mean() < 0.15


def test_identical_rows_are_one_point():
    views, truth = blobs(400, noise=0.7)
    y = seeded(truth, 3)
    free, seed = np.flatnonzero(y < 0)[0], np.flatnonzero(y >= 0)[0]
    rows = np.r_[:400, [free] * 40, [seed] * 5]
    model = SMMCL().fit([view[rows] for view in views], np.r_[y, [-1] * 45])
    np.testing.assert_array_equal(model.transduction_[400:], truth[rows[400:]])
    assert set(model.confidence_[400:440]) == {model.confidence_[free]}
    assert (model.to_frame().status[400:] == "inferred").all()


def test_rows_of_unseeded_classes_and_far_rows_are_doubted():
    (points,), truth = blobs(2000, 8, (20,), noise=0.9)
    points[-1] += 40
    y = np.where((truth < 6) & (np.arange(2000) < 300), truth, -1)
    model = SMMCL().fit(points, y)
    table, unknown = model.to_frame(min_precision=0.9), (truth >= 6) | (np.arange(2000) == 1999)
    assert roc_auc_score(~unknown, table.support) > 0.95
    assert table.confidence[unknown].mean() < 0.4 < 0.9 < table.confidence[~unknown].mean()
    assert table.accepted[unknown].mean() < 0.05 < 0.7 < table.accepted[~unknown].mean()
    assert table.confidence.iloc[-1] < 0.1

    predicted = model.result_.predict(np.vstack([points[:1999] + 0.01, np.full(20, -50)]))
    assert roc_auc_score(~unknown, predicted.support) > 0.95
    assert predicted.confidence[unknown].mean() < 0.4
    assert predicted.confidence.iloc[-1] < 0.1


def test_a_large_class_is_not_taken_for_an_unseeded_one():
    (points,), truth = blobs(4000, 5, (20,))
    kept = (truth == 0) | (np.arange(4000) < 400)
    model = SMMCL().fit(points[kept], seeded(truth[kept], 5))
    assert 0.5 < np.median(model.support_[truth[kept] == 0]) / np.median(model.support_[truth[kept] > 0]) < 2
    assert model.confidence_[truth[kept] == 0].mean() > 0.9


def test_an_audit_speaks_only_for_its_own_rows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (points,), truth = blobs(1200, 3, (10,), noise=0.5)
    np.save("old.npy", points[:1000])
    np.save("new.npy", points[1000:])
    pd.DataFrame({"id": range(230), "label": truth[:230], "audit": np.arange(230) >= 30}).to_csv("y.csv", index=False)
    job = shlex.split("label --labels y.csv --store s.zarr --out out.csv --min-precision 0.9 --quiet --view")
    assert main([*job, "old.npy"]) == 0
    assert "accuracy of the collection" in capsys.readouterr().out
    assert main([*job, "new.npy", "--append"]) == 0
    assert "(not of the 200 rows that came or changed after it was drawn)" in capsys.readouterr().out
    accepted = pd.read_csv("out.csv").accepted
    assert accepted[:1000].mean() > 0.9 and not accepted[1000:].any()


def test_an_audit_does_not_vouch_for_seeds():
    model = SMMCL().fit(HARD, np.where(np.arange(1500) < 900, TRUTH, -1), audit=np.arange(100))
    assert "not of the 800 seeds" in str(model.result_)


def test_the_summary_says_what_audit_would_be_enough():
    views, truth = blobs(3000, noise=0.9)

    def audited(size):
        return SMMCL().fit(views, np.where(np.arange(3000) < 40 + size, truth, -1), audit=np.arange(40, 40 + size))

    size = int(re.search(r"--audit (\d+)", summarise(audited(20).run_, 0.97))[1])
    assert 120 <= size <= 500
    assert audited(size).to_frame(0.97).accepted[40 + size :].any()
    assert enough_audit(np.full(1000, 0.6), 0.97) is None


def test_precision_recall_and_confusions_count_the_audit():
    y, audit = np.where(np.arange(1500) < 400, TRUTH, -1), np.arange(100, 400)
    run = SMMCL().fit(HARD, y, audit=audit).run_
    labels = SMMCL().fit(HARD, np.where(np.arange(1500) < 100, TRUTH, -1)).transduction_[audit]
    counts = pd.crosstab(TRUTH[audit], labels).to_numpy()
    scores = pd.DataFrame(class_scores(run))
    np.testing.assert_array_equal(scores.to_numpy().T, [counts.sum(1), counts.sum(0), counts.diagonal()])
    first = commonest_confusions(run)[0]
    assert (
        first["rows"]
        == counts[int(first["answer"]), int(first["label"])]
        == (counts - np.diag(counts.diagonal())).max()
    )
