"""Where a solve runs, when its columns are too few to keep every core busy."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from dist_smmcl.cluster import plan as plans
from dist_smmcl.cluster.blocks import even_bounds, spans
from dist_smmcl.cluster.engine import Capacity, Engine
from dist_smmcl.cluster.sharded import halo_share
from dist_smmcl.cluster.solve import solve
from dist_smmcl.cluster.system import System
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.store import ArrayWriter

ROWS, WRITER = 400, ArrayWriter()
BOUNDS = even_bounds(ROWS, 4)
COLUMNS = np.random.default_rng(0).normal(size=(ROWS, 5)).astype(np.float32)


def ring(reach, right_side=lambda block, columns: COLUMNS[spans(BOUNDS)[block], columns]):
    """Return a system in which each row is joined to the two that are `reach` positions away."""
    weights = sparse.csr_array(np.roll(np.eye(ROWS, dtype=np.float32), reach, 1))
    blocks = [WRITER.put_sparse((weights + weights.T).tocsr()[rows]) for rows in spans(BOUNDS)]
    return System(blocks, BOUNDS, WRITER.put(np.full(ROWS, 2.1**-0.5, np.float32)), right_side, 5, 1e-4)


def plan_for(rows, workers, threads, gib=64):
    shape = plans.Shape(rows, plans.block_count(rows, 0), 64, 10**6, 10, 3, 10, 0, 4)
    return plans.make_plan(shape, Capacity(workers, threads, gib * plans.GIB, clustered=workers > 1))


def test_idle_threads_share_a_solve_and_change_no_bit(monkeypatch):
    work, system, together = Workspace(Engine(), plan_for(ROWS, 1, 4)), ring(1), threading.Barrier(4)
    (alone,) = solve(work, [system], WRITER)

    def right_side(block, columns):
        together.wait(timeout=60)  # passes only if each block has a thread
        return system.right_side(block, columns)

    monkeypatch.setattr(plans, "ROWS_PER_THREAD", 100)
    (shared,) = solve(work, [replace(system, right_side=right_side)], WRITER)
    assert shared.iterations == alone.iterations > 10
    for block in range(4):
        np.testing.assert_array_equal(shared.block(block), alone.block(block))


@pytest.mark.parametrize(("reach", "shards", "share"), [(1, 4, 0.02), (1, 2, 0.01), (100, 4, 2), (100, 2, 1)])
def test_the_halo_is_counted_from_the_edges(reach, shards, share):
    assert halo_share(ring(reach), shards) == share


def test_a_solve_is_spread_only_where_that_pays():
    assert [plan_for(rows, 1, 8).crew(rows, 8) for rows in (10**4, 10**5, 10**6)] == [1, 4, 8]
    assert plan_for(10**6, 2, 1).shards_pay(10**6, 2, 0.3)
    assert not plan_for(10**6, 2, 1).shards_pay(10**6, 2, 1.0)
    assert not plan_for(10**5, 2, 1).shards_pay(10**5, 2, 0.0)
    tight = plan_for(10**7, 2, 1, gib=7)
    assert not tight.sharded
    assert not tight.shards_pay(10**7, 2, 0.0)
