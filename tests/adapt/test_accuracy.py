"""The targets on real data. One setting serves all tasks, and the target's labels only score the result."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from benchmarks.adapt import ALL, OFFICE, TASKS, accuracy_table, score_gsl
from benchmarks.adapt_shifts import unadapted
from tests.cases import shared_path


@pytest.fixture(scope="module")
def table():
    with threadpool_limits(1):
        return accuracy_table(shared_path("data/domains"), ["paper", "auto", "logistic"])


def test_the_paper_preset_reaches_the_published_means(table):
    assert table.paper[OFFICE] >= 48.9
    assert table.paper[ALL] >= 54.5


def test_the_default_leads_and_never_falls_clearly_below_no_adaptation(table):
    assert table.auto[OFFICE] >= 52.5
    assert table.auto[ALL] >= 60
    assert (table.auto - table.logistic).min() >= -3


def test_the_defaults_confidence_ranks_rows_and_is_roughly_calibrated(table):
    assert table["auto AUC"][ALL] > 0.72
    assert table["auto ECE"][ALL] < 0.2


def test_a_partial_target_of_overlapping_classes_is_not_spoilt_by_alignment():
    source, labels, target, truth = TASKS["VOC→MSRC"].load(shared_path("data/domains"))
    kept = np.isin(truth, np.unique(truth)[[1, 3]])
    baseline = 100 * (unadapted(source, labels, target[kept]) == truth[kept]).mean()
    assert score_gsl("auto", source, labels, target[kept], truth[kept])["auto"] >= baseline
