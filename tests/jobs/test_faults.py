"""Real processes are stopped in the middle of a job."""

import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from dist_smmcl.cli import main
from dist_smmcl.store import Store
from tests.cases import COMMAND, ROOT, THOROUGH, blobs, seeded, write_inputs, write_seeds

VIEWS, TRUTH = blobs(20_000, 20, (16, 16), noise=1.5)
STAGES = ["read", "dataset", "neighbours", "graph joint", "graph view1", "hop distances", "cross-validation"]
STAGES += ["round 0", "round 1", "round 2", "round 3", "result", "output"]
KILLS = 20 if THOROUGH else 4


def moments():
    """Yield KILLS seeded moments that are spread over all stages: a stage, and seconds after its start."""
    rng = np.random.default_rng(0)
    for number in range(KILLS):
        yield STAGES[int((number + rng.random()) * len(STAGES) / KILLS)], round(0.04 * rng.random(), 3)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Return the input options, and the output of an undisturbed run."""
    folder = tmp_path_factory.mktemp("job")
    options = write_inputs(folder, VIEWS, seeded(TRUTH, 15))
    assert main(["label", *options, "--out", str(folder / "out.csv")]) == 0
    return options, (folder / "out.csv").read_bytes()


def started(options, folder, stage=None, **popen):
    """Start a job, and return its process once it reports `stage`."""
    folder.mkdir(exist_ok=True)
    command = [*COMMAND, "label", *options, "--store", folder / "s.zarr", "--out", folder / "out.csv"]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen)
    assert stage is None or any(line.startswith(stage) for line in process.stderr)
    return process


def finish(process):
    out, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return out


@pytest.mark.parametrize(("stage", "delay"), list(moments()))
def test_a_killed_driver_resumes_without_redoing_committed_work(job, tmp_path, stage, delay):
    options, expected = job
    process = started(options, tmp_path, stage)
    time.sleep(delay)
    process.kill()
    process.communicate()
    committed = len(list(tmp_path.glob("s.zarr/commits/*/*.json")))
    abandoned = len(list(tmp_path.glob("s.zarr/arrays/*-*"))) - committed
    finish(started(options, tmp_path))
    assert (tmp_path / "out.csv").read_bytes() == expected
    # Each attempt at a stage has a folder of its own, so a stage that was done again would leave one more.
    assert abandoned <= 1
    assert (
        len(list(tmp_path.glob("s.zarr/arrays/*-*"))) == len(list(tmp_path.glob("s.zarr/commits/*/*.json"))) + abandoned
    )


@pytest.mark.parametrize(("stage", "delay"), list(moments()))
def test_a_job_outlives_a_killed_worker(job, tmp_path, stage, delay):
    options, expected = job
    process = started([*options, "--workers", "2"], tmp_path, stage)
    worker = next(child for child in process.children() if "spawn_main" in " ".join(child.cmdline()))
    time.sleep(delay)
    worker.kill()
    finish(process)
    assert (tmp_path / "out.csv").read_bytes() == expected


def test_a_local_cluster_listens_on_loopback_and_threads_on_nothing(job, tmp_path):
    for extra, expected in ([], set()), (["--workers", "2"], {"127.0.0.1"}):
        process = started([*job[0], *extra], tmp_path / str(len(extra)), "neighbours")
        sockets = [each for member in (process, *process.children(recursive=True)) for each in member.net_connections()]
        finish(process)
        assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == expected


def signalled(number):
    def stop(options, folder):
        process = started(options, folder, "round 0")
        process.send_signal(number)
        return process

    return stop


def out_of_disk(options, folder):
    """No file can grow beyond 50 kB."""
    return started(options, folder, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)))


def scheduler_lost(options, folder):
    scheduler = subprocess.Popen(
        [sys.executable, "-c", "from tests.cases import serve; serve()"], stdout=subprocess.PIPE, text=True, cwd=ROOT
    )
    try:
        impatient = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}
        return started([*options, "--scheduler", scheduler.stdout.readline().strip()], folder, "round 0", env=impatient)
    finally:
        for process in (psutil.Process(scheduler.pid), *psutil.Process(scheduler.pid).children(recursive=True)):
            process.kill()
        scheduler.communicate()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (signalled(signal.SIGINT), "stopped"),
        (signalled(signal.SIGTERM), "stopped"),
        (out_of_disk, "cannot be read or written"),
        (scheduler_lost, "scheduler was lost"),
    ],
)
def test_a_failed_job_leaves_the_last_run(job, tmp_path, fault, message):
    options, expected = job
    assert main(["label", *options, "--store", str(tmp_path / "s.zarr"), "--out", str(tmp_path / "out.csv")]) == 0
    process = fault(["--labels", write_seeds(tmp_path / "new.csv", seeded(TRUTH, 40))], tmp_path)
    errors = process.communicate(timeout=90)[1]
    assert process.returncode == 1
    assert any(line.startswith("dist-smmcl: ") and message in line for line in errors.splitlines()), errors
    assert (tmp_path / "out.csv").read_bytes() == expected
    assert main(["export", "--store", str(tmp_path / "s.zarr"), "--out", str(tmp_path / "again.csv")]) == 0
    assert (tmp_path / "again.csv").read_bytes() == expected


def test_overlapping_jobs_do_not_mix(job, tmp_path):
    options, expected = job
    for process in [started(options, tmp_path), started(options, tmp_path)]:
        finish(process)
    assert (tmp_path / "out.csv").read_bytes() == expected
    assert Store(tmp_path / "s.zarr").runs() in ([1], [1, 2])
