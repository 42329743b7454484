"""The CG operator with its rows sharded over Dask actors, for graphs too large for one worker or its cores."""

import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from dist_smmcl.cluster.blocks import even_bounds, spans
from dist_smmcl.cluster.memory import release_freed
from dist_smmcl.cluster.system import System
from dist_smmcl.cluster.usage import meter
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.linalg.cg import Shard
from dist_smmcl.linalg.crew import Crew
from dist_smmcl.linalg.edges import touched_blocks
from dist_smmcl.linalg.subset import Subset
from dist_smmcl.store import ArrayWriter, Ref, cache

ATTEMPTS, PATIENCE_S = 4, 0.5
LOST = (OSError, RuntimeError, ValueError, CancelledError)
"""What Dask raises, depending on the moment, when an actor's worker has gone."""
HALO_ROWS = 1 << 19
"""Halo rows per message, which bounds the buffers on both sides."""


class ShardActor:
    """One worker's row blocks of a system, and their part of CG's vectors."""

    def __init__(self, system: System, shares: list[range], number: int, threads: int, cache_bytes: int) -> None:
        cache.resize(cache_bytes)
        self.metered = ExitStack()  # the worker's next task reports what this used
        self.metered.enter_context(meter.task())
        self.system, self.blocks, self.number, self.scale = system, shares[number], number, system.scale.get()
        starts = np.array([system.bounds[share.start] for share in shares] + [system.bounds[-1]])
        own = slice(starts[number], starts[number + 1])
        crew = Crew(threads)
        blocks = crew.map(lambda own: system.scaled(self.blocks[own], self.scale), len(self.blocks))
        read, size = Subset(len(self.scale), (block.indices for block in blocks)), own.stop - own.start
        members = read.members()
        is_own = (members >= own.start) & (members < own.stop)
        halo = members[~is_own]
        renumbered = np.where(is_own, members - own.start, size + np.cumsum(~is_own) - 1).astype(np.int32)
        for i, block in enumerate(blocks):
            shape = (block.shape[0], size + len(halo))
            blocks[i] = sparse.csr_array((block.data, renumbered[read.numbers(block.indices)], block.indptr), shape)
        del read, members, is_own, renumbered
        release_freed()  # what the cache and the renumbering held, before the vectors take their place
        self.shard = Shard(blocks, crew)
        parts = np.split(halo, np.searchsorted(halo, starts[1:-1]))
        self.wanted = [(part - start).astype(np.int32) for part, start in zip(parts, starts, strict=False)]
        self.offered: dict[int, np.ndarray] = {}
        self.peers: list[Any] = []

    def meet(self, peers: list[Any]) -> None:
        """Tell every other shard which of its rows this one reads."""
        self.peers = peers
        for peer, rows in zip(peers, self.wanted, strict=True):
            if len(rows):
                _awaited(peer.subscribe(self.number, rows), lambda: bool(vars(self)))

    # Peers call these two while this shard is busy calling theirs. Coroutines run on the worker's event loop,
    # not on its one actor thread, so the calls cannot block each other.
    async def subscribe(self, reader: int, rows: np.ndarray) -> None:
        self.offered[reader] = rows

    async def boundary(self, reader: int, start: int) -> np.ndarray:
        return self.shard.direction.take(self.offered[reader][start : start + HALO_ROWS], axis=0)

    def apply(self) -> np.ndarray:
        at = self.shard.size
        for peer, rows in zip(self.peers, self.wanted, strict=True):
            for start in range(0, len(rows), HALO_ROWS):
                values = _awaited(peer.boundary(self.number, start), lambda: bool(vars(self)))
                self.shard.direction[at : at + len(values)] = values
                at += len(values)
        return self.shard.apply()

    def residual(self) -> np.ndarray:
        return self.shard.residual()

    def descend(self, step: np.ndarray) -> np.ndarray:
        return self.shard.descend(step)

    def turn(self, step: np.ndarray, momentum: np.ndarray) -> None:
        self.shard.turn(step, momentum)

    def load(self, columns: slice) -> None:
        self.system.load(self.shard, self.blocks, columns, self.scale)

    def save(self, columns: slice, writer: ArrayWriter) -> list[Ref]:
        return self.system.save(self.shard, self.blocks, columns, self.scale, writer)

    async def close(self) -> None:
        """Free the memory now, let go of the peers, and end any wait for them."""
        self.shard.crew.close()
        self.metered.close()
        vars(self).clear()


class ShardedOperator:
    """Passes each step of CG to all shards at once."""

    def __init__(self, work: Workspace, system: System, workers: list[str]) -> None:
        engine, plan = work.engine, work.plan
        assert engine.client is not None
        self.engine, self.client, self.workers = engine, engine.client, workers
        shares = [range(share.start, share.stop) for share in spans(even_bounds(len(system.weights), len(workers)))]
        submit = partial(self.client.submit, ShardActor, system, shares, actor=True, pure=False)
        threads = plan.crew(system.bounds[-1] // len(workers), plan.threads)
        cache_bytes = 0 if plan.sharded else plan.cache_bytes  # a shard that must be one gets the cache's memory
        self.futures = [submit(number, threads, cache_bytes, workers=[worker]) for number, worker in enumerate(workers)]
        self.actors: list[Any] = []

    def intact(self) -> bool:
        return set(self.workers) <= set(self.engine.workers(at_least=0))

    def start(self) -> None:
        self.actors = [_awaited(future, self.intact) for future in self.futures]
        self.call("meet", self.actors)

    def call(self, method: str, *arguments: Any) -> list[Any]:
        return [_awaited(reply, self.intact) for reply in [getattr(actor, method)(*arguments) for actor in self.actors]]

    def residual(self) -> np.ndarray:
        return np.vstack(self.call("residual"))

    def apply(self) -> np.ndarray:
        return np.vstack(self.call("apply"))

    def descend(self, step: np.ndarray) -> np.ndarray:
        return np.vstack(self.call("descend", step))

    def turn(self, step: np.ndarray, momentum: np.ndarray) -> None:
        self.call("turn", step, momentum)

    def close(self) -> None:
        for actor in self.actors:
            with suppress(*LOST):
                _awaited(actor.close(), self.intact)
        self.client.cancel(self.futures)


def solve_sharded(
    work: Workspace, system: System, column_blocks: list[slice], writer: ArrayWriter, team: slice = slice(None)
) -> list[tuple[list[Ref], int]]:
    """Return the pieces and iteration count of each column block, solved by the `team` among the sorted workers.

    When a worker is lost, the rows are sharded anew and only the column block in hand is solved again.
    """
    solved: list[tuple[list[Ref], int]] = []
    failures = 0
    while True:
        workers = sorted(work.engine.workers(at_least=work.plan.fewest_shards))
        operator = ShardedOperator(work, system, (workers[team] or workers)[: len(system.weights)])
        try:
            operator.start()
            for columns in column_blocks[len(solved) :]:
                operator.call("load", columns)
                iterations = system.iterate(operator)
                solved.append(([ref for refs in operator.call("save", columns, writer) for ref in refs], iterations))
            return solved
        except LOST:
            failures += 1
            time.sleep(PATIENCE_S)  # a peer can notice the loss before the scheduler does
            if failures == ATTEMPTS or operator.intact():
                raise
        finally:
            operator.close()


def halo_share(system: System, shards: int) -> float:
    """Estimate how many halo rows a shard reads for each of its own, from the edges of the middle block.

    The graph is symmetric, so the shards read as many rows as they offer: one for each row and other shard it touches.
    """
    block, starts = len(system.weights) // 2, even_bounds(len(system.weights), shards)
    weights, bounds = system.weights[block], system.bounds
    touched = np.zeros((shards, bounds[block + 1] - bounds[block]), bool)
    touched_blocks(weights.indptr.get(), weights.indices.get(), [bounds[start] for start in starts], touched)
    touched[np.searchsorted(starts, block, "right") - 1] = False
    return touched.sum() / max(touched.shape[1], 1)


def _awaited(reply: Any, hopeful: Callable[[], bool]) -> Any:
    """Return the result of a future. Dask would wait for ever for some that a lost worker owes."""
    while True:
        try:
            return reply.result(timeout=PATIENCE_S)
        except TimeoutError:
            if reply.done():
                return reply.result()
            if not hopeful():
                raise ConnectionError("a worker that held a shard of the graph was lost") from None
