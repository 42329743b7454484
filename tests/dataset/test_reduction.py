import numpy as np
import pytest
from scipy import sparse

from dist_smmcl import Recipe
from dist_smmcl.config.settings import make_settings
from dist_smmcl.dataset.reduction import fit_reduction
from dist_smmcl.linalg.pca import principal_directions
from dist_smmcl.store import ArrayWriter

RNG = np.random.default_rng(0)
FLOATS = make_settings(dimensions=16, recipe=Recipe().with_values({"scaling.coded_width": 10**6}))


def wide_view(noise):
    return (RNG.normal(size=(400, 6)) @ RNG.normal(size=(6, 1030)) + noise * RNG.normal(size=(400, 1030))).astype("f4")


@pytest.mark.parametrize("form", [np.asarray, np.float64, sparse.csr_array])
def test_a_wide_view_is_projected_as_codes_with_little_error(form):
    view = wide_view(noise=1)
    coded, exact = (fit_reduction(view, each, ArrayWriter()) for each in (make_settings(dimensions=16), FLOATS))
    assert coded.steps is not None
    view[0] *= 1e6  # each row has a step of its own, so an outlier spoils no other
    reduced, expected = coded.apply(form(view)), exact.apply(view)
    assert reduced.dtype == np.float32
    assert (np.linalg.norm(reduced - expected, axis=1) < 0.02 * np.linalg.norm(expected, axis=1)).all()


def test_directions_that_rounding_would_drown_are_projected_in_floats():
    assert fit_reduction(wide_view(noise=0.02), make_settings(dimensions=16), ArrayWriter()).steps is None


@pytest.mark.parametrize(("rows", "kept"), [(5, 4), (40, 8), (600, 8)])
def test_a_sample_with_fewer_rows_than_columns_gives_orthonormal_directions(rows, kept):
    sample = RNG.normal(size=(rows, 700)) * 0.8 ** np.arange(700) + 3
    basis = principal_directions(sample, sample.mean(0), 8, RNG)
    np.testing.assert_allclose(basis.T @ basis, np.eye(kept), atol=1e-6)
    spectrum = np.linalg.svd(sample - sample.mean(0), compute_uv=False)[:kept]
    np.testing.assert_allclose(np.linalg.norm((sample - sample.mean(0)) @ basis, axis=0), spectrum, rtol=1e-3)
