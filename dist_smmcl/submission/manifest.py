"""The DaskJob that runs a request: a runner pod, and a scheduler and workers that last as long as it does."""

import json
import re
from importlib.metadata import version
from math import ceil
from pathlib import PurePosixPath
from typing import Any

from dist_smmcl.config.request import Request
from dist_smmcl.errors import InputError
from dist_smmcl.io.locations import Location
from dist_smmcl.submission.pods import Pods
from dist_smmcl.submission.portable import inputs_of, keys_of, outputs_of
from dist_smmcl.submission.sizing import size_pods
from dist_smmcl.submission.supervisor import RUNNER

API_VERSION = "kubernetes.dask.org/v1"
LABELS = {"app.kubernetes.io/name": "dist-smmcl"}
"""The operator copies these to every pod, where the network policy selects them."""
USER = 10001
"""The image's user."""
NANNY_BYTES = 256 * 2**20
"""For the process that restarts a worker at its memory limit. It must get to do so before the kernel kills the pod."""
PORTS = {"tcp-comm": 8786, "http-dashboard": 8787}
"""The operator relies on these names and on the first number."""
Manifest = dict[str, Any]


def dask_job(name: str, request: Request, pods: Pods) -> Manifest:
    if request.scheduler:
        raise InputError("a job on Kubernetes starts its own cluster. Leave out `scheduler`, or --kubernetes.")
    _check_names(pods)
    _check_locations([*inputs_of(request), *outputs_of(request)], list(_mounts(pods)))
    sizes = size_pods(request, pods.driver_memory)
    keys = {key: value for key, value in keys_of(request).items() if key not in ("workers", "memory_limit")}
    run = [
        *("python", *RUNNER),
        json.dumps(keys).replace("$", r"\u0024"),  # Kubernetes would expand $(NAME), even to a secret
        *("--ending", "/dev/termination-log", "--workers", str(sizes.workers), "--retries", str(pods.retries)),
        *("--submitted-by", version("dist-smmcl")),
    ]
    work = ["dask", "worker", "--name", "$(DASK_WORKER_NAME)", "--nthreads", "1", "--no-dashboard"]
    work += ["--memory-limit", _mebibytes(sizes.worker_bytes) + "B"]
    # Every task passes through the scheduler, with the driver's vectors for its rows.
    scheduler = _pod(pods, "scheduler", ["dask", "scheduler", "--no-dashboard"], sizes.driver_bytes, "250m", False)
    scheduler["containers"][0] |= {
        "ports": [{"name": port, "containerPort": number} for port, number in PORTS.items()],
        "readinessProbe": {"httpGet": {"port": "http-dashboard", "path": "/health"}, "periodSeconds": 5},
    }
    service = {
        "type": "ClusterIP",
        "selector": _scheduler_labels(name),
        "ports": [{"name": port, "port": number, "targetPort": port} for port, number in PORTS.items()],
    }
    worker = _pod(pods, "worker", work, sizes.worker_bytes + NANNY_BYTES, "1", True)
    # The runner retries by itself. A restart policy would also repeat bad input, and without end.
    runner = _pod(pods, "runner", run, sizes.driver_bytes, "500m", True) | {"restartPolicy": "Never"}
    namespace = {"namespace": pods.namespace} if pods.namespace else {}
    return {
        "apiVersion": API_VERSION,
        "kind": "DaskJob",
        "metadata": {"name": name, **namespace, "labels": dict(LABELS)},
        "spec": {
            "job": {"spec": runner},
            "cluster": {
                "spec": {
                    "scheduler": {"spec": scheduler, "service": service},
                    "worker": {"replicas": sizes.workers, "spec": worker},
                }
            },
        },
    }


def renamed(manifest: Manifest, name: str) -> Manifest:
    """Return a DaskJob that was read from a cluster as a new one. The operator never runs one twice."""
    spec, metadata = json.loads(json.dumps(manifest["spec"])), manifest["metadata"]
    spec["cluster"]["spec"]["scheduler"]["service"]["selector"] = _scheduler_labels(name)
    metadata = {"name": name, "namespace": metadata["namespace"], "labels": metadata.get("labels", {})}
    return {"apiVersion": API_VERSION, "kind": "DaskJob", "metadata": metadata, "spec": spec}


def check_name(name: str, what: str) -> None:
    # The value is not quoted, since it may be a secret that was given in place of its name.
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", name):
        raise InputError(f"{what} is not a name in Kubernetes. Those have only a-z, 0-9, '-' and '.'.")


def _pod(pods: Pods, name: str, command: list[str], memory: int, cpu: str, needs_data: bool) -> Manifest:
    container: Manifest = {
        "name": name,
        "image": pods.image,
        "command": command,
        "resources": {"requests": {"cpu": cpu, "memory": _mebibytes(memory)}, "limits": {"memory": _mebibytes(memory)}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pod: Manifest = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,  # Dask would take the variables of a service named dask-* for its settings
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "fsGroup": USER,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
    }
    if pods.service_account:
        pod["serviceAccountName"] = pods.service_account
    if needs_data and pods.secret:
        container["envFrom"] = [{"secretRef": {"name": secret}} for secret in pods.secret]
    if needs_data and pods.volume:
        mounts = {f"volume-{number}": mount for number, mount in enumerate(_mounts(pods).items())}
        container["volumeMounts"] = [{"name": key, "mountPath": folder} for key, (folder, _) in mounts.items()]
        pod["volumes"] = [
            {"name": key, "persistentVolumeClaim": {"claimName": claim}} for key, (_, claim) in mounts.items()
        ]
    return pod


def _scheduler_labels(name: str) -> dict[str, str]:
    return {"dask.org/cluster-name": name, "dask.org/component": "scheduler"}


def _mebibytes(size: int) -> str:
    return f"{ceil(size / 2**20)}Mi"


def _mounts(pods: Pods) -> dict[str, str]:
    """Return the claims by folder."""
    mounts = {}
    for text in pods.volume:
        claim, _, folder = text.partition(":")
        if not folder.startswith("/") or folder in mounts:
            raise InputError(f"--volume {text} needs a folder of its own. Write it like my-claim:/data.")
        check_name(claim, "the claim of a --volume")
        mounts[folder] = claim
    return mounts


def _check_names(pods: Pods) -> None:
    """The API server accepts any of these in a DaskJob, whose pods then never appear."""
    for secret in pods.secret:
        check_name(secret, "a --secret")
    for option, name in (("--namespace", pods.namespace), ("--service-account", pods.service_account)):
        if name:
            check_name(name, option)


def _check_locations(locations: list[Location], folders: list[str]) -> None:
    for location in locations:
        if not location.is_local and location.path != location.origin:
            raise InputError(
                f"the URL of {location.origin} has a user or a query, which the manifest would show. "
                "Put credentials in a Secret, and give its name as --secret."
            )
        if location.is_local and not any(PurePosixPath(location.path).is_relative_to(each) for each in folders):
            raise InputError(f"the pods cannot see {location.path}. Give a URL, or a path on a --volume CLAIM:FOLDER.")
