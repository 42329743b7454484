"""What `submit` and `job` do. Standard output gets the id, the manifest or the answer, and nothing else."""

import sys
from typing import Any

import yaml

from dist_smmcl.config.request import Request
from dist_smmcl.errors import InputError
from dist_smmcl.submission import Job, attach, submit
from dist_smmcl.submission.ending import JobFailed
from dist_smmcl.submission.pods import Pods, make_pods
from dist_smmcl.submission.portable import job_id, portable_request


def hand_over(
    _: Request,
    job_file: str | None = None,
    name: str = "",
    wait: bool = False,
    kubernetes: bool = False,
    dry_run: bool = False,
    **keys: Any,
) -> None:
    pods = {option: keys.pop(option) for option in Pods.__struct_fields__ if option in keys}
    if not kubernetes and (dry_run or pods):
        raise InputError(f"--{next(iter(pods), 'dry_run').replace('_', '-')} is for Kubernetes. Add --kubernetes.")
    if dry_run:
        from dist_smmcl.submission.manifest import dask_job

        request = portable_request(job_file, keys)
        print(yaml.safe_dump(dask_job(job_id(name, request), request, make_pods(pods)), sort_keys=False), end="")
        return
    with submit(job_file, name=name, kubernetes=pods if kubernetes else None, **keys) as submitted:
        print(submitted.id, flush=True)
        if wait:
            _print_result(submitted, keys.get("quiet", False))


def job(request: Request, job_id: str, action: str, kubernetes: bool = False, namespace: str = "") -> None:
    with attach(job_id, scheduler=request.scheduler, kubernetes=kubernetes, namespace=namespace) as found:
        match action:
            case "status":
                print(found.status())
            case "logs":
                print(found.logs())
            case "result":
                _print_result(found, request.quiet)
            case "cancel":
                found.cancel()
            case "retry":
                with found.retry() as again:
                    print(again.id)


def _print_result(followed: Job, quiet: bool) -> None:
    try:
        for status in followed.follow():
            if not quiet and not status.finished:
                print(status, file=sys.stderr, flush=True)
    except KeyboardInterrupt:
        raise JobFailed(f"stopped waiting. The job {followed.id} goes on until it is cancelled.") from None
    print(followed.result())
