"""SMMCL as a scikit-learn estimator."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dist_smmcl.api.conventions import labelled_accuracy, named, new_rows, or_uniform, set_feature_names
from dist_smmcl.api.result import Result, column_names
from dist_smmcl.cluster.engine import open_engine
from dist_smmcl.cluster.progress import progress_bars
from dist_smmcl.config.recipe import Recipe
from dist_smmcl.config.settings import Settings, make_settings
from dist_smmcl.io import as_collection, as_seeds
from dist_smmcl.io.class_names import as_class_names
from dist_smmcl.io.dask_arrays import computed_together
from dist_smmcl.io.guesses import as_guesses
from dist_smmcl.io.in_memory import index_of
from dist_smmcl.io.pairing import refuse_labels_as_features
from dist_smmcl.jobs.class_names import NamedClasses
from dist_smmcl.jobs.guesses import GivenGuesses, GuessSource, with_classes
from dist_smmcl.jobs.label import describe_input, label, plan_job
from dist_smmcl.jobs.source_priors import SourceDomain
from dist_smmcl.jobs.workspace import open_workspace
from dist_smmcl.runs.predict import predict_probabilities
from dist_smmcl.store import in_memory

if TYPE_CHECKING:
    import pandas as pd


class SMMCL(ClassifierMixin, BaseEstimator):
    """Label a multi-view collection from a few labelled rows, by curriculum label propagation.

    `fit` runs on the active Dask client if there is one, and otherwise on this process's threads.

    Parameters
    ----------
    preset : {"auto", "paper"}, default="auto"
        The most accurate parts, or the published ones.
    method : {"smmcl", "laplace", "poisson", "lgc"}, default="smmcl"
        The curriculum, or one propagation on the joined views.
    n_neighbors : int, default=None
        Neighbours per row. Here and below, None takes the preset's value, which for "auto" is 10.
    scaling : {"auto", "none"}, default=None
        Scale each view by its kind ("auto"), or keep its distances.
    dimensions : int, default=None
        Wider views are reduced to this many columns (128).
    text_model : str or path, default=None
        The ONNX sentence model for columns of text, as a hub name or a folder. "none" uses only their words.
    image_model : str or path, default=None
        The timm model for columns of paths to images, as a hub name or a folder.
    view_weights : dict, default=None
        Weights of views by name, such as {"view0": 2}, in place of those that the seeds choose. The others weigh 1.
    edge_weights : {"gaussian", "adaptive"}, default=None
        A local Gaussian ("gaussian"), or one that is fitted per column.
    search : {"auto", "cells", "pynndescent", "exact"}, default=None
        How neighbours are found: as the data suggest ("auto"), in k-means cells, by pynndescent, or among all rows.
    recall : float, default=None
        The share of the true neighbours to find (0.95). 1 searches exactly.
    stretch : float, default=None
        A lower recall is accepted if neighbours are at most this much further than the true ones (0.02).
    alpha : float, default=None
        In ADMM, the price of what teachers share (0.6).
    beta : float, default=None
        In ADMM, the price of one teacher's own opinion (0.5).
    gamma : float, default=None
        In ADMM, the reward for selecting a row (1).
    theta : float, default=None
        Under "paper", how firmly learned rows keep their labels (0.01).
    probes : int, default=None
        Under "paper", the Lanczos vectors per graph, and the most probes per diagonal (256). The teachers are exact
        from the number of rows up.
    order : {"teachers", "random"}, default=None
        Admit the rows that the teachers find easiest ("teachers"), or random ones as a control.
    tolerance : float, default=None
        The relative residual at which conjugate gradients stop (0.01).
    dtype : {"float32", "float64"}, default=None
        The precision of features, graphs and solves ("float32").
    block_rows : int, default=None
        Rows per task. 0, the preset's value, follows the size of the data.
    random_state : int, default=None
        The seed of all sampling (0).
    recipe : Recipe, default=None
        Other constants for the method, to measure what one of them is worth.
    class_shares : dict, default=None
        Each class's share of the collection, if that is known.
    store : str or path, default=None
        A folder or URL to keep the work in, so that another `fit` resumes it, reuses its graphs or appends to its
        rows. The fitted model reads from it, and so stops working once its run is pruned.
    verbose : bool, default=False
        Show progress bars on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted.
    transduction_ : ndarray of shape (n_samples,)
        Each row's label. An unreached row has -1, or None if the classes are not numbers.
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        Each row's class probabilities, which are uniform for an unreached row.
    confidence_ : ndarray of shape (n_samples,)
        The probability that each row's label is right.
    support_ : ndarray of shape (n_samples,)
        How well the seeds account for each row; 1 is the average. It is low in a class that has no seed.
    view_weights_ : dict
        Each view's weight by name. `to_frame` has them per row.
    estimate_ : Estimate or None
        Accuracy on the audit rows, or else on withheld seeds.
    result_ : Result
        The run with `report`, `suggest`, `suspects` and `diff`.
    run_ : Run
        The whole record, with each graph's recall, the rounds, and the time by stage.
    n_features_in_ : int
        The columns of all views of features.
    feature_names_in_ : ndarray of shape (n_columns,)
        The columns of `X`, if it is one or more DataFrames with columns named by text. `predict` matches them by name.
    description_ : tuple of str
        What each argument and column was taken for, in short lines.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from dist_smmcl import SMMCL
    >>> pixels, digits = load_digits(return_X_y=True)
    >>> y = np.where(np.arange(len(digits)) < 50, digits, -1)
    >>> model = SMMCL().fit([pixels[:, :32], pixels[:, 32:]], y)
    >>> bool((model.transduction_ == digits).mean() > 0.8)
    True
    """

    def __init__(
        self,
        preset: str = "auto",
        *,
        method: str = "smmcl",
        n_neighbors: int | None = None,
        scaling: str | None = None,
        dimensions: int | None = None,
        text_model: str | Path | None = None,
        image_model: str | Path | None = None,
        view_weights: Mapping[str, float] | None = None,
        edge_weights: str | None = None,
        search: str | None = None,
        recall: float | None = None,
        stretch: float | None = None,
        alpha: float | None = None,
        beta: float | None = None,
        gamma: float | None = None,
        theta: float | None = None,
        probes: int | None = None,
        order: str | None = None,
        tolerance: float | None = None,
        dtype: str | None = None,
        block_rows: int | None = None,
        random_state: int | None = None,
        recipe: Recipe | None = None,
        class_shares: Mapping[Any, float] | None = None,
        store: str | Path | None = None,
        verbose: bool = False,
    ) -> None:
        self.preset = preset
        self.method = method
        self.n_neighbors = n_neighbors
        self.scaling = scaling
        self.dimensions = dimensions
        self.text_model = text_model
        self.image_model = image_model
        self.view_weights = view_weights
        self.edge_weights = edge_weights
        self.search = search
        self.recall = recall
        self.stretch = stretch
        self.alpha = alpha
        self.beta = beta
        self.gamma = gamma
        self.theta = theta
        self.probes = probes
        self.order = order
        self.tolerance = tolerance
        self.dtype = dtype
        self.block_rows = block_rows
        self.random_state = random_state
        self.recipe = recipe
        self.class_shares = class_shares
        self.store = store
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        audit: Any = None,
        guesses: Any = None,
        class_names: Any = None,
        X_source: Any = None,
        y_source: Any = None,
        store: str | Path | None = None,
    ) -> SMMCL:
        """Label all rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a list of them
            One view or several: NumPy, SciPy sparse, pandas, Dask or Zarr arrays, or a `Graph`. A row of NaN lacks
            that view. Each column of embeddings in a DataFrame is a view, and a dict gives views their names.
        y : array-like of shape (n_samples,)
            The seeds. Among numbers -1 means unlabelled, and so does any missing or masked value.
        audit : array-like of bool or int, default=None
            A mask or the numbers of labelled rows, drawn at random, that are withheld in order to score the run.
        guesses : array-like, DataFrame, or a dict of them, default=None
            Labels that the run may overrule, beside which `y` may have few labels, or be None. Either one guessed
            label for each row, marked as in `y` where there is none; or a DataFrame with the columns `label` and
            `confidence`; or probabilities, logits or similarities with one column for each class, and NaN in rows
            that have none. A dict gives several sources by name.
        class_names : list of str, or dict, default=None
            The classes, or a description of each by class. Their cosines with the text in `X` are a source of guesses.
        X_source : array-like or list, default=None
            The same views of a labelled domain. GSL's predictions from it are one more source of guesses.
        y_source : array-like, default=None
            That domain's labels.
        store : str or path, default=None
            Overrides the estimator's own.

        Returns
        -------
        self : SMMCL
        """
        settings = make_settings(**{name: getattr(self, name) for name in Settings.__struct_fields__})
        y, audit, guesses, y_source = computed_together(y=y, audit=audit, guesses=guesses, y_source=y_source)
        collection, location = as_collection(X), self.store if store is None else store
        sources: list[GuessSource] = [GivenGuesses(each) for each in as_guesses(guesses, X, collection.size)]
        if class_names is not None:
            sources.append(NamedClasses(as_class_names(class_names)))
        seeds = as_seeds(y, collection.size, audit, optional=bool(sources) or X_source is not None)
        index = index_of(X, y)
        refuse_labels_as_features(collection, seeds)
        if X_source is not None or y_source is not None:
            index_of(X_source, y_source, "X_source")
            rows = as_collection(X_source, "X_source")
            sources.append(SourceDomain(rows, as_seeds(y_source, rows.size, name="y_source")))
        seeds = with_classes(seeds, sources)
        with open_engine() as engine, progress_bars(self.verbose) as progress:
            plan = plan_job(collection, len(seeds.classes), settings, engine, sources=len(sources))
            with open_workspace(engine, plan, location, progress) as work:
                run = label(work, collection, seeds, settings, self.class_shares, guesses=sources)
                self.run_ = in_memory(run) if location is None and work.store is not None else run
                stored = None if location is None or work.store is None else work.store.location
                self.result_ = Result(self.run_, stored, work.published if stored else None, index=index)
            self._positions = self.run_.dataset.positions()
            self.classes_ = seeds.classes
            self.estimate_ = self.run_.estimate
            self.view_weights_ = run.dataset.view_weights()
            self.transduction_ = named(self.classes_, self._by_row([block.labels() for block in self.run_.scores]))
            self.confidence_ = self._by_row([block.probabilities.get()[:, 0].copy() for block in self.run_.scores])
            self.support_ = self._by_row([self.run_.support.get()])
        self.n_features_in_ = sum(view.shape[1] for view in collection.views if not view.is_graph)
        self.description_ = tuple(describe_input(collection, seeds, sources))
        set_feature_names(self, X)
        self.__dict__.pop("_distributions", None)
        return self

    @property
    def label_distributions_(self) -> np.ndarray:
        check_is_fitted(self)
        return self._distributions

    @cached_property
    def _distributions(self) -> np.ndarray:
        """Built on first use, because rows × classes can be far larger than the rest of a run."""
        return or_uniform(self._by_row([block.dense(len(self.classes_)) for block in self.run_.scores]))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return class probabilities for new rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a list of them
            New rows, with the same views of features. The views may also stand side by side in one matrix.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
        """
        return or_uniform(self._votes(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return a label for each new row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a list of them
            New rows, with the same views of features. The views may also stand side by side in one matrix.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            A row with no labelled neighbour is marked as in `transduction_`.
        """
        votes = self._votes(X)
        return named(self.classes_, np.where(votes.any(1), votes.argmax(1), -1))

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

    def to_frame(self, min_precision: float | None = None) -> "pd.DataFrame":
        """Return the table that the command line writes.

        Parameters
        ----------
        min_precision : float, default=None
            Adds the column `accepted`, which marks the rows that can be taken at this precision.

        Returns
        -------
        table : DataFrame
        """
        check_is_fitted(self)
        frame = self.result_.to_frame(min_precision)
        for name in frame.columns[frame.columns.str.fullmatch(r"label(_\d+)?")]:
            frame[name] = frame[name].cat.set_categories(self.run_.classes).cat.rename_categories(self.classes_)
        return frame

    def _votes(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        rows = new_rows(X, self.run_.reductions, column_names(self.run_))
        return np.concatenate([probabilities for probabilities, _ in predict_probabilities(self.run_, rows)])

    def _by_row(self, blocks: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(blocks)[self._positions]
