import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dist_smmcl.linalg.nearest import LIKELY, Nearest

ROWS = np.arange(700)
HARD = {
    "noise": lambda rng, x: x,
    "wide": lambda rng, x: rng.normal(size=(len(x), 1500)),
    "heavy tails": lambda rng, x: x / rng.normal(size=x.shape),
    "one large column": lambda rng, x: x * np.append(300, np.ones(x.shape[1] - 1)),
    "outliers": lambda rng, x: x * np.where(ROWS % 50, 1, 1e5)[:, None],
    "near copies": lambda rng, x: x[ROWS % 14] + 1e-3 * x,
    "repeated columns": lambda rng, x: np.repeat(x[:, :5], 40, axis=1),
    "a line": lambda rng, x: x[:, :1] * np.ones(200),
    "zeros and ones": lambda rng, x: 1.0 * (x > 1),
    "tiny": lambda rng, x: 1e-12 * x,
}


def true_squared(points, count):
    return np.sort(cdist(points, points, "sqeuclidean"), 1)[:, 1 : count + 1]


@pytest.mark.parametrize(("rows", "offset"), [(5, 0), (1500, 0), (1500, 1000)])
def test_nearest_is_exact(rows, offset):
    points = (np.random.default_rng(1).normal(size=(rows, 7)) + offset).astype(np.float32)
    found = Nearest(points, 10, own=np.arange(rows)).offer(points, np.arange(rows))
    expected = np.sort(cdist(points, points, "sqeuclidean"), 1)[:, 1:11]
    np.testing.assert_allclose(found.squared[:, : rows - 1], expected, rtol=1e-3)
    assert (found.ids[:, rows - 1 :] == -1).all()


def test_a_duplicate_keeps_one_twin_and_its_other_neighbours():
    points = np.vstack([np.zeros((30, 2)), np.random.default_rng(1).normal(size=(20, 2))]).astype(np.float32)
    found = Nearest(points, 5, own=np.arange(50), twin=1e-12).offer(points, np.arange(50))
    assert ((found.ids[:30] < 30).sum(1) == 1).all()


@pytest.mark.parametrize("kind", HARD)
def test_codes_lose_no_neighbours(kind):
    rng = np.random.default_rng(0)
    points = HARD[kind](rng, rng.normal(size=(len(ROWS), 70))).astype(np.float32)
    true = true_squared(points, 10)
    np.testing.assert_allclose(Nearest(points, 10, ROWS).offer(points, ROWS).squared, true, rtol=1e-4)
    likely = Nearest(points, 10, ROWS, deviations=LIKELY).offer(points, ROWS)
    assert (likely.squared <= true[:, -1:] * (1 + 1e-4)).mean() > 0.995
    np.testing.assert_allclose(likely.squared, np.square(points[likely.ids] - points[:, None]).sum(2), rtol=1e-4)


@pytest.mark.parametrize("count", [1, 16, 40])
def test_a_meeting_serves_both_sides_and_no_point_is_listed_twice(count):
    points = np.random.default_rng(0).normal(size=(len(ROWS), 20)).astype(np.float32)
    left, right = (Nearest(points[rows], count, rows).offer(points[rows], rows) for rows in np.split(ROWS, [300]))
    for _ in range(2):
        left.meet(np.arange(300), right, np.arange(400))
    left.merge(np.repeat(np.arange(300), count), left.ids.flatten(), left.squared.flatten())
    np.testing.assert_allclose(np.vstack([left.squared, right.squared]), true_squared(points, count), rtol=1e-4)
