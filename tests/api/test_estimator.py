import inspect
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from dist_smmcl import SMMCL, InputError
from dist_smmcl.config.settings import Settings
from tests.cases import accuracy, blobs, seeded

VIEWS, TRUTH = blobs()
Y = seeded(TRUTH, 4)


def test_every_setting_is_a_parameter():
    assert set(Settings.__struct_fields__) <= set(inspect.signature(SMMCL).parameters)
    assert clone(SMMCL(n_neighbors=7)).fit(VIEWS, Y).run_.settings.n_neighbors == 7


@pytest.mark.parametrize(
    "form", [pd.DataFrame, zarr.array, lambda view: da.from_array(view, chunks=100), np.ndarray.tolist, np.longdouble]
)
def test_the_kind_of_array_changes_nothing(form):
    expected = SMMCL().fit(VIEWS, Y).label_distributions_
    np.testing.assert_allclose(SMMCL().fit([form(view) for view in VIEWS], Y).label_distributions_, expected, atol=1e-3)


def test_views_are_left_as_they_were():
    views = [np.abs(view).astype(np.float32) for view in VIEWS]
    copies = [view.copy() for view in views]
    SMMCL().fit(views, Y)
    for view, copy in zip(views, copies, strict=True):
        np.testing.assert_array_equal(view, copy)


@pytest.mark.parametrize("settings", [{}, {"preset": "paper", "probes": 600}], ids=str)
def test_row_order_blocks_and_class_names_hardly_matter(settings):
    expected, order = SMMCL(**settings).fit(VIEWS, Y).transduction_, np.random.default_rng(0).permutation(len(Y))
    names = np.array(["d", "NA", "-1", "é", None], object)
    labels = SMMCL(**settings, block_rows=100).fit([view[order] for view in VIEWS], names[Y[order]]).transduction_
    assert (labels == names[expected[order]]).mean() > 0.98


def test_predict_labels_new_rows_after_pickling():
    views, truth = blobs(1500, noise=0.8)
    y = seeded(truth[:1200], 5)
    model = pickle.loads(pickle.dumps(SMMCL().fit([view[:1200] for view in views], y)))
    new = [view[1200:] for view in views]
    assert model.score(new, truth[1200:]) > accuracy(model.transduction_, truth[:1200], y) - 0.02
    np.testing.assert_array_equal(model.predict_proba(new).argmax(1), model.predict(new))
    with pytest.raises(InputError, match="expecting 8 features"):
        model.predict(new[::-1])


def test_a_prediction_does_not_depend_on_the_rest_of_its_batch():
    model = SMMCL().fit(VIEWS, Y)
    alone = [model.predict_proba([view[[row]] for view in VIEWS]) for row in range(50)]
    np.testing.assert_allclose(np.vstack(alone), model.predict_proba(VIEWS)[:50], rtol=0, atol=1e-7)


def test_the_frame_agrees_with_the_attributes():
    model = SMMCL().fit(VIEWS, Y)
    frame = model.to_frame()
    assert list(frame.columns[:6]) == ["id", "label", "confidence", "status", "round", "support"]
    np.testing.assert_array_equal(frame.label, model.transduction_)
    np.testing.assert_array_equal(frame.label_2[Y < 0], np.argsort(-model.label_distributions_, 1)[Y < 0, 1])
    np.testing.assert_allclose(frame.confidence, model.label_distributions_.max(1), atol=1e-5)
    np.testing.assert_allclose(frame.weight_view0 + frame.weight_view1, 1, atol=2e-3)
    assert sorted(set(frame["round"])) == list(range(len(model.run_.history) + 1))


@pytest.mark.parametrize(
    "bad", [{"preset": "best"}, {"n_neighbors": 0}, {"tolerance": "low"}, {"class_shares": {0: 1}}]
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        SMMCL(**bad).fit(VIEWS, Y)


MINUS_ONE_IS_A_CLASS = {"check_classifiers_classes": "-1 marks an unlabelled row"}


@parametrize_with_checks([SMMCL()], expected_failed_checks=lambda _: MINUS_ONE_IS_A_CLASS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("views", [VIEWS[:1], VIEWS], ids=["one view", "two side by side"])
def test_parallel_post_fit_predicts_block_by_block(views):
    from dask_ml.wrappers import ParallelPostFit

    model = SMMCL().fit(views, Y)
    wrapped, new = ParallelPostFit(model), da.from_array(np.hstack(views), chunks=(250, -1))
    np.testing.assert_array_equal(wrapped.predict(new).compute(), model.predict(views))
    np.testing.assert_allclose(wrapped.predict_proba(new).compute(), model.predict_proba(views), atol=1e-4)
