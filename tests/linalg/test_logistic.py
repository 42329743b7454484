import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from dist_smmcl.linalg.logistic import fit_logistic


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_equals_scikit_learns(classes, dtype):
    rng = np.random.default_rng(0)
    labels, weights = 2 * rng.integers(classes, size=200), rng.uniform(0.5, 4, 200)
    rows = (rng.normal(size=(10, 6))[labels] + rng.normal(size=(200, 6))).astype(dtype)
    expected = LogisticRegression(alpha=0.01).fit(rows, labels, weights).predict_proba(rows)
    np.testing.assert_allclose(softmax(fit_logistic(rows, labels, 0.01, 100, weights)(rows), 1), expected, atol=2e-3)


def test_stopping_early_with_one_row_per_class_is_silent(recwarn):
    rows = np.eye(30)
    np.testing.assert_array_equal(fit_logistic(rows, np.arange(30), 1e-6, 2)(rows).argmax(1), np.arange(30))
    assert not recwarn
