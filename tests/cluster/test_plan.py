import re
import sys

import pytest

from benchmarks.make_data import make_data
from benchmarks.speed import measure
from dist_smmcl import InputError
from dist_smmcl.cluster.engine import Capacity
from dist_smmcl.cluster.plan import GIB, Shape, block_count, make_plan
from tests.cases import COMMAND


def shape(rows):
    return Shape(rows, block_count(rows, 0), 64, 10**6, 20, 3, 10, 0, 4)


def workers(count, gib):
    return Capacity(count, 1, int(gib * GIB), clustered=True)


def test_rows_are_sharded_only_when_a_solve_does_not_fit_one_worker():
    assert not make_plan(shape(10**7), workers(2, 16)).sharded
    assert make_plan(shape(10**7), workers(2, 4)).sharded


def test_a_small_machine_spills_and_then_idles_threads():
    plans = [make_plan(shape(10**7), Capacity(1, 4, gib * GIB, clustered=False)) for gib in (64, 24, 8)]
    assert [(plan.scratch_in_memory, plan.threads) for plan in plans] == [(True, 4), (False, 4), (False, 1)]


def test_a_refusal_says_what_would_fit():
    with pytest.raises(InputError) as refusal:
        make_plan(shape(10**8), workers(2, 4))
    alone, count, each = re.search(r"worker of ([\d.]+) GiB, or (\d+) of ([\d.]+) GiB", str(refusal.value)).groups()
    assert not make_plan(shape(10**8), workers(1, float(alone))).sharded
    assert make_plan(shape(10**8), workers(int(count), float(each))).sharded


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize("options", ["", "--memory-limit 1.2GiB", "--workers 2 --shard-rows"])
def test_measured_peaks_stay_within_the_plan(tmp_path, options):
    make_data(tmp_path, 200_000, 32, 20, 30)
    files = [f"--view={tmp_path}/view0.npy", f"--view={tmp_path}/view1.npy", f"--labels={tmp_path}/seeds.csv"]
    _, driver, worker, output = measure([*COMMAND, "label", *files, f"--out={tmp_path}/out.csv", *options.split()])
    planned = [float(gib) for gib in re.search(r"([\d.]+) GiB per worker and ([\d.]+) GiB", output).groups()]
    assert planned[0] / 3 < (worker if "--workers" in options else driver) <= planned[0]
    assert "--workers" not in options or driver <= planned[1]
