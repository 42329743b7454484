import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dist_smmcl.linalg import kmeans

POINTS, CENTROIDS = np.split(np.random.default_rng(0).normal(size=(3500, 12)).astype(np.float32), [2000])


def test_hubs_lead_nearly_every_point_to_its_nearest_cell():
    assert len(CENTROIDS) > kmeans.MANY
    assert (kmeans.assign_cells(POINTS, CENTROIDS) == cdist(POINTS, CENTROIDS).argmin(1)).mean() > 0.9


def test_no_cell_is_lost_for_lying_far_from_every_hub():
    rng = np.random.default_rng(0)
    centroids = (rng.normal(size=(1000, 200)) * rng.uniform(1, 2, (1000, 1))).astype(np.float32)
    np.testing.assert_array_equal(kmeans.assign_cells(centroids, centroids), np.arange(1000))


@pytest.mark.parametrize("count", [1, 5, 30])
def test_a_cell_is_found_as_early_as_was_foretold(monkeypatch, count):
    monkeypatch.setattr(kmeans, "SHORTLIST", 30)  # so short that it matters
    own, ranked = kmeans.assign_cells(POINTS, CENTROIDS), cdist(POINTS, CENTROIDS).argsort(1)
    found = np.column_stack([own, kmeans.nearest_cells(POINTS, own, CENTROIDS, CENTROIDS, count)])
    rows, cells = np.arange(2000), ranked[:, count // 2]
    foretold = kmeans.cells_before(POINTS, own, CENTROIDS, rows, cells) < count
    is_found = (found == cells[:, None]).any(1)
    assert is_found[foretold].mean() > 0.995  # but for near ties
    assert 0.3 < foretold.mean() >= is_found.mean() - 0.01
