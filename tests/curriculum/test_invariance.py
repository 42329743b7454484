"""Seeded property tests: what must not matter changes no label."""

import numpy as np
import pytest

from dist_smmcl import SMMCL
from tests.cases import blobs, seeded

PRECISE = {"dtype": "float64", "tolerance": 1e-9}


@pytest.fixture(scope="module", params=range(4))
def case(request):
    rng = np.random.default_rng(request.param)
    widths = rng.integers(3, 12, rng.integers(2, 5))
    views, truth = blobs(rng.integers(150, 400), rng.integers(2, 7), widths, noise=1.3, seed=request.param)
    y = seeded(truth, int(rng.integers(1, 9)), request.param)
    return views, y, SMMCL(**PRECISE).fit(views, y), rng


def assert_same(model, expected, columns=slice(None)):
    np.testing.assert_array_equal(model.label_distributions_[:, columns].argmax(1), expected.transduction_)
    np.testing.assert_allclose(model.label_distributions_[:, columns], expected.label_distributions_, atol=1e-4)


def test_class_names(case):
    views, y, expected, rng = case
    order = np.roll(np.arange(y.max() + 1), rng.integers(1, y.max() + 1))
    names = np.array([*(f"class {number}" for number in order), None])
    assert_same(SMMCL(**PRECISE).fit(views, names[y]), expected, order)


def test_view_order(case):
    views, y, expected, _ = case
    assert_same(SMMCL(**PRECISE).fit(views[::-1], y), expected)


def test_block_size(case):
    views, y, expected, rng = case
    assert_same(SMMCL(block_rows=rng.integers(30, 100), **PRECISE).fit(views, y), expected)


def test_row_order(case):
    views, y, expected, rng = case
    order = rng.permutation(len(y))
    model = SMMCL(**PRECISE).fit([view[order] for view in views], y[order])
    np.testing.assert_array_equal(model.transduction_, expected.transduction_[order])
