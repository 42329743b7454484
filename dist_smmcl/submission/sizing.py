"""How many pods a job gets and how large they are, from the memory plan."""

from dataclasses import dataclass
from math import ceil

from dist_smmcl.cluster.engine import Capacity, Engine, parse_memory
from dist_smmcl.cluster.plan import BUFFERS, GIB, RUNTIME, USABLE
from dist_smmcl.config.request import Request
from dist_smmcl.errors import InputError
from dist_smmcl.jobs.request import plan_request

WORKERS, LARGEST_WORKER = 4, 8 * GIB
"""What the plan may use unless the user says otherwise."""
STEP = 256 * 2**20


@dataclass(frozen=True)
class Sizes:
    workers: int
    worker_bytes: int
    driver_bytes: int


def size_pods(request: Request, driver_memory: str) -> Sizes:
    """Sizes that are given are kept. If both are, the input is not opened, and so need not be readable from here."""
    workers = request.workers or WORKERS
    worker, driver = (_given(text) for text in (request.memory_limit, driver_memory))
    if worker and driver:
        return Sizes(workers, worker, driver)
    capacity = Capacity(workers, 1, worker or LARGEST_WORKER, clustered=True)
    try:
        *_, plan = plan_request(request, Engine.to_plan_for(capacity))
    except InputError as error:
        raise InputError(
            f"{error}\nThe job was planned on this machine, for --workers {workers} and --memory-limit "
            f"{capacity.memory / GIB:g}GiB. "
            "If only the pods can see the files, give --memory-limit and --driver-memory."
        ) from None
    return Sizes(
        request.workers or min(workers, plan.blocks),
        worker or _with_headroom(plan.worker_bytes),
        driver or _with_headroom(plan.driver_bytes),
    )


def _given(text: str) -> int:
    if text and parse_memory(text) < RUNTIME + BUFFERS:
        raise InputError(f"{text} is too little memory for a pod to start. Give at least 1GiB.")
    return parse_memory(text) if text else 0


def _with_headroom(peak: int) -> int:
    return max(ceil(peak / USABLE / STEP) * STEP, GIB)
