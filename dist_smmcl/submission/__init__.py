"""Handing a job to a Dask scheduler or to Kubernetes.

The command line imports this package for its --help, so the heavy modules are imported when they are called for.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dist_smmcl.errors import InputError
from dist_smmcl.submission.handle import Job, Status
from dist_smmcl.submission.pods import make_pods

__all__ = ["Job", "Status", "attach", "submit"]


def submit(
    job_file: str | Path | None = None, /, *, name: str = "", kubernetes: Mapping[str, Any] | None = None, **keys: Any
) -> Job:
    """Start a job that outlives this process, and return a handle whose `id` finds it again.

    Parameters
    ----------
    job_file : str or path, default=None
        A TOML job file.
    name : str, default=""
        A word for the job's id. The default is the store's name.
    kubernetes : dict, default=None
        Run as a DaskJob. The keys are `image` and the other Kubernetes options of `dist-smmcl submit`.
        Without it, the job goes to `scheduler`, to the active Dask client, or to `DASK_SCHEDULER_ADDRESS`.
    **keys : dict
        The keys of a job file, which replace those of `job_file`. Relative paths start from the current folder.

    Returns
    -------
    job : Job

    Examples
    --------
    With an active Dask client:

    >>> from dist_smmcl import attach, submit
    >>> job = submit("jobs/example.toml")
    >>> "178 rows" in attach(job.id).result()
    True
    """
    from dist_smmcl.submission.portable import job_id, portable_request

    request = portable_request(job_file, keys)
    if kubernetes is None:
        from dist_smmcl.submission.on_scheduler import SchedulerJob

        return SchedulerJob.start(job_id(name, request), request)
    from dist_smmcl.submission.manifest import dask_job

    return _kubernetes_job().start(dask_job(job_id(name, request), request, make_pods(kubernetes)))


def attach(job_id: str, *, scheduler: str = "", kubernetes: bool = False, namespace: str = "") -> Job:
    """Find a job that any process submitted. See `submit` for an example.

    Parameters
    ----------
    job_id : str
        As `submit` gave it.
    scheduler : str, default=""
        The address of its scheduler. The default is as for `submit`.
    kubernetes : bool, default=False
        Whether the job is a DaskJob.
    namespace : str, default=""
        Its namespace on Kubernetes. The default is the kubeconfig's.

    Returns
    -------
    job : Job
    """
    if kubernetes and scheduler:
        raise InputError("a job is on a scheduler or on Kubernetes. Give only one of them.")
    if namespace and not kubernetes:
        raise InputError("a namespace is a place on Kubernetes. Add --kubernetes.")
    if kubernetes:
        return _kubernetes_job()(job_id, namespace)
    from dist_smmcl.submission.on_scheduler import SchedulerJob

    return SchedulerJob(job_id, scheduler)


def _kubernetes_job() -> Any:
    try:
        from dist_smmcl.submission.on_kubernetes import KubernetesJob
    except ModuleNotFoundError as error:
        raise InputError(f'{error.name} is not installed. In a clone, run `uv pip install ".[kubernetes]"`.') from None
    return KubernetesJob
