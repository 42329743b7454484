"""The Dask task that keeps a submitted job's driver running, and relays its log and its end to the scheduler.

Being a task, it is run again elsewhere when its worker is lost. The driver is a process of its own, because the memory
plan and the array cache give all of a worker's process to the job's tasks.
"""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from distributed import Worker, get_client, get_worker, secede

from dist_smmcl.submission.ending import CANCELLED, Ending
from dist_smmcl.submission.handle import POLL_S
from dist_smmcl.submission.ledger import Ledger

RUNNER = ("-m", "dist_smmcl.submission.runner")
GRACE_S = 20
"""For a driver to clean up, before it is killed."""


def supervise(job_id: str) -> None:
    secede()  # hands the worker's thread, which may be the cluster's only one, to the job's tasks
    worker, ledger = get_worker(), Ledger(get_client(), job_id)
    if ledger.ending() is not None:
        return
    ledger.write(f"{'resuming' if ledger.get('line') else 'starting'} beside the worker {worker.address}")
    with tempfile.TemporaryDirectory(prefix="dist-smmcl-") as folder:
        ending_file = Path(folder, "ending.json")
        ending_file.touch()
        exit_code = _drive(ledger, worker, ending_file)
        ending = Ending.decode(ending_file.read_bytes())
    if ledger.get("cancelled") and (ending is None or ending.error):
        ending = CANCELLED
    if ending is None:
        ledger.write(f"the driver died with exit code {exit_code}")
        raise ChildProcessError(f"the driver of {job_id} died")  # Dask retries the task
    ledger.end(ending)


def _drive(ledger: Ledger, worker: Worker, ending_file: Path) -> int:
    driver = subprocess.Popen(
        [sys.executable, *RUNNER, "-", "--ending", ending_file],
        stdin=subprocess.PIPE,  # the request may name a signed URL, and arguments are public
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | _connection(worker) | {"PYTHONIOENCODING": "utf-8"},
        encoding="utf-8",
        errors="replace",
        start_new_session=True,  # a signal to the worker's group must not end the job, only this attempt
    )
    assert driver.stdin is not None
    relay = threading.Thread(target=_relay, args=(driver.stdout, ledger), daemon=True)
    relay.start()
    try:
        print(ledger.get("keys"), file=driver.stdin, flush=True)
        while driver.poll() is None and not ledger.get("cancelled"):
            relay.join(POLL_S)
    finally:
        with suppress(BrokenPipeError):
            driver.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            driver.wait(GRACE_S)
        driver.kill()
    relay.join()
    return driver.wait()


def _relay(lines: Iterable[str], ledger: Ledger) -> None:
    for line in lines:
        with suppress(OSError, RuntimeError):  # a lost line must not leave the driver blocked on a full pipe
            ledger.write(line.rstrip("\n"))


def _connection(worker: Worker) -> dict[str, str]:
    """Return the environment in which a client reaches the scheduler as the worker does."""
    security: Any = worker.security
    settings = {
        "DASK_SCHEDULER_ADDRESS": worker.scheduler.address,
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": security.tls_ca_file,
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": security.tls_worker_cert,
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": security.tls_worker_key,
    }
    return {name: str(value) for name, value in settings.items() if value}
