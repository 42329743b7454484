from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

from dist_smmcl import ConvergenceError
from dist_smmcl.linalg import cg
from dist_smmcl.linalg.exponential import decay_in_place
from dist_smmcl.linalg.grouping import group_by, group_by_block
from dist_smmcl.linalg.pca import principal_directions
from dist_smmcl.linalg.top import top_columns
from tests.curriculum import oracle

RNG = np.random.default_rng(0)
WEIGHTS = oracle.adjacency(RNG.normal(size=(150, 3)), 5, "gaussian")
RIGHT_SIDE = RNG.normal(size=(150, 5)) * [1, 1e-6, 1e6, 0, 1]


def solved(diagonal, right_side, tolerance):
    scale, cuts = np.where(diagonal > 0, 1 / np.sqrt(np.maximum(diagonal, 1e-300)), 0), [0, 40, 41, 150]
    spans = list(pairwise(cuts))
    shard = cg.Shard([cg.scaled_block(sparse.csr_array(WEIGHTS[a:b]), a, scale) for a, b in spans])
    for block, (a, b) in enumerate(spans):
        shard.load(block, (scale[:, None] * right_side)[a:b])
    cg.conjugate_gradients(shard, tolerance)
    return scale[:, None] * np.vstack([shard.solution(block) for block in range(3)])[:, : right_side.shape[1]]


def test_cg_solves_the_sub_system_of_the_active_rows():
    active = np.arange(150) % 7 > 0
    diagonal, expected = (WEIGHTS.sum(1) + 0.01) * active, np.zeros((150, 5))
    expected[active] = np.linalg.solve((np.diag(diagonal) - WEIGHTS)[np.ix_(active, active)], RIGHT_SIDE[active])
    np.testing.assert_allclose(solved(diagonal, RIGHT_SIDE, 1e-12), expected, rtol=1e-7)


def test_a_column_does_not_depend_on_its_companions():
    diagonal = WEIGHTS.sum(1) + 0.01
    np.testing.assert_array_equal(
        solved(diagonal, RIGHT_SIDE, 1e-2)[:, 1:2], solved(diagonal, RIGHT_SIDE[:, 1:2], 1e-2)
    )


def test_cg_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(cg, "MAX_ITERATIONS", 3)
    with pytest.raises(ConvergenceError):
        solved(WEIGHTS.sum(1) + 0.01, RIGHT_SIDE, 1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [30, 700])
def test_principal_directions_capture_the_variance(form, width):
    rng = np.random.default_rng(2)
    sample = rng.normal(size=(300, 5)) @ rng.normal(size=(5, width)) + 0.01 * rng.normal(size=(300, width)) + 3
    centred = sample - sample.mean(0)
    basis = principal_directions(form(sample), sample.mean(0), 5, rng)
    assert np.linalg.norm(centred @ basis) / np.linalg.norm(centred) == pytest.approx(1, abs=1e-3)


def test_grouping_and_top_columns_match_numpy():
    rng = np.random.default_rng(3)
    keys, values = rng.integers(0, 50, 5000), rng.integers(0, 9, (40, 20)).astype(np.float32)
    order, starts = group_by(keys, 60)
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(np.diff(starts), np.bincount(keys, minlength=60))
    order, starts = group_by_block(keys - 1, [0, 7, 7, 30])
    expected = [np.flatnonzero((keys > low) & (keys <= high)) for low, high in ((0, 7), (7, 7), (7, 30))]
    assert [part.tolist() for part in np.split(order, starts[1:-1])] == [part.tolist() for part in expected]
    np.testing.assert_array_equal(top_columns(values, 6)[0], np.argsort(-values, axis=1, kind="stable")[:, :6])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-15)])
def test_the_decay_is_the_exponential_up_to_zero_and_then_one(dtype, tolerance):
    exponents = np.r_[-np.geomspace(1e-6, 20, 999), 0, 3, 1e30, -100, -np.inf].astype(dtype)
    values = exponents.copy()
    decay_in_place(values)
    np.testing.assert_allclose(values, np.exp(np.minimum(exponents, 0), dtype=float), rtol=tolerance, atol=1e-37)
