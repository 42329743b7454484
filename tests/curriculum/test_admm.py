import cvxpy as cp
import numpy as np
import pytest

from dist_smmcl.curriculum.admm import merge
from tests.curriculum import oracle

PARAMETERS = [(0.6, 0.5, 1.0), (0.01, 1.0, 1.0), (1.0, 0.1, 1.0), (0.7, 2.0, 0.5), (1.2, 0.8, 3.0)]


def difficulties(rows, teachers, decades=1.0):
    return 10 ** np.random.default_rng(0).uniform(-decades, decades, (rows, teachers))


@pytest.mark.parametrize(("alpha", "beta", "gamma"), PARAMETERS)
def test_admm_and_the_oracle_agree_with_a_convex_solver(alpha, beta, gamma):
    difficulty = difficulties(20, 3)
    star, own = (cp.Variable(difficulty.shape, nonneg=True) for _ in range(2))
    cost = cp.sum(cp.multiply(difficulty, (star + own) ** 2)) - gamma * cp.sum(star + own)
    cost += alpha * cp.sum(cp.norm(star, 2, axis=1)) + beta * cp.sum(own)
    cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    merged = merge(difficulty, alpha, beta, gamma, 1e-10)
    for selections, common in ((merged.selections, merged.common), oracle.optimum(difficulty, alpha, beta, gamma)):
        np.testing.assert_allclose(selections, star.value + own.value, atol=1e-4)
        np.testing.assert_allclose(common, star.value, atol=1e-4)


@pytest.mark.parametrize("teachers", [1, 2, 5])
@pytest.mark.parametrize(("beta", "gamma"), [(0.1, 1.0), (1.0, 1.0), (2.0, 0.5)])
def test_all_candidates_are_selected_or_none(teachers, beta, gamma):
    difficulty, edge = difficulties(200, teachers, decades=0.5), teachers**0.5 * min(beta, gamma)
    assert merge(difficulty, 0.9 * edge, beta, gamma, 1e-8).common.any(1).all()
    assert not merge(difficulty, 1.1 * edge, beta, gamma, 1e-8).common.any()


@pytest.mark.parametrize(
    ("alpha", "beta", "gamma"), [(0.01, 0.01, 10), (1, 1, 10), (10, 1, 1), (10, 10, 1), (1, 0.1, 1)]
)
def test_teachers_may_differ_by_many_decades(alpha, beta, gamma):
    difficulty = difficulties(100, 2, decades=4)
    expected, scale = oracle.optimum(difficulty, alpha, beta, gamma)[0], difficulty.min(1, keepdims=True) / gamma
    np.testing.assert_allclose(
        merge(difficulty, alpha, beta, gamma, 1e-5).selections * scale, expected * scale, atol=1e-3
    )


def test_rows_do_not_depend_on_their_block():
    difficulty = difficulties(100, 3, decades=4)
    whole = merge(difficulty, 0.6, 0.5, 1.0, 1e-3).common
    parts = [merge(part, 0.6, 0.5, 1.0, 1e-3).common for part in np.split(difficulty, [1, 38])]
    np.testing.assert_array_equal(np.vstack(parts), whole)


def test_easier_rows_are_larger_and_an_abstaining_teacher_recommends_nothing():
    merged = merge(np.array([[1, 1, 1], [2, 2, 2], [1, 1, np.inf]]), 0.6, 0.5, 1.0, 1e-8)
    assert np.linalg.norm(merged.common[0]) > np.linalg.norm(merged.common[1])
    assert merged.selections[2, 2] == 0
