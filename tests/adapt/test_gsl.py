import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from dist_smmcl import GSL, Graph, InputError, Recipe
from dist_smmcl.cluster.engine import open_engine
from dist_smmcl.config.settings import Settings
from dist_smmcl.io import as_collection, as_seeds
from dist_smmcl.jobs import adapt as adapt_job
from dist_smmcl.jobs import label as job
from dist_smmcl.jobs.workspace import open_workspace
from tests.adapt.domains import shifted
from tests.cases import communities

SOURCE, LABELS, TARGET, TRUTH = shifted(400)
PRESETS = pytest.mark.parametrize("preset", ["auto", "paper"])


def fitted(preset="auto", source=SOURCE, labels=LABELS, target=TARGET, **settings):
    return GSL(preset, **settings).fit(source, labels, X_target=target)


def unadapted(source, labels, target, truth):
    return LogisticRegression(max_iter=500).fit(np.hstack(source), labels).score(np.hstack(target), truth)


@parametrize_with_checks([GSL(), GSL("paper")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@PRESETS
def test_rows_outside_the_fit_are_labelled_each_on_its_own(preset):
    source, labels, target, truth = shifted()
    model = pickle.loads(pickle.dumps(fitted(preset, source, labels, [view[:250] for view in target])))
    new, truth = [view[250:] for view in target], truth[250:]
    assert model.score(new, truth) > max(0.9, unadapted(source, labels, new, truth) + 0.15)
    probabilities = model.predict_proba(new)
    np.testing.assert_array_equal(probabilities.argmax(1), model.predict(np.hstack(new)))
    for rows in (truth == 0, slice(1)):
        np.testing.assert_allclose(model.predict_proba([view[rows] for view in new]), probabilities[rows], atol=1e-9)
    np.testing.assert_array_equal(model.predict([view[:250] for view in target]), model.transduction_)


@pytest.mark.parametrize("form", [pd.DataFrame, zarr.array, sparse.csr_array, lambda view: da.from_array(view, 70)])
def test_the_kind_of_array_changes_nothing(form):
    source, target = ([form(view) for view in views] for views in (SOURCE, TARGET))
    model = fitted("auto", source, LABELS, target, block_rows=90)
    np.testing.assert_allclose(model.predict_proba(target), fitted().predict_proba(TARGET), atol=1e-3)


@PRESETS
def test_missing_views_and_labels(preset):
    source, target = ([view.copy() for view in views] for views in (SOURCE, TARGET))
    source[0][:20] = source[1][10:30] = target[0][:5] = target[1][:40] = np.nan
    names = np.array(["a", "b", "c", "d", None], object)
    model = fitted(preset, source, names[np.where(np.arange(len(LABELS)) % 3, LABELS, -1)], target)
    labels = model.predict(target)
    assert labels[:5].tolist() == [None] * 5 and (model.confidence_[:5] == 0).all()
    assert (labels == names[TRUTH])[5:].mean() > 0.9
    np.testing.assert_array_equal(labels, model.transduction_)


@PRESETS
def test_samples_stand_in_for_large_domains(preset):
    recipe = Recipe().with_values({"adaptation.source_rows": 200, "adaptation.target_rows": 200})
    source, labels, target, truth = shifted(6000)
    assert (GSL(preset, recipe=recipe).fit(source, labels, X_target=target).transduction_ == truth).mean() > 0.93


@pytest.mark.parametrize("shift", [0, 1.5])
def test_a_target_that_lacks_most_classes(shift):
    source, labels, target, truth = shifted(1200, classes=8, widths=(20,), noise=1.0, shift=shift)
    target, truth = [target[0][truth < 3]], truth[truth < 3]
    model = fitted("auto", source, labels, target)
    assert "class shares" in model.adaptation_.approach
    assert model.score(target, truth) > max(0.9, unadapted(source, labels, target, truth) - 0.01)


@pytest.mark.parametrize(("classes", "width", "noise"), [(6, 2, 0.3), (3, 1, 0.2), (200, 40, 1.0)])
def test_without_a_shift_it_keeps_up_with_logistic_regression(classes, width, noise):
    source, labels, target, truth = shifted(max(16 * classes, 600), classes, (width,), noise, shift=0)
    model = fitted("auto", source, labels, target)
    assert model.score(target, truth) > unadapted(source, labels, target, truth) - 0.02
    assert abs(model.confidence_.mean() - model.score(target, truth)) < 0.06


@PRESETS
@pytest.mark.parametrize("form", [sparse.csr_array, lambda counts: counts[:, :2100].toarray()], ids=["sparse", "dense"])
def test_very_wide_counts(preset, form):
    rng = np.random.default_rng(0)
    truth = np.arange(200) % 4
    words = np.hstack([truth[:, None] * 30 + rng.integers(30, size=(200, 8)), rng.integers(500_000, size=(200, 8))])
    counts = form(sparse.csr_array((np.ones(words.size), (np.repeat(np.arange(200), 16), words.ravel()))))
    assert fitted(preset, counts[:100], truth[:100], counts[100:160]).score(counts[160:], truth[160:]) > 0.95


@PRESETS
def test_a_target_of_one_row_and_constant_columns(preset):
    (source,), labels, (target,), truth = shifted(200, widths=(12,), noise=0.4, shift=0)
    source, target = (np.column_stack([each, np.full(len(each), 0.1)]) for each in (source, target))
    assert fitted(preset, source, labels, target[:1]).score(target, truth) > 0.95


def with_a_gap(view):
    view = view.copy()
    view[3, 2] = np.nan
    return view


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": TARGET[:1]}, "got 1 views.*GSL expects 2"),
        ({"target": TARGET[::-1]}, r"X_target\[0\] has 5 features, but GSL is expecting 8"),
        ({"target": [with_a_gap(TARGET[0]), TARGET[1]]}, r"X_target\[0\], row 3, column 2.*NaN"),
        ({"target": [TARGET[0], TARGET[1] * np.nan]}, r"X_target\[1\]: nearly every row is empty"),
        ({"target": [TARGET[0], TARGET[1][:9]]}, r"X_target\[1\] has 9 rows"),
        ({"target": TARGET[0][0]}, "X_target: has shape"),
        ({"target": [TARGET[0], Graph(np.eye(len(TRUTH)))]}, "is a graph"),
        ({"labels": np.zeros_like(LABELS)}, "only one class"),
        ({"labels": LABELS[1:]}, "one label for each row"),
        ({"source": [np.where(LABELS[:, None] == 2, np.nan, view) for view in SOURCE]}, "class 2 are empty"),
        ({"preset": "best"}, "preset"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        fitted(**change)


def test_priors_resume_and_leave_graphs_out(tmp_path):
    source, target = as_collection(SOURCE), as_collection([*TARGET, communities(TRUTH)])
    expected = fitted()
    for reused in ([], ["adaptation", "scores"]):
        with (
            open_engine() as engine,
            open_workspace(engine, job.plan_job(target, 4, Settings(), engine), tmp_path) as work,
        ):
            (scores,) = adapt_job.predict_target(work, source, as_seeds(LABELS, source.size), target, Settings())
            labels, confidence = scores.labels(), scores.dense(4).max(1)
        assert work.reused == reused
        np.testing.assert_array_equal(labels, expected.transduction_)
        np.testing.assert_array_equal(confidence, expected.confidence_)
