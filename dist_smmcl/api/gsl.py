"""GSL as a scikit-learn estimator."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dist_smmcl.api.conventions import labelled_accuracy, named, new_rows, or_uniform, set_feature_names
from dist_smmcl.cluster.engine import open_engine
from dist_smmcl.cluster.progress import progress_bars
from dist_smmcl.config.recipe import Recipe
from dist_smmcl.config.settings import make_settings
from dist_smmcl.encoders.models import MODELS
from dist_smmcl.io import Collection, Seeds, as_collection, as_seeds
from dist_smmcl.io.dask_arrays import computed_together
from dist_smmcl.io.in_memory import index_of
from dist_smmcl.io.pairing import refuse_labels_as_features
from dist_smmcl.jobs.adapt import SETTINGS, adapt, plan_adaptation
from dist_smmcl.jobs.workspace import open_workspace
from dist_smmcl.runs.rows import Rows
from dist_smmcl.store import in_memory


class GSL(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator):
    """Label one domain from the labels of another, by Guided Subspace Learning.

    `fit` runs on the active Dask client if there is one, and otherwise on this process's threads. The fitted model
    is one of the target domain, and treats every row on its own.

    Parameters
    ----------
    preset : {"auto", "paper"}, default="auto"
        The most accurate method, or the published one.
    text_model : str or path, default=None
        The ONNX sentence model for columns of text, as a hub name or a folder. "none" uses only their words.
    image_model : str or path, default=None
        The timm model for columns of paths to images, as a hub name or a folder.
    dtype : {"float32", "float64"}, default=None
        The precision of the features. None is "float32".
    block_rows : int, default=None
        Rows per task. None follows the size of the data.
    random_state : int, default=None
        The seed of all sampling. None is 0.
    recipe : Recipe, default=None
        Other constants for the method, to measure what one of them is worth.
    store : str or path, default=None
        A folder or URL to keep the work in, so that another `fit` resumes it and the command line can read the run.
    verbose : bool, default=False
        Show progress bars on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted.
    transduction_ : ndarray of shape (n_target_samples,)
        Each target row's label. One that has no view has -1, or None if the classes are not numbers.
    confidence_ : ndarray of shape (n_target_samples,)
        The probability that each target row's label is right.
    adaptation_ : Adaptation
        The model. Its `approach` says what was done about the difference between the domains.
    n_features_in_ : int
        The columns of all views.
    feature_names_in_ : ndarray of shape (n_columns,)
        The columns of `X`, if it is one or more DataFrames with columns named by text. `predict` matches them by name.
    description_ : tuple of str
        What each argument and column was taken for, in short lines.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from dist_smmcl import GSL
    >>> pixels, digits = load_digits(return_X_y=True)
    >>> model = GSL().fit(pixels[:900], digits[:900], X_target=pixels[900:] / 2 + 3)
    >>> bool((model.transduction_ == digits[900:]).mean() > 0.9)
    True
    """

    def __init__(
        self,
        preset: str = "auto",
        *,
        text_model: str | Path | None = None,
        image_model: str | Path | None = None,
        dtype: str | None = None,
        block_rows: int | None = None,
        random_state: int | None = None,
        recipe: Recipe | None = None,
        store: str | Path | None = None,
        verbose: bool = False,
    ) -> None:
        self.preset = preset
        self.text_model = text_model
        self.image_model = image_model
        self.dtype = dtype
        self.block_rows = block_rows
        self.random_state = random_state
        self.recipe = recipe
        self.store = store
        self.verbose = verbose

    def fit(self, X: Any, y: Any, *, X_target: Any = None, store: str | Path | None = None) -> GSL:
        """Learn from a labelled source domain, and label the target domain.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a list of them
            The source's views: NumPy, SciPy sparse, pandas, Dask or Zarr arrays. A row of NaN lacks that view. A
            DataFrame may also have gaps, categories, dates, text and paths to images.
        y : array-like of shape (n_samples,)
            The source's labels. Rows whose label is missing or -1 are left out, unless the labels are just -1 and 1.
        X_target : array-like or list, default=None
            The same views of the target. None takes `X`.
        store : str or path, default=None
            Overrides the estimator's own.

        Returns
        -------
        self : GSL
        """
        settings = make_settings(**{name: getattr(self, name) for name in (*SETTINGS, *MODELS)})
        (y,), source = computed_together(y=y), as_collection(X)
        target = source if X_target is None else as_collection(X_target, "X_target")
        seeds = _source_seeds(y, source.size)
        index_of(X, y)
        refuse_labels_as_features(source, seeds)
        with open_engine() as engine, progress_bars(self.verbose) as progress:
            plan = plan_adaptation(source, target, len(seeds.classes), settings, engine)
            with open_workspace(engine, plan, self.store if store is None else store, progress) as work:
                run = adapt(work, source, seeds, target, settings)
                assert run.adaptation is not None
                self.classes_, self.adaptation_, rows = seeds.classes, in_memory(run.adaptation), Rows(run)
                self.transduction_, self.confidence_ = named(self.classes_, rows.labels), rows.confidence
        self.n_features_in_, self._n_features_out = sum(view.shape[1] for view in source.views), len(seeds.classes)
        self.description_ = (*source.description, *seeds.description, *(() if target is source else target.description))
        set_feature_names(self, X)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return rows in the learned subspace.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a list of them
            Rows of the target domain. The views may also stand side by side in one matrix.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes)
            P_tᵀx, one score per class.
        """
        views = self._views(X)
        return np.concatenate([scores for scores, _ in self.adaptation_.score_pieces(views)])

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return class probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a list of them
            Rows of the target domain. The views may also stand side by side in one matrix.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Uniform for a row that has no view.
        """
        views = self._views(X)
        return or_uniform(self.adaptation_.probabilities(views))

    def predict(self, X: Any) -> np.ndarray:
        """Return a label for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a list of them
            Rows of the target domain. The views may also stand side by side in one matrix.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            A row that has no view is marked as in `transduction_`.
        """
        views = self._views(X)
        codes = [np.where(present, scores.argmax(1), -1) for scores, present in self.adaptation_.score_pieces(views)]
        return named(self.classes_, np.concatenate(codes))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict` on the rows that have a label.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a list of them
            Rows, as for `predict`.
        y : array-like of shape (n_samples,)
            Their labels. Unlabelled rows, marked as in `fit`, are left out.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        accuracy : float
        """
        return labelled_accuracy(self, X, y, sample_weight)

    def _views(self, X: Any) -> Collection:
        check_is_fitted(self)
        return new_rows(X, self.adaptation_.reductions, self.adaptation_.column_names)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _source_seeds(y: Any, size: int) -> Seeds:
    """Labels of just −1 and 1 are the usual two classes: with −1 as unlabelled there would be nothing to learn."""
    values = np.asarray(y)
    if not np.ma.is_masked(y) and values.dtype.kind in "if" and np.array_equal(np.unique(values), [-1, 1]):
        return replace(as_seeds(values > 0, size), classes=np.unique(values))
    return as_seeds(y, size)
