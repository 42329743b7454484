import numpy as np
from scipy import sparse

from dist_smmcl.cluster.blocks import even_bounds
from dist_smmcl.config.settings import make_settings
from dist_smmcl.dataset.census import draw
from dist_smmcl.dataset.sample import sample_by_content
from dist_smmcl.linalg.row_digests import row_digests
from dist_smmcl.store import Vector
from tests.cases import blobs, ingested, whole

COUNTS = np.random.default_rng(0).poisson(0.7, (3000, 40)) - 1


def test_a_digest_follows_a_rows_values_and_not_their_type():
    digests = row_digests(COUNTS)
    assert len(set(digests)) == len(COUNTS)
    assert (digests != row_digests(COUNTS[:, ::-1])).all()
    for form in COUNTS.astype(np.float32), np.where(COUNTS == 0, -0.0, COUNTS), sparse.csr_array(COUNTS):
        np.testing.assert_array_equal(row_digests(form), digests)


def test_a_sample_has_no_copies_and_ignores_the_order_of_rows():
    digests = row_digests(COUNTS)
    repeated = np.random.default_rng(0).permutation(np.r_[digests, np.repeat(digests[:5], 9000)])

    def sample(digests, blocks):
        bounds = even_bounds(len(digests), blocks)
        return digests[sample_by_content(work, Vector.cut(digests, bounds), bounds, 500, 0)]

    with ingested(blobs(20)[0], make_settings()) as (work, _):
        assert len(set(sample(digests, 1))) == 500
        np.testing.assert_array_equal(sample(repeated, 7), sample(digests, 1))


def test_a_draw_has_the_smallest_keys_even_if_those_of_the_eligible_rows_are_large():
    keys = np.random.default_rng(0).random(5000, np.float32)
    for eligible, count in (keys > 0.9, 20), (keys >= 0, 300), (keys > 0.99, 500), (keys > 1, 5), (keys >= 0, 0):
        rows = np.flatnonzero(eligible)
        np.testing.assert_array_equal(draw(eligible, keys, count), np.sort(rows[np.argsort(keys[rows])[:count]]))


def test_the_data_set_does_not_depend_on_the_order_of_rows():
    views, order, found = blobs(7000)[0], np.random.default_rng(0).permutation(7000), []
    for each in views, [view[order] for view in views]:
        with ingested(each, make_settings()) as (_, dataset):
            found.append((dataset.rows(), whole(dataset.features)))
    np.testing.assert_array_equal(order[found[1][0]], found[0][0])
    np.testing.assert_allclose(found[1][1], found[0][1], atol=1e-6)
