import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness

from dist_smmcl.linalg.tsne import tsne


def test_neighbours_on_the_map_are_neighbours_in_the_data():
    points = load_digits().data[:500].astype(np.float32)
    assert trustworthiness(points, tsne(points), n_neighbors=10) > 0.98  # the first two principal components have 0.86


@pytest.mark.parametrize("points", [np.eye(2, 3), np.ones((30, 3)), np.eye(4).repeat(25, 0), np.eye(5, 700)])
def test_few_or_identical_points_get_finite_places(points):
    places = tsne(points)
    assert places.shape == (len(points), 2)
    assert np.isfinite(places).all()
