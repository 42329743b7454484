"""Real worker processes: placement never changes a label, and a lost worker loses nothing."""

import os
import signal
import threading
import time

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Security

from dist_smmcl import SMMCL
from dist_smmcl.cli import main
from dist_smmcl.cluster.sharded import ShardedOperator
from dist_smmcl.runs.record import Run
from dist_smmcl.store import Store
from tests.cases import accuracy, blobs, local_cluster, real_views, run_command, seeded, write_inputs

VIEWS, TRUTH = blobs(7000, 20, (10, 6), noise=1.2)
Y = seeded(TRUTH, 25)


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(4) as cluster:
        yield cluster


@pytest.fixture
def labelled(tmp_path):
    """Return a function from options to the bytes of the output."""
    inputs = write_inputs(tmp_path, VIEWS, Y)

    def label(*options):
        assert main(["label", *inputs, "--out", str(tmp_path / "out.csv"), "--block-rows", "1000", *options]) == 0
        return (tmp_path / "out.csv").read_bytes()

    return label


def test_threads_one_worker_and_two_give_identical_output(labelled):
    assert labelled() == labelled("--workers", "1") == labelled("--workers", "2")


@pytest.mark.parametrize(
    "options", ["", "--method poisson", "--preset paper --alpha 0.01 --beta 1 --probes 16 --tolerance 0.01"]
)
def test_row_shards_give_the_output_of_column_blocks(labelled, cluster, options):
    assert labelled(*options.split()) == labelled(
        *options.split(), "--scheduler", cluster.scheduler_address, "--shard-rows"
    )


@pytest.mark.parametrize(("classes", "teams"), [(10, [4]), (20, [2, 2])])
def test_idle_workers_share_the_rows_of_a_solve(tmp_path, cluster, monkeypatch, classes, teams):
    cluster.wait_for_workers(4)
    inputs = [*write_inputs(tmp_path, VIEWS, np.where(classes > Y, Y, -1)), "--method=lgc", "--block-rows=1000"]
    assert main(["label", *inputs, f"--out={tmp_path}/alone.csv"]) == 0
    start, used = ShardedOperator.start, []
    monkeypatch.setattr(ShardedOperator, "start", lambda operator: (used.append(operator.workers), start(operator)))
    monkeypatch.setattr("dist_smmcl.cluster.plan.MESSAGES_COST", 0)
    monkeypatch.setattr("dist_smmcl.cluster.plan.HALO_COST", 0)
    assert main(["label", *inputs, f"--out={tmp_path}/shared.csv", "--scheduler", cluster.scheduler_address]) == 0
    first_solve = used[: len(teams)]
    assert [len(team) for team in first_solve] == teams
    assert len({worker for team in first_solve for worker in team}) == 4
    assert (tmp_path / "shared.csv").read_bytes() == (tmp_path / "alone.csv").read_bytes()


@pytest.mark.parametrize("step", ["start", "apply", "descend"])
def test_a_sharded_solve_survives_the_loss_of_a_worker(labelled, cluster, monkeypatch, step):
    cluster.wait_for_workers(4)
    original, victims = getattr(ShardedOperator, step), [cluster.workers[1].pid]

    def dying(operator, *arguments):
        if victims:
            threading.Timer(0.002, os.kill, [victims.pop(), signal.SIGKILL]).start()
        return original(operator, *arguments)

    monkeypatch.setattr(ShardedOperator, step, dying)
    options = "--method", "laplace"
    assert labelled(*options, "--scheduler", cluster.scheduler_address, "--shard-rows") == labelled(*options)
    assert not victims


def test_the_estimator_uses_the_active_client(cluster):
    views, truth = blobs(1500)
    y = seeded(truth, 3)
    expected = SMMCL().fit(views, y)
    with Client(cluster) as client:
        start = time.time()
        client.get_task_stream()
        model = SMMCL().fit(views, y)
        assert len(client.get_task_stream(start=start)) > 20
    np.testing.assert_array_equal(model.label_distributions_, expected.label_distributions_)
    np.testing.assert_array_equal(model.predict(views), expected.predict(views))


def test_cifar100_on_two_processes(tmp_path):
    views, truth = real_views("cifar100")
    y = seeded(truth, 200)
    options = write_inputs(tmp_path, views, y)
    run_command("label", *options, "--store", tmp_path / "s.zarr", "--out", tmp_path / "two.csv", "--workers", 2)
    run_command("label", *options, "--out", tmp_path / "threads.csv")
    table = pd.read_csv(tmp_path / "two.csv")
    assert table.status.value_counts().to_dict() == {"inferred": 40_000, "seed": 20_000}
    assert Store(tmp_path / "s.zarr").run(Run).graphs["joint"].recall >= 0.95
    assert accuracy(table.label, truth, y) > 0.607  # with class shares that were wrongly fitted, it is a point less
    assert (tmp_path / "two.csv").read_bytes() == (tmp_path / "threads.csv").read_bytes()


def test_tls_to_a_scheduler(labelled, tmp_path):
    security = Security.temporary()
    (tmp_path / "cert.pem").write_text(security.tls_client_cert)
    (tmp_path / "key.pem").write_text(security.tls_client_key)
    files = {"ca-file": "cert.pem", "client.cert": "cert.pem", "client.key": "key.pem"}
    configuration = {f"distributed.comm.tls.{name}": str(tmp_path / file) for name, file in files.items()}
    with local_cluster(1, security=security) as cluster, dask.config.set(configuration):
        assert cluster.scheduler_address.startswith("tls://")
        assert labelled("--method=lgc", "--scheduler", cluster.scheduler_address) == labelled("--method=lgc")
