"""Graph systems solved by conjugate gradients, spread over column blocks or over row shards."""

import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from dist_smmcl.cluster.blocks import even_bounds, spans
from dist_smmcl.cluster.sharded import halo_share, solve_sharded
from dist_smmcl.cluster.system import System, Tall
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.linalg.cg import Shard
from dist_smmcl.linalg.crew import Crew
from dist_smmcl.store import ArrayWriter, Ref

_SHARDING = threading.Lock()
"""Learners solve side by side, and the plan leaves a worker room for one shard."""


@dataclass(frozen=True)
class Solution(Tall):
    """X, and the most iterations that a column took."""

    iterations: int


def solve(work: Workspace, systems: Sequence[System], writer: ArrayWriter) -> list[Solution]:
    """Solve the systems side by side. The plan picks the placement, which never changes the result.

    Column blocks go to tasks of their own. Where they are too few, idle threads and workers share their rows.
    """
    plan = work.plan
    if plan.sharded:
        return [_solution(solve_sharded(work, system, system.column_blocks(), writer)) for system in systems]

    def solve_columns(system: System, column_blocks: list[slice], threads: int) -> list[tuple[list[Ref], int]]:
        blocks, scale, solved = range(len(system.weights)), system.scale.get(), []
        with closing(Crew(threads)) as crew:
            shard = Shard(crew.map(lambda block: system.scaled(block, scale), len(blocks)), crew)
            for columns in column_blocks:
                system.load(shard, blocks, columns, scale)
                iterations = system.iterate(shard)
                solved.append((system.save(shard, blocks, columns, scale, writer), iterations))
        return solved

    # A task scales the graph once for all its column blocks, so there are only as many as keep the workers busy.
    tasks = []
    for number, system in enumerate(systems):
        column_blocks = system.column_blocks()
        shares = spans(even_bounds(len(column_blocks), min(len(column_blocks), plan.slots)))
        tasks += [(number, system, column_blocks[share]) for share in shares]
    if tasks and _teams_pay(work, systems[0], len(tasks)):
        steps = [
            partial(solve_sharded, work, system, columns, writer, slice(team, None, len(tasks)))
            for team, (_, system, columns) in enumerate(tasks)
        ]
        with _SHARDING:
            results = work.side_by_side(steps)
    else:
        # The last tasks are too few for the slots, so each takes some of the threads that would be idle.
        last = len(tasks) % plan.slots
        threads = [1] * (len(tasks) - last)
        threads += [plan.crew(system.bounds[-1], plan.slots // last) for _, system, _ in tasks[len(threads) :]]
        results = work.map(solve_columns, [task[1] for task in tasks], [task[2] for task in tasks], threads)
    solved: list[list[tuple[list[Ref], int]]] = [[] for _ in systems]
    for (number, _, _), result in zip(tasks, results, strict=True):
        solved[number] += result
    return [_solution(column_blocks) for column_blocks in solved]


def _teams_pay(work: Workspace, system: System, teams: int) -> bool:
    """Return whether to split the workers into `teams`, each of which shards the rows of one solve."""
    plan = work.plan
    rows, shards = system.bounds[-1], min(plan.slots // plan.threads // teams, len(system.weights))
    if not plan.shards_pay(rows, shards, halo_share=0):
        return False
    return plan.shards_pay(rows, shards, work.call(partial(halo_share, system, shards)))


def _solution(column_blocks: list[tuple[list[Ref], int]]) -> Solution:
    return Solution([pieces for pieces, _ in column_blocks], max(iterations for _, iterations in column_blocks))
