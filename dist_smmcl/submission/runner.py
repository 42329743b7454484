"""The process that drives a submitted job: a child of a Dask worker, or the runner pod of a DaskJob."""

import argparse
import json
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from distributed import Client

from dist_smmcl.cluster.engine import WORKER_WAIT_S, demand_worker
from dist_smmcl.cluster.progress import progress_bars
from dist_smmcl.config.request import Request
from dist_smmcl.errors import EXPECTED, InputError, StoreError, exit_status
from dist_smmcl.io.quoting import redact
from dist_smmcl.jobs.request import run_request
from dist_smmcl.submission.ending import Ending
from dist_smmcl.submission.pods import RETRIES
from dist_smmcl.submission.portable import portable_request
from dist_smmcl.submission.preflight import check_paths, check_versions

FIRST_PAUSE_S, LONGEST_PAUSE_S = 2, 300


def main() -> int:
    parser = argparse.ArgumentParser(description=f"{__doc__} It joins the cluster at DASK_SCHEDULER_ADDRESS.")
    parser.add_argument("job", help="a job file's keys as JSON; with -, one line of standard input, whose end stops it")
    parser.add_argument("--ending", type=Path, required=True, help="the file that is told how the job ended")
    parser.add_argument("--workers", type=int, default=1, help="to wait for")
    parser.add_argument("--retries", type=int, default=RETRIES, help="after a lost scheduler or an outage")
    parser.add_argument("--submitted-by", default=version("dist-smmcl"), help="the submitter's version")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    try:
        if options.submitted_by != version("dist-smmcl"):
            raise InputError(
                f"the image has dist-smmcl {version('dist-smmcl')}, and the submitter has {options.submitted_by}. "
                "Give an --image of the same version."
            )
        ending = Ending(_persevere(_read_request(options.job), options.workers, options.retries))
    except EXPECTED as error:
        ending = Ending.of(error)
    except KeyboardInterrupt:
        ending = Ending.failure("the job was stopped. A retry resumes from the store.")
    except Exception as error:
        print(redact(traceback.format_exc()), file=sys.stderr)
        ending = Ending.failure(f"{type(error).__name__}: {redact(str(error))}. The job's log has the traceback.")
    options.ending.write_bytes(ending.encode())
    print(ending.message, flush=True)
    return exit_status(ending.exception()) if ending.error else 0


def _read_request(text: str) -> Request:
    if text == "-":
        text = sys.stdin.readline()
        threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        keys = dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise InputError(f"the runner's job is not a JSON object: {error}. Correct the manifest.") from None
    return portable_request(None, keys)


def _stop_with_parent() -> None:
    """The pipe closes however the parent ends, so that no job has two drivers for long."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _persevere(request: Request, workers: int, retries: int) -> str:
    """Try again after what can pass. Bad input and a gate's verdict would only be repeated."""
    for retry in range(retries):
        try:
            return _attempt(request, workers)
        except (OSError, StoreError) as error:
            pause = min(FIRST_PAUSE_S * 4**retry, LONGEST_PAUSE_S)
            print(f"Retry {retry + 1} of {retries} in {pause} s, after: {error}", file=sys.stderr, flush=True)
            time.sleep(pause)
    return _attempt(request, workers)


def _attempt(request: Request, workers: int) -> str:
    # A DaskJob's pods start together, and a new node takes minutes.
    print(f"waiting for the scheduler and {workers} worker(s)...", file=sys.stderr, flush=True)
    with Client(os.environ["DASK_SCHEDULER_ADDRESS"], timeout=WORKER_WAIT_S) as client:
        _demand = demand_worker(client)
        with suppress(TimeoutError):  # the memory plan decides whether fewer will do
            client.wait_for_workers(workers, timeout=WORKER_WAIT_S)
        check_versions(client)
        check_paths(client, request)
        with progress_bars() as progress:
            return run_request(request, progress).summary


if __name__ == "__main__":
    sys.exit(main())
