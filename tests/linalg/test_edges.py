import numpy as np
import pytest
from scipy import sparse

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.graph.weights import gaussian_edges
from dist_smmcl.linalg.edges import both_ways, summed_rows, touched_blocks
from dist_smmcl.linalg.subset import Subset

BOUNDS = [0, 1, 1, 700, 1500]


@pytest.mark.parametrize("hub", [False, True])
def test_edges_become_the_sorted_blocks_of_their_symmetric_mean(hub):
    rng = np.random.default_rng(0)
    origins, targets = rng.integers(1500, size=(2, 9000))
    if hub:  # too long and too disorderly a row to sort by insertion
        origins[:4000] = 800
    weights = rng.integers(4, size=9000).astype(np.float32)
    sent = [both_ways((origins[own], targets[own], weights[own]), BOUNDS) for own in spans([0, 5000, 9000])]
    blocks = [summed_rows(pieces, rows, 1500) for rows, *pieces in zip(spans(BOUNDS), *sent, strict=True)]
    directed = sparse.coo_array((weights * (origins != targets), (origins, targets)), (1500, 1500)).toarray()
    expected, found = sparse.csr_array((directed + directed.T) / 2), sparse.vstack(blocks, "csr")
    for part in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(found, part), getattr(expected, part))

    touched = np.zeros((4, 1500), bool)
    touched_blocks(found.indptr, found.indices, BOUNDS, touched)
    np.testing.assert_array_equal(touched, [expected.toarray()[:, columns].any(1) for columns in spans(BOUNDS)])


@pytest.mark.parametrize("size", [1, 64, 1000])
def test_a_subset_numbers_its_members_in_order(size):
    arrays = np.random.default_rng(0).integers(-1, size, size=(2, size // 3 + 2, 2))
    subset, members = Subset(size, arrays), np.unique(arrays[arrays >= 0])
    expected = np.full(size, -1)
    expected[members] = np.arange(len(members))
    np.testing.assert_array_equal(subset.members(), members)
    np.testing.assert_array_equal(subset.numbers(np.arange(size)), expected)


@pytest.mark.parametrize(("width", "count"), [(30, 10), (5, 10), (16, 16)])
def test_a_row_keeps_its_nearest_neighbours_with_gaussian_weights(width, count):
    rng = np.random.default_rng(0)
    ids, squared = rng.integers(999, size=(200, width)), rng.integers(12, size=(200, width)).astype(np.float32)
    squared[rng.random(squared.shape) < np.linspace(0, 1, 200)[:, None]] = np.inf
    nearest, weights = gaussian_edges(ids, squared, count, 4.0)
    order = np.argsort(squared, axis=1, kind="stable")[:, :count]
    kept = np.take_along_axis(squared, order, 1)
    furthest = np.maximum(np.where(kept < np.inf, kept, 0).max(1, keepdims=True), 1e-9)
    np.testing.assert_array_equal(nearest, np.take_along_axis(ids, order, 1))
    np.testing.assert_allclose(weights, np.exp(-4 * kept / furthest), rtol=1e-5)
