import numpy as np
from sklearn.neighbors import NearestNeighbors

from dist_smmcl.config.settings import make_settings
from dist_smmcl.dataset.joining import find_pairs
from tests.cases import blobs, ingested


def test_views_find_pairs_for_each_other_as_a_search_of_their_judges_would():
    views, _ = blobs(300, widths=(6, 4, 5))
    weights = np.array([[0, 0.5, 0.2], [0.3, 0, 0], [0, 0, 0.2]])
    eligible = np.random.default_rng(0).random((3, 300)) < 0.8
    with ingested(views, make_settings()) as (work, _):
        pairs = find_pairs(work, views, weights, eligible, 2)
    for found, shares, rows in zip(pairs, weights, eligible, strict=True):
        judges = np.hstack([view * share**0.5 for view, share in zip(views, shares, strict=True)])[rows]
        nearest = NearestNeighbors(n_neighbors=2).fit(judges).kneighbors(return_distance=False)
        np.testing.assert_array_equal(found[rows], np.flatnonzero(rows)[nearest])
