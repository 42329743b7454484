"""The memory plan: a pure function from the shape of a job and the workers' capacity to a placement."""

from dataclasses import dataclass
from math import ceil, log2

from dist_smmcl.cluster.engine import Capacity
from dist_smmcl.errors import InputError
from dist_smmcl.linalg.simd import SIMD_WIDTH

GIB = 2**30
RUNTIME = 400 * 2**20
"""An idle worker with its libraries loaded, and what Numba keeps if it had to compile."""
BUFFERS = 200 * 2**20
"""Input buffers and fitted models."""
USABLE = 0.8
"""Dask pauses a worker above this share of its memory limit."""
LARGEST_BLOCK = 400_000
ROWS_PER_THREAD = 25_000
"""With fewer, the threads of one solve spend their gain on waking each other."""
HALO_COST, MESSAGES_COST = 1.0, 100_000
"""What a halo row, and the messages of one iteration, cost a shard: as much as so many of its own rows."""


@dataclass(frozen=True)
class Shape:
    """The size of a job, and from it the bytes that each kind of work needs."""

    rows: int
    blocks: int
    width: int
    """Columns of the joined views, once reduced."""
    sampled: int
    """Values in the sample of the widest view."""
    columns: int
    """Columns of the potentials that one task reads: a column per class and solve."""
    graphs: int
    neighbours: int
    given_edges: int
    itemsize: int
    held: int = 0
    """Bytes of raw tables and priors, which the driver holds."""
    encoded: int = 0
    """Bytes of what encoders make of those tables."""
    libraries: int = 0
    """Bytes of the encoders' libraries and models, in every process."""
    solves: bool = True

    @property
    def graph(self) -> int:
        return 2 * (self.rows * self.neighbours + self.given_edges) * (4 + self.itemsize)

    @property
    def driver(self) -> int:
        """Labelling takes a quarter of this. A job that changes rows, or compares runs, holds more for each row."""
        return self.rows * 96 + self.given_edges * 24 + self.held

    @property
    def block_task(self) -> int:
        rows = 1.5 * self.rows / self.blocks  # blocks follow cells, so they are uneven
        per_row = self.itemsize * (3 * self.width + 2 * self.columns) + 150 * self.neighbours
        halo = min(self.rows, 4 * self.neighbours * rows)
        return (
            int(max(rows * per_row + 6 * self.graph / self.blocks + 24 * halo + 2 * self.rows, 20 * self.sampled))
            + BUFFERS
        )

    def solve_task(self, shards: int) -> int:
        if not self.solves:
            return 0
        vector = self.rows * SIMD_WIDTH * self.itemsize
        halo = vector * min(shards - 1, 2 * self.neighbours) // shards
        return (self.graph + 4 * vector) // shards + halo + 16 * self.rows

    @property
    def everything(self) -> int:
        """All the arrays that are alive at once."""
        per_row = self.itemsize * (2 * self.width + self.columns) + 24 * self.neighbours + 200
        return self.rows * per_row + (self.graphs + 1) * self.graph + self.encoded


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
    room_for_shard: bool = False
    """Whether a worker can hold a shard beside its tasks, so that a solve may be sharded just to be faster."""

    @property
    def sharded(self) -> bool:
        return self.fewest_shards > 1

    def crew(self, rows: int, idle_threads: int) -> int:
        """Return how many of a worker's threads should share a solve over so many rows."""
        return max(min(idle_threads, self.threads, rows // ROWS_PER_THREAD), 1)

    def shards_pay(self, rows: int, shards: int, halo_share: float) -> bool:
        """Return whether so many workers solve faster than one, if each reads `halo_share` rows per row of its own."""
        if shards < 2 or not self.room_for_shard:
            return False
        cost = rows / shards * (1 / self.threads + halo_share * HALO_COST) + MESSAGES_COST
        return cost < rows / self.threads

    def describe(self) -> str:
        placement = f"solves with rows sharded over at least {self.fewest_shards} workers; " if self.sharded else ""
        return (
            f"{self.blocks} row blocks; {placement}at most {_gib(self.worker_bytes)} GiB per worker "
            f"and {_gib(self.driver_bytes)} GiB on the driver"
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
    here = 0 if capacity.clustered else shape.driver
    runtime = RUNTIME + shape.libraries
    room, driver = int(USABLE * capacity.memory) - runtime - here, runtime + BUFFERS + shape.driver
    most_shards = min(capacity.workers, shape.blocks)
    if shard_rows and most_shards < 2:
        raise InputError("sharding rows takes two workers and two row blocks. Add --workers 2, or leave it out.")

    # Here threads can be left idle. A cluster's worker decides for itself how many tasks it runs.
    for threads in [capacity.threads] if capacity.clustered else range(capacity.threads, 0, -1):
        for shards in range(1 + shard_rows, most_shards + 1):
            busy = max(threads * shape.block_task, shape.solve_task(shards) * (threads if shards == 1 else 1))
            if busy <= room:
                in_memory = not capacity.clustered and busy + shape.everything <= room
                cache = shape.everything if in_memory else min((room - busy) // 2, shape.everything)
                if shards > 1:  # a shard empties the cache, so only the block tasks share memory with it
                    cache = min((room - threads * shape.block_task) // 2, shape.everything)
                spare = shards == 1 < most_shards and busy + cache + shape.solve_task(2) <= room
                peak = runtime + here + min(busy + cache + spare * shape.solve_task(2), room)
                slots = threads * capacity.workers
                return Plan(shape.blocks, threads, slots, shards, in_memory, cache, peak, driver, spare)

    def worker_for(shards: int, extra: int = 0) -> str:
        return f"{_gib((runtime + extra + max(shape.block_task, shape.solve_task(shards))) / USABLE)} GiB"

    enough = next((n for n in range(1, shape.blocks) if shape.solve_task(n) <= shape.block_task), shape.blocks)
    raise InputError(
        f"{shape.rows:,} rows do not fit {capacity.workers} worker(s) of {capacity.threads} thread(s) and "
        f"{capacity.memory / GIB:.1f} GiB. They would fit one single-threaded worker of {worker_for(1, here)}"
        + (f", or {enough} of {worker_for(enough)} each" if enough > 1 else "")
        + ". A smaller `block_rows` or `dimensions` also saves memory."
    )


def _gib(size: float) -> float:
    """Round up, since these are bounds."""
    return ceil(size / GIB * 10) / 10
