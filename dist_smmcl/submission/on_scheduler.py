"""A job on a running Dask scheduler."""

import json
import logging
import time
import warnings
from contextlib import ExitStack

import dask
from distributed import Client, fire_and_forget
from distributed.utils import silence_logging_cmgr
from distributed.versions import VersionMismatchWarning

from dist_smmcl.cluster.engine import active_client, connect
from dist_smmcl.config.request import Request
from dist_smmcl.errors import InputError
from dist_smmcl.submission.ending import CANCELLED, Ending
from dist_smmcl.submission.handle import Job, Status
from dist_smmcl.submission.ledger import Ledger
from dist_smmcl.submission.pods import RETRIES
from dist_smmcl.submission.portable import keys_of, successor
from dist_smmcl.submission.preflight import check_paths, check_versions
from dist_smmcl.submission.supervisor import supervise

CONNECT_S = 10


class SchedulerJob(Job):
    def __init__(self, job_id: str, scheduler: str) -> None:
        with ExitStack() as stack:
            client = _join(scheduler, stack)
            self.id, self._scheduler, self._ledger = job_id, scheduler, Ledger(client, job_id)
            if self._ledger.get("keys") is None:
                raise InputError(
                    f"the scheduler at {client.scheduler.address} has no job {job_id}. Check the id and the address; "
                    "a scheduler forgets its jobs when it restarts."
                )
            self._connection = stack.pop_all()

    @classmethod
    def start(cls, job_id: str, request: Request) -> SchedulerJob:
        if request.workers or request.memory_limit:
            raise InputError("a running cluster has its own workers. Leave out `workers` and `memory_limit`.")
        with ExitStack() as stack:
            client = _join(request.scheduler, stack)
            if client.scheduler.address.startswith("inproc"):
                raise InputError("this cluster lives inside this process, so no job can outlive it. Use `label`.")
            check_versions(client)
            check_paths(client, request)
            keys = {name: value for name, value in keys_of(request).items() if name != "scheduler"}
            _launch(Ledger(client, job_id), json.dumps(keys))
        return cls(job_id, request.scheduler)

    def status(self) -> Status:
        # The task's state is read first, because the task notes the ending before it goes.
        state, line = self._ledger.task_state(), self._ledger.get("line")
        if (ending := self._ledger.ending()) is not None:
            return Status.ended(ending)
        if state in (None, "erred"):
            lost = "the job's driver was lost again and again. Give the workers' machines more memory, and retry."
            return Status.ended(Ending.failure(lost))
        return Status("running", line) if state == "processing" and line else Status("pending", "waiting for a worker")

    def logs(self) -> str:
        return self._ledger.log()

    def cancel(self) -> None:
        self._ledger.set("cancelled", True)
        for status in self.follow():
            if status.state == "pending":  # there is no supervisor to hear of it
                self._ledger.end(CANCELLED)

    def close(self) -> None:
        self._connection.close()

    def _resubmit(self) -> Job:
        ledger = Ledger(self._ledger.client, successor(self.id))
        _launch(ledger, self._ledger.get("keys"))
        return SchedulerJob(ledger.job_id, self._scheduler)


def _join(scheduler: str, stack: ExitStack) -> Client:
    if not scheduler and (client := active_client()) is not None:
        return client
    if not (address := scheduler or dask.config.get("scheduler-address", "")):
        raise InputError("no cluster is named. Give --scheduler ADDRESS or --kubernetes.")
    with warnings.catch_warnings(
        action="ignore", category=VersionMismatchWarning
    ):  # `check_versions` says what matters
        client = connect(address, timeout=CONNECT_S, set_as_default=False)
    stack.callback(_leave, client)
    return client


def _leave(client: Client) -> None:
    with silence_logging_cmgr(logging.CRITICAL):  # Dask logs tracebacks when it gives up on a lost scheduler
        client.close()


def _launch(ledger: Ledger, keys: str) -> None:
    ledger.set("keys", keys)
    # The priority lets it pass the tasks that wait on a busy cluster. It gives up its thread at once.
    future = ledger.client.submit(supervise, ledger.job_id, key=ledger.job_id, retries=RETRIES, priority=100)
    fire_and_forget(future)
    while ledger.task_state() is None and not future.done():  # messages to the scheduler leave in batches
        time.sleep(0.02)
