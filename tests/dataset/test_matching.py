import numpy as np
import pytest
from scipy import sparse

from dist_smmcl import InputError
from dist_smmcl.config.settings import make_settings
from dist_smmcl.dataset.census import census_of
from dist_smmcl.dataset.matching import by_content, match_rows
from dist_smmcl.dataset.repeats import refuse_repeats
from dist_smmcl.dataset.subset import subset
from dist_smmcl.io import as_collection
from tests.cases import blobs, communities, ingested

STORED = np.arange(1, 1001, dtype=np.uint64)
NEW = STORED[:100] + 5000


def test_copies_are_paired_one_to_one():
    old, new = np.array([5, 7, 7, 9, 7], np.uint64), np.array([7, 7, 3, 7, 7, 5], np.uint64)
    assert by_content(old, new).tolist() == [2, 1, -1, -1, 4, 0]


def test_a_row_without_an_id_can_change_in_place():
    match = match_rows(np.array([1, 2, 3, 4], np.uint64), None, np.array([1, 8, 4], np.uint64), None)
    assert (match.earlier.tolist(), match.counts()) == ([0, 1, 3], (0, 1, 1))


@pytest.mark.parametrize(
    "parts",
    [[STORED[-3:], NEW], [NEW, STORED[400:420]], [STORED[::-7], NEW[:20]]],
    ids=["an overlap", "a run", "in another order"],
)
def test_rows_that_come_twice_are_refused(parts):
    with pytest.raises(InputError, match="come twice"):
        refuse_repeats(STORED, np.concatenate(parts), "new.npy")


def test_rows_that_are_equal_by_chance_are_not():
    rng = np.random.default_rng(0)
    assert refuse_repeats(STORED, np.concatenate([NEW, STORED[[5, 900, 33]], NEW]), "new.npy") is None
    for distinct in 5, 300, 1000, 5000:
        stored, new = np.split(rng.integers(1, distinct, 1500).astype(np.uint64), [1000])
        assert refuse_repeats(stored, new, "new.npy") is None


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_subset_reads_its_rows(form):
    values, rows = np.abs(blobs(50)[0][0]), np.array([40, 3, 17, 4])
    view = subset(as_collection([form(values)]), rows).views[0].part(1, 4)
    np.testing.assert_array_equal(sparse.csr_array(view.read(0, 3)[0]).toarray(), values[rows[view.rows]])


def test_originals_are_the_first_of_identical_rows():
    (view, _), truth = blobs(90)
    view[60:] = view[:30]
    with ingested([view], make_settings(block_rows=30)) as (work, dataset):
        copies, rows = census_of(work, dataset, 0).copies, dataset.rows()
    originals = copies.originals_of(np.arange(90))
    starts = np.repeat(dataset.bounds[:-1], np.diff(dataset.bounds))
    np.testing.assert_array_equal(copies.sources(dataset.bounds).get() + starts, originals)
    np.testing.assert_array_equal(copies.counts(originals), np.bincount(originals)[originals])
    np.testing.assert_array_equal(view[rows[originals]], view[rows])
    assert (len(set(originals)), (originals <= np.arange(90)).all()) == (60, True)
    with ingested([view, communities(truth)], make_settings()) as (work, dataset):
        assert not len(census_of(work, dataset, 0).copies.rows)
