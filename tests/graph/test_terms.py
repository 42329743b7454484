import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import normalize

from dist_smmcl import SMMCL, Recipe, open_run
from dist_smmcl.cli import main
from dist_smmcl.graph.term_search import joined_terms, nearest_by_terms
from dist_smmcl.runs.record import Run
from dist_smmcl.store import Store
from tests.cases import accuracy, seeded, write_seeds

WITHOUT = Recipe().with_values({"graph.most_terms": 0})


def texts(rows=600, classes=12):
    """Each text has three of its class's 40 rare words, and eight of 60 common ones that say nothing."""
    rng = np.random.default_rng(0)
    truth, counts = rng.permutation(rows) % classes, np.zeros((rows, 60 + 40 * classes))
    for row, label in zip(counts, truth, strict=True):
        row[60 + 40 * label + rng.choice(40, 3, replace=False)] = rng.uniform(2, 3, 3)
        row[rng.choice(60, 8, replace=False)] = rng.uniform(0.5, 1, 8)
    return sparse.csr_array(counts), truth


VIEW, TRUTH = texts()
Y = seeded(TRUTH, 2)


@pytest.mark.parametrize(("budget", "first_column"), [(10**6, 0), (16, 60)])
def test_the_index_finds_the_largest_cosines_without_the_commonest_terms(budget, first_column):
    unit = sparse.csr_array(normalize(VIEW), dtype=np.float32)
    rows = joined_terms([unit], np.ones(1), budget)
    ids, squared = nearest_by_terms(rows[100:], 100, rows.T.tocsr(), 5)
    cosines = (unit[:, first_column:] @ unit[:, first_column:].T).toarray()
    np.fill_diagonal(cosines, 0)
    largest = -np.sort(-cosines[100:], 1)[:, :5]
    np.testing.assert_allclose(squared, np.where(largest > 0, 2 - 2 * largest, np.inf), atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(cosines[100:], ids, 1) * (ids >= 0), largest, atol=1e-5)


def test_rare_words_that_the_reduction_loses_still_tie_texts_together():
    def labels(view, y, **options):
        return SMMCL(dimensions=2, **options).fit(view, y).transduction_

    found = labels(VIEW, Y)
    assert accuracy(found, TRUTH, Y) > accuracy(labels(VIEW, Y, recipe=WITHOUT), TRUTH, Y) + 0.1
    np.testing.assert_array_equal(labels(VIEW[::-1], Y[::-1])[::-1], found)


def test_terms_follow_rows_that_are_appended_and_removed(tmp_path):
    sparse.save_npz(tmp_path / "first.npz", VIEW[:570])
    sparse.save_npz(tmp_path / "more.npz", VIEW[570:])
    store = tmp_path / "s.zarr"
    common = ["label", f"--store={store}", "--labels", write_seeds(tmp_path / "seeds.csv", Y[:570]), "--dimensions=2"]
    assert main([*common, f"--view=words={tmp_path}/first.npz"]) == 0
    assert main([*common, f"--view=words={tmp_path}/more.npz", "--append"]) == 0
    (terms,) = Store(store).run(Run).dataset.terms
    np.testing.assert_allclose(terms.get().toarray(), normalize(VIEW.sqrt()).toarray(), atol=1e-6)
    assert (open_run(store).to_frame().label[570:].astype(int) == TRUTH[570:]).mean() > 0.8

    sparse.save_npz(tmp_path / "fewer.npz", VIEW[:590])
    assert main([*common, f"--view=words={tmp_path}/fewer.npz"]) == 0
    (terms,) = Store(store).run(Run).dataset.terms
    np.testing.assert_allclose(terms.get().toarray(), normalize(VIEW[:590].sqrt()).toarray(), atol=1e-6)
