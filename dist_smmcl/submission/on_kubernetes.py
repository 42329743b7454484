"""A job that the dask-kubernetes operator runs. Its state is its runner pod's, and then the operator's."""

import os
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import Any

import httpx
import kr8s
from kr8s.objects import Pod, new_class

from dist_smmcl.errors import InputError
from dist_smmcl.submission.ending import Ending
from dist_smmcl.submission.handle import Job, Status, Unavailable
from dist_smmcl.submission.manifest import API_VERSION, Manifest, check_name, renamed
from dist_smmcl.submission.portable import successor

PATIENCE_S = 30
PAUSES_S = (0.5, 1, 2, 4, 8)
"""Before each repeat of a call, unless the server asks for another."""
DaskJob: Any = new_class("DaskJob", API_VERSION, asyncio=False)
_WITHOUT_POD = {
    "Successful": Ending("the job succeeded. Its pod is gone, with the summary; `dist-smmcl status` lists its run."),
    "Failed": Ending.failure(
        "the job failed or was held back, and its runner pod was deleted, with the reason. "
        "A retry resumes from the store."
    ),
}
"""How a job ended, by the operator's `jobStatus`."""
_DELETED = Ending.failure("the runner pod was deleted. A retry resumes from the store.")


class KubernetesJob(Job):
    def __init__(self, job_id: str, namespace: str) -> None:
        check_name(job_id, "the job's id")
        self.id, self._api = job_id, _api()
        self._job = DaskJob(job_id, namespace=namespace or self._api.namespace, api=self._api)
        self._refresh()

    @classmethod
    def start(cls, manifest: Manifest) -> KubernetesJob:
        api = _api()
        namespace = manifest["metadata"].get("namespace") or api.namespace
        _ask(DaskJob(manifest, namespace=namespace, api=api).create, done_if=409)
        return cls(manifest["metadata"]["name"], namespace)

    def status(self) -> Status:
        self._refresh()
        # The operator names the pod after it has created it, so a named pod that is absent has been deleted.
        if not self._job.raw.get("status", {}).get("jobRunnerPodName"):
            return Status("pending", "the operator has made no pods yet; `kubectl describe daskjob` shows its events")
        if (runner := self._runner()) is None:
            self._refresh()  # the job may have ended just now
            return Status.ended(_WITHOUT_POD.get(self._job.raw["status"].get("jobStatus"), _DELETED))
        return _pod_status(runner.raw.get("status", {}))

    def logs(self) -> str:
        runner = self._runner()
        if runner is None or runner.raw["status"]["phase"] == "Pending":
            return ""
        return _ask(lambda: "\n".join(runner.logs())) or ""

    def cancel(self) -> None:
        """Delete the DaskJob, and with it its pods and its log."""
        with suppress(kr8s.NotFoundError):
            _ask(partial(self._job.delete, propagation_policy="Background"))

    def close(self) -> None:
        """kr8s shares one connection among all its users."""

    def _resubmit(self) -> Job:
        again = self.start(renamed(self._job.raw, successor(self.id)))
        self.cancel()  # the operator leaves the workers running if the runner was deleted
        return again

    def _refresh(self) -> None:
        try:
            _ask(self._job.refresh)
        except kr8s.NotFoundError:
            raise InputError(
                f"the namespace {self._job.namespace} has no job {self.id}. Check the id and --namespace; "
                "a job that was cancelled or retried is deleted."
            ) from None

    def _runner(self) -> Any:
        runner = Pod(f"{self.id}-runner", namespace=self._job.namespace, api=self._api)
        try:
            _ask(runner.refresh)
        except kr8s.NotFoundError:
            return None
        return runner


def _pod_status(pod: dict[str, Any]) -> Status:
    state: dict[str, Any] = next((container["state"] for container in pod.get("containerStatuses", [])), {})
    if pod["phase"] in ("Succeeded", "Failed"):
        ended = state.get("terminated", {})
        ending = Ending.decode(ended.get("message", ""))
        if ending is None and pod["phase"] == "Succeeded":
            ending = Ending("")
        if ending is None or (ending.error and pod.get("reason")):  # why a pod was evicted says more than "stopped"
            cause = _reason(pod) or _reason(ended) or "no reason given"
            remedy = "Submit it with more --driver-memory" if "OOMKilled" in cause else "A retry resumes from the store"
            ending = Ending.failure(f"the runner pod ended ({cause}). {remedy}.")
        return Status.ended(ending)
    if pod["phase"] == "Running":
        return Status("running")
    unmet: dict[str, Any] = next((each for each in pod.get("conditions", []) if each["status"] == "False"), {})
    return Status("pending", _reason(state.get("waiting", unmet)) or "waiting for a node")


def _reason(record: dict[str, Any]) -> str:
    return ", ".join(record[part] for part in ("reason", "message") if record.get(part))


def _api() -> Any:
    # Named, or kr8s would hand back whichever connection this process made first.
    api: Any = _ask(partial(kr8s.api, kubeconfig=os.environ.get("KUBECONFIG", "~/.kube/config")))
    api.timeout = PATIENCE_S
    return api


def _ask[T](call: Callable[[], T], done_if: int = 0) -> T | None:
    """Make a call, and repeat it while the server is busy or fails.

    A call that failed may still have taken effect, which its repeat finds out by the status `done_if`.
    """
    with _failures():
        for attempt in count():
            try:
                return call()
            except kr8s.ServerError as error:
                if attempt and _code(error) == done_if:
                    break
                if not _may_pass(error) or attempt == len(PAUSES_S):
                    raise
                asked = error.response.headers.get("Retry-After", "") if error.response is not None else ""
                time.sleep(min(int(asked), PATIENCE_S) if asked.isdecimal() else PAUSES_S[attempt])
    return None


def _code(error: kr8s.ServerError) -> int:
    return error.response.status_code if error.response is not None else 500


def _may_pass(error: kr8s.ServerError) -> bool:
    return _code(error) >= 500 or _code(error) in (408, 429)


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except kr8s.ServerError as error:
        if _may_pass(error):
            raise Unavailable(f"the Kubernetes API server answers with status {_code(error)}. Try again.") from None
        cause = str(error) if isinstance(error.status, dict) else f"status {_code(error)}"
        remedy = {
            401: "Renew the credentials in your kubeconfig.",
            403: "Check --namespace, and ask for the role `dist-smmcl-submitter` of deploy/base there.",
            404: "Check that the namespace exists and that the dask-kubernetes operator is installed.",
        }.get(_code(error), "Check the Kubernetes options.")
        raise InputError(f"Kubernetes refused: {cause}. {remedy}") from None
    except (httpx.TransportError, kr8s.APITimeoutError, ssl.SSLError) as error:
        raise Unavailable(f"cannot reach the Kubernetes API server: {error}. Check your kubeconfig.") from None
    # kr8s reads the kubeconfig, and runs its login command, at the start and whenever a token is refused.
    except (RuntimeError, FileNotFoundError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"the login to Kubernetes failed ({cause}). Log in again, as for kubectl. A running job goes on."
        ) from None
    except (ValueError, LookupError) as error:
        raise InputError(f"no Kubernetes cluster is configured ({error}). Set KUBECONFIG, as for kubectl.") from None
