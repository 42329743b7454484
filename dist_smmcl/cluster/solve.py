"""Graph systems solved by conjugate gradients, spread over column blocks or over row shards."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dist_smmcl.cluster.blocks import even_bounds, spans
from dist_smmcl.cluster.sharded import solve_sharded
from dist_smmcl.cluster.system import System
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.linalg.cg import Shard, conjugate_gradients
from dist_smmcl.store import ArrayWriter, Ref


@dataclass(frozen=True)
class Solution:
    """X, as `pieces[column block][row block]`."""

    pieces: list[list[Ref]]
    iterations: int

    def block(self, block: int) -> np.ndarray:
        """Return every column of one row block, as a new array."""
        return np.hstack([column[block].get() for column in self.pieces])


def solve(work: Workspace, systems: Sequence[System], writer: ArrayWriter) -> list[Solution]:
    """Solve the systems side by side. The memory plan picks the placement, which never changes the result."""
    if work.plan.sharded:
        return [_solution(solve_sharded(work, system, writer)) for system in systems]

    def solve_columns(system: System, column_blocks: list[slice]) -> list[tuple[list[Ref], int]]:
        blocks, scale = range(len(system.weights)), system.scale.get()
        shard = Shard([system.scaled(block, scale) for block in blocks])
        solved = []
        for columns in column_blocks:
            system.load(shard, blocks, columns, scale)
            iterations = conjugate_gradients(shard, system.tolerance)
            solved.append((system.save(shard, blocks, columns, scale, writer), iterations))
        return solved

    # A task scales the graph once for all its column blocks, so there are only as many as keep the workers busy.
    tasks = []
    for number, system in enumerate(systems):
        column_blocks = system.column_blocks()
        shares = spans(even_bounds(len(column_blocks), min(len(column_blocks), work.plan.slots)))
        tasks += [(number, system, column_blocks[share]) for share in shares]
    results = work.map(solve_columns, [task[1] for task in tasks], [task[2] for task in tasks])
    solved: list[list[tuple[list[Ref], int]]] = [[] for _ in systems]
    for (number, _, _), result in zip(tasks, results, strict=True):
        solved[number] += result
    return [_solution(column_blocks) for column_blocks in solved]


def _solution(column_blocks: list[tuple[list[Ref], int]]) -> Solution:
    return Solution([pieces for pieces, _ in column_blocks], max(iterations for _, iterations in column_blocks))
