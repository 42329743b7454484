"""SMMCL as a scikit-learn estimator."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dist_smmcl.api.conventions import named, new_rows, or_uniform
from dist_smmcl.api.result import Result
from dist_smmcl.cluster.engine import open_engine
from dist_smmcl.cluster.progress import progress_bars
from dist_smmcl.config.settings import Settings, make_settings
from dist_smmcl.io import as_collection, as_seeds
from dist_smmcl.jobs.label import label, plan_job
from dist_smmcl.jobs.source_priors import SourceDomain, priors_from, with_classes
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
    n_neighbors, scaling, dimensions, edge_weights, recall, stretch, alpha, beta, gamma, theta, probes, order, \
tolerance, dtype, block_rows, random_state : default=None
        The settings of `dist_smmcl.config.settings.Settings`. None takes the preset's value.
    class_shares : mapping from class to share, default=None
        The collection's class shares, if they are known.
    store : path or URL, default=None
        Where to keep the work, so that another `fit` resumes it, reuses its graphs or appends to its rows.
        The fitted model reads from it, and so stops working once its run is pruned.
    verbose : bool, default=False
        Show progress bars on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    transduction_ : ndarray of shape (rows,)
        Each row's label. An unreached row has -1, or None if the classes are not numbers.
    label_distributions_ : ndarray of shape (rows, classes)
        Uniform for an unreached row.
    confidence_, support_ : ndarray of shape (rows,)
    view_weights_ : dict
        Each view's weight by name. `to_frame` has them per row.
    estimate_ : Estimate or None
        Accuracy on the audit rows, or else on withheld seeds.
    result_ : Result
        The run with `report`, `suggest`, `suspects` and `diff`.
    run_ : Run
        The whole record, with each graph's recall, the rounds, and the time by stage.
    """

    def __init__(
        self,
        preset: str = "auto",
        *,
        method: str = "smmcl",
        n_neighbors: int | None = None,
        scaling: str | None = None,
        dimensions: int | None = None,
        edge_weights: str | None = None,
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
        class_shares: Mapping[Any, float] | None = None,
        store: str | Path | None = None,
        verbose: bool = False,
    ) -> None:
        self.preset, self.method, self.n_neighbors, self.scaling = preset, method, n_neighbors, scaling
        self.dimensions, self.edge_weights, self.recall, self.stretch = dimensions, edge_weights, recall, stretch
        self.alpha, self.beta, self.gamma, self.theta, self.probes = alpha, beta, gamma, theta, probes
        self.order, self.tolerance, self.dtype, self.block_rows = order, tolerance, dtype, block_rows
        self.random_state, self.class_shares, self.store, self.verbose = random_state, class_shares, store, verbose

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
        X_source: Any = None,
        y_source: Any = None,
        store: str | Path | None = None,
    ) -> SMMCL:
        """Label all rows.

        `X` is one view or a list of views: NumPy, SciPy sparse, pandas, Dask or Zarr arrays, or a `Graph`. A row
        of NaN lacks that view. In a numeric `y`, -1 means unlabelled; in any other, a missing value does. `audit`
        marks labelled rows, drawn at random, that are withheld in order to score the run. `store` overrides the
        estimator's own.

        `X_source` and `y_source` are the same views of a labelled domain, and its labels. GSL's confident predictions
        then become soft seeds, and `y` may have few labels, or be None.
        """
        settings = make_settings(**{name: getattr(self, name) for name in Settings.__struct_fields__})
        collection, location = as_collection(X), self.store if store is None else store
        seeds, source = as_seeds(y, collection.size, audit, optional=X_source is not None), None
        if X_source is not None or y_source is not None:
            rows = as_collection(X_source, "X_source")
            source = SourceDomain(rows, as_seeds(y_source, rows.size, name="y_source"))
            seeds = with_classes(source.seeds.classes, seeds)
        with open_engine() as engine, progress_bars(self.verbose) as progress:
            plan = plan_job(collection, len(seeds.classes), settings, engine)
            with open_workspace(engine, plan, location, progress) as work:
                priors = None if source is None else priors_from(work, source, collection, settings)
                run = label(work, collection, seeds, settings, self.class_shares, priors=priors)
                self.run_ = in_memory(run) if location is None and work.store is not None else run
                stored = None if location is None or work.store is None else work.store.location
                self.result_ = Result(self.run_, stored, work.published if stored else None)
            self._positions = self.run_.dataset.positions()
            self.classes_ = seeds.classes
            self.estimate_ = self.run_.estimate
            self.view_weights_ = run.dataset.view_weights()
            self.transduction_ = named(self.classes_, self._by_row([block.labels() for block in self.run_.scores]))
            self.confidence_ = self._by_row([block.probabilities.get()[:, 0].copy() for block in self.run_.scores])
            self.support_ = self._by_row([self.run_.support.get()])
        self.n_features_in_ = sum(view.shape[1] for view in collection.views if not view.is_graph)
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
        """Return class probabilities, shape (rows, classes), for new rows with the same views of features.

        They may also stand side by side in one matrix.
        """
        return or_uniform(self._votes(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return a label for each new row. One with no labelled neighbour is marked as in `transduction_`."""
        votes = self._votes(X)
        return named(self.classes_, np.where(votes.any(1), votes.argmax(1), -1))

    def to_frame(self, min_precision: float | None = None) -> "pd.DataFrame":
        """Return the table that the command line writes. With `min_precision` it has the column `accepted`."""
        check_is_fitted(self)
        frame = self.result_.to_frame(min_precision)
        for name in frame.columns[frame.columns.str.fullmatch(r"label(_\d+)?")]:
            frame[name] = frame[name].cat.set_categories(self.run_.classes).cat.rename_categories(self.classes_)
        return frame

    def _votes(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.concatenate(list(predict_probabilities(self.run_, new_rows(X, self.run_.dataset.reductions))))

    def _by_row(self, blocks: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(blocks)[self._positions]
