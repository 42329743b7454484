"""Jobs on a scheduler and workers that Dask's own commands started."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import dask
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, Security

from benchmarks.submit_servers import dask_cluster, dask_scheduler, dask_worker, free_port, listens, serving, wait_for
from dist_smmcl import InputError
from dist_smmcl.submission import attach, runner, submit
from dist_smmcl.submission.portable import portable_request
from tests.cases import ROOT, local_cluster, run_command, seeded, write_seeds
from tests.submission.conftest import TRUTH

KEYS = {"views": ["view0.npy", Path("view1.npy")], "labels": "seeds.csv", "store": "store.zarr", "out": "labels.csv"}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """One worker with one thread, which a driver that kept its thread would deadlock."""
    with dask_cluster(tmp_path_factory.mktemp("cluster"), 1, "2GiB") as address:
        yield address


@pytest.fixture(scope="module")
def bare_address(tmp_path_factory):
    with dask_scheduler(tmp_path_factory.mktemp("scheduler")) as address:
        yield address


@pytest.fixture
def bare(bare_address):
    """Yield a client of a scheduler that has no workers."""
    with Client(bare_address, set_as_default=False) as client:
        wait_for(lambda: not client.nthreads())
        yield client


def driver_of(worker):
    return wait_for(lambda: worker.children() and [each for each in worker.children() if "-" in each.cmdline()])[0]


def test_a_job_outlives_its_submitter_and_tells_how_it_ended(address, options, cli, labels_are_right):
    job = run_command("submit", *options, "--scheduler", address).strip()
    where = "--scheduler", address
    assert "2,000 rows, 4 classes" in cli("job", job, "result", *where)
    assert cli("job", job, "status", *where).startswith("succeeded: ")
    assert "neighbours joint..." in cli("job", job, "logs", *where)
    assert labels_are_right()
    cli("job", job, "cancel", *where)
    assert cli("job", job, "status", *where).startswith("succeeded: ")

    write_seeds("seeds.csv", seeded((TRUTH + 1) % 4, 5))
    held = cli("submit", *options[4:], "--max-changed", 0.1, *where)
    assert "accepted rows" in cli("job", held, "result", *where, status=3)
    assert cli("job", held, "status", *where).startswith("held back: ")


def test_guesses_alone_give_the_labels_that_threads_give(address, options, cli):
    scores = 1.5 * np.eye(4)[TRUTH] + np.random.default_rng(0).normal(size=(len(TRUTH), 4))
    pd.DataFrame(scores, columns=list("0123")).to_parquet("scores.parquet")
    job = *options[:4], "--guesses", "model=scores.parquet", "--quiet"
    assert "Guesses 'model'" in cli("submit", *job, *options[-4:], "--scheduler", address, "--wait")
    cli("label", *job, "--out", "expected.csv")
    assert Path("labels.csv").read_bytes() == Path("expected.csv").read_bytes()
    assert (pd.read_csv("labels.csv").label == TRUTH).mean() > 0.9


def test_a_models_folder_is_made_absolute_and_a_hub_name_is_not(options):
    Path("encoder").mkdir()
    request = portable_request(None, KEYS | {"text_model": "encoder", "image_model": "timm/resnet18.a1_in1k"})
    assert request.settings == {"text_model": str(Path("encoder").resolve()), "image_model": "timm/resnet18.a1_in1k"}


def test_bad_input_keeps_its_exit_status(address, options, cli):
    Path("seeds.csv").write_text("id,label\n0,a\n1,b\n9999,a\n")
    complaint = cli("submit", *options, "--scheduler", address, "--wait", "--quiet", status=2)
    assert complaint == cli("label", *[Path(each).absolute() if "." in each else each for each in options], status=2)


def test_a_cancelled_job_stops_and_its_retry_resumes(address, options, labels_are_right):
    with Client(address), submit(**KEYS) as job:
        with pytest.raises(TimeoutError, match="goes on"):
            job.result(timeout=0)
        with pytest.raises(InputError, match="is still"):
            job.retry()
        wait_for(lambda: "choice" in job.logs())
        job.cancel()
        assert job.status().state == "cancelled"
        assert not Path("labels.csv").exists()
        with pytest.raises(OSError, match="was cancelled"):
            attach(job.id).result()
        assert "Reused from the store: dataset" in job.retry().result(timeout=120)
    assert labels_are_right()


def test_a_job_survives_its_driver_and_its_worker(bare, options, tmp_path, labels_are_right):
    address = bare.scheduler.address
    with submit(**KEYS, scheduler=address) as job, ExitStack() as stack:
        assert str(job.status()) == "pending: waiting for a worker"
        first = stack.enter_context(dask_worker(address, tmp_path / "first", "--no-nanny"))
        driver_of(first).send_signal(signal.SIGKILL)
        wait_for(lambda: "neighbours" in job.logs())
        driver = driver_of(first)
        first.kill()
        wait_for(lambda: not driver.is_running() or driver.status() == psutil.STATUS_ZOMBIE)
        stack.enter_context(dask_worker(address, tmp_path / "second", "--no-nanny"))
        assert "Reused from the store: dataset" in job.result(timeout=120)
        assert "the driver died with exit code -9" in job.logs()
    assert labels_are_right()


def test_a_job_that_waits_for_a_worker_can_be_cancelled(bare, options):
    with submit(**KEYS, scheduler=bare.scheduler.address) as job:
        job.cancel()
        assert job.status().state == "cancelled"


def test_another_version_on_a_worker_is_refused(bare, options, tmp_path, cli):
    (tmp_path / "old/dist_smmcl-0.0.1.dist-info").mkdir(parents=True)
    (tmp_path / "old/dist_smmcl-0.0.1.dist-info/METADATA").write_text("Name: dist-smmcl\nVersion: 0.0.1\n")
    with dask_worker(bare.scheduler.address, tmp_path / "worker", "--no-nanny", PYTHONPATH=str(tmp_path / "old")):
        bare.wait_for_workers(1, timeout=120)
        complaint = cli("submit", *options, "--scheduler", bare.scheduler.address, status=2)
    assert "has dist-smmcl 0.0.1, and this process has dist-smmcl" in complaint


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs Linux's /proc")
@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--view=/proc/self/cwd/view0.npy", "no such file"),
        ("--store=/proc/self/cwd/store.zarr", "is not the folder"),
        ("--out=absent/labels.csv", "does not exist"),
    ],
)
def test_a_path_that_the_workers_cannot_see_is_refused(address, options, cli, option, words):
    # /proc/self/cwd is another folder in every process, as a local disk is on every machine.
    complaint = cli("submit", *options, option, "--scheduler", address, status=2)
    assert complaint.startswith("dist-smmcl: on the worker tcp://")
    assert words in complaint
    assert not list(Path().glob(".dist-smmcl-*"))


def test_a_job_runs_under_tls(options, labels_are_right):
    with local_cluster(1, security=Security.temporary()) as cluster, Client(cluster):
        assert cluster.scheduler_address.startswith("tls://")
        submit(**KEYS).result(timeout=120)
    assert labels_are_right()


def test_what_names_no_job_is_refused(address, options, cli, monkeypatch):
    monkeypatch.setattr("dist_smmcl.submission.on_scheduler.CONNECT_S", 0.2)
    assert "has no job smmcl-0" in cli("job", "smmcl-0", "status", "--scheduler", address, status=2)
    assert "cannot reach" in cli("submit", *options, "--scheduler", f"tcp://127.0.0.1:{free_port()}", status=2)
    assert "no cluster is named" in cli("submit", *options, status=2)
    assert "has its own workers" in cli("submit", *options, "--workers", 2, status=2)
    assert "Give --store" in cli("submit", *options[:-4], "--scheduler", address, status=2)
    assert "Add --kubernetes" in cli("submit", *options, "--dry-run", status=2)


def test_the_documented_commands_run(tmp_path, monkeypatch):
    page = (ROOT / "docs/clusters.md").read_text().replace("8786", str(port := free_port()))
    (servers, commands, *_), (python,) = (
        re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("sh", "python")
    )
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs", ignore=shutil.ignore_patterns("*.zarr"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with serving(["sh", "-c", f"{servers}wait"], tmp_path / "servers"):
        wait_for(lambda: listens(port))
        assert "178 rows" in subprocess.check_output(["sh", "-ec", commands], text=True, timeout=120)
        with dask.config.set({"scheduler-address": f"tcp://127.0.0.1:{port}"}):
            exec(python, names := {})
        with names["job"] as job:
            assert "Published as run 2" in job.result()


def test_a_follower_hears_that_the_scheduler_is_lost(options, tmp_path):
    with dask_scheduler(tmp_path / "scheduler") as address:
        job = submit(**KEYS, scheduler=address)
    with job, pytest.raises(OSError, match="scheduler"):
        job.result(timeout=60)


def test_the_runner_wakes_an_adaptive_cluster(options, monkeypatch):
    """Only the checks of the cluster run. They would pass with no worker, so the job counts the workers."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **loopback) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="20ms")
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", cluster.scheduler_address)
        monkeypatch.setattr(runner, "WORKER_WAIT_S", 60)
        monkeypatch.setattr(runner, "run_request", lambda *_: SimpleNamespace(summary=len(cluster.scheduler.workers)))
        assert runner._attempt(portable_request(None, KEYS), workers=1) == 1
