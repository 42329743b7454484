"""A finished run in Python: its labels, and all that the re-labelling loop does with it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from scipy import sparse

from dist_smmcl.api.conventions import new_rows
from dist_smmcl.cluster.engine import Engine, open_local_engine
from dist_smmcl.cluster.progress import progress_bars
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.request import Request
from dist_smmcl.errors import InputError
from dist_smmcl.io import open_collection
from dist_smmcl.io.frames import is_pandas
from dist_smmcl.io.in_memory import index_of
from dist_smmcl.io.specs import FrameArgument
from dist_smmcl.jobs import label as job
from dist_smmcl.jobs.exports import read_graph
from dist_smmcl.jobs.request import engine_for
from dist_smmcl.jobs.workspace import open_reading_workspace, open_workspace
from dist_smmcl.runs.batches import Batches
from dist_smmcl.runs.diff import Diff, GuessDiff
from dist_smmcl.runs.export import table_chunks
from dist_smmcl.runs.predict import prediction_chunks
from dist_smmcl.runs.record import Run
from dist_smmcl.runs.review import can_review, judge_seeds, try_teachers
from dist_smmcl.runs.rows import Rows
from dist_smmcl.runs.suggest import check_counts, suggestion_table
from dist_smmcl.runs.summary import summarise
from dist_smmcl.runs.suspects import suspects_table
from dist_smmcl.store import HELD, Store, store_failures

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd

    from dist_smmcl.runs.report import Report

Files = Any
"""A path, a DataFrame, or a list of them."""


@dataclass(frozen=True, repr=False)
class Result:
    """A run, from `label`, `open_run` or a fitted estimator's `result_`.

    Attributes
    ----------
    run : Run
        The whole record.
    store : str or None
        Where the run is kept.
    number : int, "held" or None
        The run's number in that store.
    summary : str
        What the command line would have printed.

    Examples
    --------
    >>> import dist_smmcl
    >>> result = dist_smmcl.label(views="jobs/wine/phenols.csv", labels="jobs/wine/seeds.csv", quiet=True)
    >>> result.suggest(5).columns.tolist()
    ['id', 'label', 'audit', 'guess']
    """

    run: Run
    store: str | None = None
    number: int | str | None = None
    summary: str = ""
    placement: Request = field(default_factory=lambda: Request(quiet=True))
    """Where further work on the run is done."""
    index: Any = None
    """The index of the DataFrame that `fit` was given. The tables have it too, beside the row numbers in `id`."""

    def __repr__(self) -> str:
        return self.summary or summarise(self.run)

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
        with store_failures(self.store):
            return _indexed(pa.Table.from_batches(table_chunks(self.run, min_precision)), self.index)

    def to_dask(self, min_precision: float | None = None) -> "dd.DataFrame":
        """Return the table of `to_frame` as a lazy Dask DataFrame, with a partition for each row block.

        Parameters
        ----------
        min_precision : float, default=None
            Adds the column `accepted`, which marks the rows that can be taken at this precision.

        Returns
        -------
        table : dask.dataframe.DataFrame
        """
        from dist_smmcl.runs.lazy import lazy_table

        with store_failures(self.store):
            return lazy_table(self.run, self.store, min_precision, self.index)

    def features(self) -> "da.Array":
        """Return the space of the joint graph: the views side by side, scaled, reduced and weighted.

        Returns
        -------
        features : dask.array.Array of shape (n_samples, n_columns)
            It is lazy, and its rows are in input order.
        """
        from dist_smmcl.runs.lazy import lazy_features

        return lazy_features(self.run, self.store)

    def adjacency(self, name: str = "joint") -> sparse.csr_array:
        """Return a graph's symmetric weights W.

        Parameters
        ----------
        name : str, default="joint"
            A view's name, or "joint" for the graph of all views.

        Returns
        -------
        weights : scipy.sparse.csr_array of shape (n_samples, n_samples)
            Rows and columns are in input order. Of identical rows one has the edges, and the others are tied to it.
        """
        return read_graph(self.run, self.store, name)

    def laplacian(self, name: str = "joint") -> sparse.csr_array:
        """Return a graph's Laplacian L = D − W, where W is its `adjacency` and D has the sums of W's rows.

        Parameters
        ----------
        name : str, default="joint"
            A view's name, or "joint" for the graph of all views.

        Returns
        -------
        laplacian : scipy.sparse.csr_array of shape (n_samples, n_samples)
            In float64, since rounding D to float32 could leave L with negative eigenvalues.
        """
        weights = self.adjacency(name).astype(float)
        return sparse.diags_array(weights.sum(1), format="csr") - weights

    def predict(self, views: Any) -> "pd.DataFrame":
        """Label new rows without a job.

        Parameters
        ----------
        views : str, path, array-like, or a list of them
            The new rows, as files or arrays, with the views that the run had.

        Returns
        -------
        table : DataFrame
        """
        first = views[0] if isinstance(views, list | tuple) and views else views
        if isinstance(first, str | Path):
            rows, index = open_collection(as_arguments(views), id_column=self.placement.id), None
        elif is_pandas(first) and self.run.dataset.ids() is not None:
            rows, index = open_collection(as_arguments(views, "views"), id_column=self.placement.id), None
        else:
            rows, index = new_rows(views, self.run.reductions, column_names(self.run)), index_of(views)
        with store_failures(self.store):
            return _indexed(pa.Table.from_batches(prediction_chunks(self.run, rows)), index)

    def diff(self, since: int | str | Result | None = None, show: Files = ()) -> Diff | GuessDiff:
        """Compare with an earlier run.

        Parameters
        ----------
        since : int, "guesses" or Result, default=None
            The earlier run, or this run's own guesses. None takes the store's run before this one, or else those.
        show : str, path, DataFrame or list, default=()
            Tables and their columns to put beside each id, as in "items.csv#text".

        Returns
        -------
        diff : Diff
            It prints as a summary. Its `to_frame` has the changed rows.
        """
        if not isinstance(since, Result):
            with store_failures(self.store):
                numbers = [] if self.store is None else Store(self.store).runs()
            earlier = [each for each in numbers if self.number == HELD or each < int(self.number or 0)]
            if since == "guesses" or (since is None and not earlier and self.run.priors):
                if not self.run.priors:
                    raise InputError("this run had no guesses to compare with. Label with --guesses.")
                return GuessDiff(self.run, self._shown(show))
            if self.store is None:
                raise InputError("there is no store with earlier runs. Give `since` another result.")
            if since is None and not earlier:
                raise InputError(f"{self.store} has no run before {self.number}. Label again with new seeds or rows.")
            since = open_run(self.store, earlier[-1] if since is None else since)
        with store_failures(self.store):
            return Diff(since.run, self.run, self._shown(show))

    def suggest(self, count: int | None = None, audit: int = 0, show: Files = ()) -> "pd.DataFrame":
        """Choose rows to label next.

        Parameters
        ----------
        count : int, default=None
            Rows to suggest. None is 100, or none beside an audit.
        audit : int, default=0
            Rows to draw at random, to measure accuracy on.
        show : str, path, DataFrame or list, default=()
            Tables and their columns to put beside each id, as in "items.csv#text".

        Returns
        -------
        table : DataFrame
            With an empty column `label` to fill in.
        """
        return _indexed(self.suggestion_table(count, audit, show), self.index)

    def suspects(self, show: Files = ()) -> "pd.DataFrame":
        """Check each seed against the others.

        Parameters
        ----------
        show : str, path, DataFrame or list, default=()
            Tables and their columns to put beside each id, as in "items.csv#text".

        Returns
        -------
        table : DataFrame
            The seeds, the most likely to be wrong first.
        """
        return _indexed(self.suspects_table(show), self.index)

    def report(self, show: Files = ()) -> "Report":
        """Make the HTML report.

        Parameters
        ----------
        show : str, path, DataFrame or list, default=()
            Tables and their columns to put beside each id, as in "items.csv#text".

        Returns
        -------
        report : Report
            A notebook shows it inline, and its `save` writes it.
        """
        from dist_smmcl.runs.report import make_report

        with self._workspace(writes=True) as work:
            review = (judge_seeds(work, self.run), try_teachers(work, self.run)) if can_review(self.run) else None
            return make_report(work, self.run, self.number, review, self._shown(show))

    def suggestion_table(self, count: int | None, audit: int, show: Files) -> pa.Table:
        count = check_counts(count, audit)
        with self._workspace(writes=False) as work:
            store = None if self.store is None else Store(self.store)
            number = self.number if isinstance(self.number, int) else store.latest() if store else 0
            return suggestion_table(work, self.run, count, audit, self._shown(show), Batches(store, number))

    def suspects_table(self, show: Files) -> pa.Table:
        if not can_review(self.run):
            raise InputError("this run has no seeds to check against each other. Label with seeds of two classes.")
        with self._workspace(writes=True) as work:
            return suspects_table(Rows(self.run), judge_seeds(work, self.run), self._shown(show))

    def _shown(self, show: Files) -> list[str]:
        """Return tables to show as arguments. After `fit` on a DataFrame, its index says which row is which."""
        tables = list(show) if isinstance(show, list | tuple) else [show]
        if self.index is not None:
            tables = [_by_row_number(table, self.index) if is_pandas(table) else table for table in tables]
        return as_arguments(tables)

    @contextmanager
    def _workspace(self, writes: bool) -> Iterator[Workspace]:
        """A run without a store is in this process's memory, so work on it stays here."""
        with self._local_engine() if self.store is None else engine_for(self.placement) as engine:
            plan = job.plan_review(self.run, engine)
            with progress_bars(writes and not self.placement.quiet) as progress:
                opened = (
                    open_workspace(engine, plan, self.store, progress)
                    if writes
                    else open_reading_workspace(engine, plan, self.store)
                )
                with opened as work:
                    yield work

    def _local_engine(self) -> AbstractContextManager[Engine]:
        return open_local_engine("" if self.placement.workers else self.placement.memory_limit)


def open_run(store: str | Path, number: int | str | None = None) -> Result:
    """Open a run of a store.

    Parameters
    ----------
    store : str or path
        The folder or URL of a store.
    number : int or "held", default=None
        The run. None takes the latest, and "held" the one that was held back.

    Returns
    -------
    result : Result

    Examples
    --------
    >>> import dist_smmcl
    >>> _ = dist_smmcl.label(views="jobs/wine/phenols.csv", labels="jobs/wine/seeds.csv", store="s.zarr", quiet=True)
    >>> dist_smmcl.open_run("s.zarr").number
    1
    """
    with store_failures(store):
        opened = Store(store)
        number = opened.latest() or None if number is None else number
        return Result(opened.run(Run, number), opened.location, number)


def column_names(run: Run) -> Sequence[Sequence[str]]:
    """Return the names of each view's columns, where it came with any."""
    return getattr(run.adaptation or run.dataset, "column_names", [])


def as_arguments(files: Files, name: str = "show") -> list[str]:
    """Return paths and DataFrames as arguments."""
    items = list(files) if isinstance(files, list | tuple) else [files]
    texts: list[str] = []
    for number, item in enumerate(items):
        if is_pandas(item) or isinstance(item, pa.Table):
            texts.append(FrameArgument.of(item, name if len(items) == 1 else f"{name}[{number}]"))
        elif isinstance(item, str | os.PathLike):
            texts.append(item if isinstance(item, str) else os.fspath(item))
        else:
            raise InputError(f"`{name}` takes paths and DataFrames, not {type(item).__name__}. For arrays use SMMCL.")
    return texts


def _indexed(table: pa.Table, index: Any) -> "pd.DataFrame":
    frame = table.to_pandas()
    return frame if index is None else frame.set_axis(index[frame["id"].to_numpy()])


def _by_row_number(table: Any, index: Any) -> Any:
    """Return a DataFrame or Series with the row numbers of `index` as its ids."""
    table = table.to_frame() if table.ndim == 1 else table
    if not table.index.equals(index):
        if not table.index.is_unique or not table.index.isin(index).any():
            raise InputError("`show` has another index than the DataFrame that was fitted. Give it that one.")
        table = table.reindex(index)
    table = table.rename(columns=lambda name: f"shown_{name}" if str(name).casefold() == "id" else name)
    return table.reset_index(drop=True).assign(id=range(len(table)))
