"""The memory plan: a pure function from the shape of a job and the workers' capacity to a placement."""

from dataclasses import dataclass
from math import ceil, log2

from dist_smmcl.cluster.engine import Capacity
from dist_smmcl.errors import InputError
from dist_smmcl.linalg.lanes import LANES

GIB = 2**30
RUNTIME = 350 * 2**20
"""An idle worker with its libraries loaded."""
USABLE = 0.8
"""Dask pauses a worker above this share of its memory limit."""
LARGEST_BLOCK = 400_000


@dataclass(frozen=True)
class Shape:
    rows: int
    width: int
    """Columns of the joined views, once reduced."""
    classes: int
    graphs: int
    neighbours: int
    itemsize: int
    blocks: int


@dataclass(frozen=True)
class Plan:
    blocks: int
    threads: int
    """Tasks that one worker runs at once."""
    slots: int
    """Tasks that all workers run at once."""
    fewest_shards: int
    """Workers over which one solve must be spread; 1 if a worker can solve column blocks alone."""
    scratch_in_memory: bool
    cache_bytes: int
    worker_bytes: int
    """The projected peak of one worker."""
    driver_bytes: int

    @property
    def sharded(self) -> bool:
        return self.fewest_shards > 1

    def describe(self) -> str:
        placement = f"rows sharded over at least {self.fewest_shards} workers" if self.sharded else "by class columns"
        return (
            f"{self.blocks} row blocks; solves {placement}; at most {self.worker_bytes / GIB:.1f} GiB per worker "
            f"and {self.driver_bytes / GIB:.1f} GiB on the driver"
        )


def block_count(rows: int, block_rows: int) -> int:
    """Return the number of row blocks. It follows the data alone, because sums are taken block by block."""
    if block_rows:
        return min(ceil(rows / block_rows), 4096)
    if rows < 1500:
        return 1
    return max(min(2 ** max(ceil(log2(rows / 16_384)), 1), 16), 2 * ceil(rows / LARGEST_BLOCK / 2))


def make_plan(shape: Shape, capacity: Capacity, shard_rows: bool = False) -> Plan:
    """Size the work for the workers, or refuse it, saying what would fit. `shard_rows` insists on row shards."""
    rows, item, usable = shape.rows, shape.itemsize, int(USABLE * capacity.memory) - RUNTIME
    edges = 2 * shape.neighbours * (4 + item)
    driver = RUNTIME + rows * 96
    # Blocks follow cells, so the largest can be half as large again as the mean.
    block_task = (
        3 * ceil(rows / shape.blocks / 2) * (item * (3 * shape.width + 4 * shape.classes) + 150 * shape.neighbours)
    )
    block_task += rows * 24 + 300 * 2**20

    def solve_task(shards: int) -> int:
        halo = rows * LANES * item * (shards - 1) // shards // min(shards - 1, 4) if shards > 1 else 0
        return rows * (edges + 4 * LANES * item) // shards + halo + rows * 16

    everything = rows * (
        item * (2 * shape.width + 2 * shape.classes) + (shape.graphs + 3) * edges + 24 * shape.neighbours
    )
    here = 0 if capacity.clustered else driver - RUNTIME
    in_memory = (
        not capacity.clustered and here + everything + capacity.threads * max(block_task, solve_task(1)) <= usable
    )
    usable -= here + (everything if in_memory else 0)

    fits = [threads for threads in range(capacity.threads, 0, -1) if threads * block_task <= usable]
    if capacity.clustered:  # a worker decides for itself how many tasks it runs
        fits = fits[:1] if fits[:1] == [capacity.threads] else []
    for threads in fits:
        shards = 1 if threads * solve_task(1) <= usable and not shard_rows else 0
        if not shards and capacity.clustered:
            shards = next((n for n in range(2, min(capacity.workers, shape.blocks) + 1) if solve_task(n) <= usable), 0)
        if shards:
            busy = max(threads * block_task, solve_task(shards) * (threads if shards == 1 else 1))
            cache = everything if in_memory else min((usable - busy) // 2, everything)
            peak = RUNTIME + here + busy + cache
            return Plan(shape.blocks, threads, threads * capacity.workers, shards, in_memory, cache, peak, driver)

    def needs(task: int) -> str:
        return f"{ceil((RUNTIME + task) / USABLE / GIB * 10) / 10} GiB"

    if shard_rows and min(capacity.workers, shape.blocks) < 2:
        raise InputError(
            "sharding rows takes at least two workers and two row blocks. Add --workers 2, or leave it out."
        )
    enough = next((n for n in range(2, shape.blocks + 1) if solve_task(n) <= block_task), shape.blocks)
    raise InputError(
        f"{rows:,} rows and {shape.classes:,} classes do not fit {capacity.workers} worker(s) of {capacity.threads} "
        f"thread(s) and {capacity.memory / GIB:.1f} GiB. They would fit one single-threaded worker of "
        f"{needs(here + max(block_task, solve_task(1)))}, "
        f"or {enough} of {needs(max(block_task, solve_task(enough)))} each. "
        "A smaller `block_rows` or `dimensions` also saves memory."
    )
