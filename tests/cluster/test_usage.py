"""What each stage uses is counted, for the driver and for the tasks, wherever they run."""

import time

import numpy as np
import pytest
from distributed import Client
from msgspec.structs import astuple

from dist_smmcl import SMMCL, open_run
from dist_smmcl.cluster.engine import open_engine
from dist_smmcl.cluster.plan import Shape, make_plan
from dist_smmcl.cluster.usage import StageUsage
from dist_smmcl.cluster.workspace import BETWEEN
from dist_smmcl.jobs.workspace import open_workspace
from tests.cases import blobs, local_cluster, seeded


@pytest.mark.parametrize("workers", [0, 1])
def test_stages_are_charged_exactly(tmp_path, workers):
    def burn(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass

    with open_engine(workers) as engine:
        plan = make_plan(Shape(100, 1, 0, 0, 0, 0, 0, 0, 0), engine.capacity)
        with open_workspace(engine, plan, tmp_path / "s.zarr") as work:
            writer = work.store.attempt("test")
            with work.timed("outer"):
                refs = work.map(lambda size: writer.put(np.zeros(size), cached=False), [10, 20, 600_000])
                with work.timed("inner"):
                    work.map(lambda ref: (len(ref.get()), burn(0.05)), refs[:2])
                refs[2].get()
                burn(0.05)
    outer, inner = work.usage["outer"], work.usage["inner"]
    assert astuple(outer.tasks)[1:] == (
        0,
        0,
        8 * 600_030,
        7,
        0,
    )  # the largest has two chunks, and each has its metadata
    assert astuple(outer.driver)[1:] == (8 * 600_000, 3, 0, 0, 0)
    assert astuple(inner.tasks)[1:] == (8 * 30, 4, 0, 0, 0)
    assert astuple(inner.driver)[1:] == (0, 0, 0, 0, 0)
    assert inner.tasks.cpu_seconds >= 0.1
    assert outer.driver.cpu_seconds >= 0.05


def test_a_run_keeps_the_usage_of_its_stages(tmp_path):
    views, truth = blobs(200)
    SMMCL(method="laplace", store=tmp_path / "s.zarr").fit(views, seeded(truth, 3))
    run = open_run(tmp_path / "s.zarr").run
    assert set(run.usage) == {*run.seconds, BETWEEN}
    total = sum(run.usage.values(), StageUsage())
    chunks = [path for path in (tmp_path / "s.zarr/arrays").rglob("*") if path.is_file() and path.name != "zarr.json"]
    assert (total.driver + total.tasks).bytes_written == sum(path.stat().st_size for path in chunks)


def test_the_driver_of_a_cluster_reads_and_writes_few_bytes_for_each_row(tmp_path):
    def driver_bytes(rows):
        views, truth = blobs(rows, widths=(4, 4))
        run = SMMCL(store=tmp_path / f"{rows}.zarr", block_rows=rows // 2).fit(views, seeded(truth, 60)).run_
        driver = sum(run.usage.values(), StageUsage()).driver
        return driver.bytes_read + driver.bytes_written

    with local_cluster(1) as cluster, Client(cluster):
        assert 0 < driver_bytes(40_000) - driver_bytes(20_000) <= 16 * 20_000
