"""The functions that run a job on files, and that tend a store."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from dist_smmcl.api.result import Files, Result, as_arguments
from dist_smmcl.cluster.progress import progress_bars
from dist_smmcl.config.request import INPUTS, Request, make_request
from dist_smmcl.errors import InputError
from dist_smmcl.jobs.first_batch import first_batch
from dist_smmcl.jobs.request import run_request
from dist_smmcl.runs.status import describe_store
from dist_smmcl.store import Store, pruning, store_failures

if TYPE_CHECKING:
    import pandas as pd


def label(**options: Any) -> Result:
    """Run a job from files.

    Parameters
    ----------
    **options : dict
        The keys of a job file, such as `views`, `labels`, `store` and `out`. A DataFrame may stand for a file.

    Returns
    -------
    result : Result

    Examples
    --------
    >>> import dist_smmcl
    >>> result = dist_smmcl.label(views="jobs/wine/phenols.csv", labels="jobs/wine/seeds.csv", quiet=True)
    >>> len(result.to_frame())
    178
    """
    request = _request(options, "label()")
    with progress_bars(not request.quiet) as progress:
        outcome = run_request(request, progress, keep=True)
    store = Store(request.store).location if request.store else None
    return Result(outcome.run, store, outcome.number, outcome.summary, request)


def suggest(count: int | None = None, audit: int = 0, show: Files = (), **options: Any) -> "pd.DataFrame":
    """Choose the first rows to label, from nothing but views. Once there is a run, use `Result.suggest`.

    Parameters
    ----------
    count : int, default=None
        Rows to suggest. None is 100, or none beside an audit.
    audit : int, default=0
        Rows to draw at random, to measure accuracy on.
    show : str, path, DataFrame or list, default=()
        Tables and their columns to put beside each id, as in "items.csv#text".
    **options : dict
        The keys of a job file: `views`, and for instance `id` and `store`. A DataFrame may stand for a file.

    Returns
    -------
    table : DataFrame
        With an empty column `label` to fill in.

    Examples
    --------
    >>> import dist_smmcl
    >>> len(dist_smmcl.suggest(5, views="jobs/wine/phenols.csv", quiet=True))
    5
    """
    request = _request(options, "suggest()")
    if request.labels or request.guesses or request.classes or request.sources:
        raise InputError("suggest() takes only views. With seeds or guesses, call `suggest` on the result of label().")
    with progress_bars(not request.quiet) as progress:
        return first_batch(request, count, audit, as_arguments(show), progress).to_pandas()


def status(store: str | Path) -> str:
    """Describe a store's runs and live jobs.

    Parameters
    ----------
    store : str or path
        The folder or URL of a store.

    Returns
    -------
    table : str

    Examples
    --------
    >>> import dist_smmcl
    >>> _ = dist_smmcl.label(views="jobs/wine/phenols.csv", labels="jobs/wine/seeds.csv", store="s.zarr", quiet=True)
    >>> dist_smmcl.status("s.zarr").split()[:3]
    ['run', 'finished', 'method']
    """
    with store_failures(store):
        return describe_store(Store(store))


def prune(store: str | Path, keep: int) -> pruning.Pruned:
    """Delete old runs, and what only they, or unfinished jobs, had written.

    Parameters
    ----------
    store : str or path
        The folder or URL of a store.
    keep : int
        How many of the latest runs stay.

    Returns
    -------
    pruned : Pruned
        With the deleted `runs` and the `freed_bytes`.

    Examples
    --------
    >>> import dist_smmcl
    >>> _ = dist_smmcl.label(views="jobs/wine/phenols.csv", labels="jobs/wine/seeds.csv", store="s.zarr", quiet=True)
    >>> dist_smmcl.prune("s.zarr", keep=1).runs
    []
    """
    with store_failures(store):
        return pruning.prune(Store(store), keep)


def _request(options: dict[str, Any], origin: str) -> Request:
    files = {name: as_arguments(options[name], name) for name in INPUTS if options.get(name) is not None}
    # Validation takes plain text, so the arguments that carry DataFrames are put back afterwards.
    plain = {name: list(map(str, texts)) for name, texts in files.items()}
    return structs.replace(make_request(options | plain, origin), **files)
