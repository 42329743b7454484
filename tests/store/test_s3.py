"""Input, store and output on a real S3 service: SeaweedFS, on loopback."""

import shutil
import subprocess

import pytest

from benchmarks.make_data import make_data
from benchmarks.submit import run_on_s3
from benchmarks.submit_servers import KEY, SECRET, dask_cluster, s3_service
from dist_smmcl.cli import main
from tests.cases import COMMAND, blobs, run_command, seeded, write_inputs, write_seeds

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS (`weed`) is not on the PATH")
VIEWS, TRUTH = blobs(4000, 6)


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """Start the service, point the environment at it, and yield a file system with the bucket `data`."""
    with s3_service(tmp_path_factory.mktemp("s3")) as files:
        yield files


def test_two_workers_label_and_relabel_on_s3(bucket, tmp_path):
    local = write_inputs(tmp_path, VIEWS, seeded(TRUTH, 5))
    write_seeds(tmp_path / "new.csv", seeded(TRUTH, 8))
    bucket.put(f"{tmp_path}/*", "data/in/")
    remote = [option.replace(str(tmp_path), "s3://data/in") for option in local]
    places = "--store", "s3://data/s.zarr", "--out", "s3://data/out.csv"

    printed = run_command("label", *remote, *places, "--workers", 2)
    assert main(["label", *local, "--out", str(tmp_path / "out.csv")]) == 0
    assert bucket.cat("data/out.csv") == (tmp_path / "out.csv").read_bytes()

    printed += run_command("label", "--labels", "s3://data/in/new.csv", *places)
    assert "Reused from the store: neighbours joint" in printed
    assert main(["label", *local[:-1], str(tmp_path / "new.csv"), "--out", str(tmp_path / "out.csv")]) == 0
    assert bucket.cat("data/out.csv") == (tmp_path / "out.csv").read_bytes()

    stored = bucket.cat(bucket.find("data/s.zarr"))
    assert not any("/scratch/" in path for path in stored)
    assert not any(
        word.encode() in content for word in (KEY, SECRET) for content in [*stored.values(), printed.encode()]
    )


@pytest.mark.parametrize(("store", "status"), [("s3://data/t.zarr", 1), (f"s3://{KEY}:{SECRET}@data/t.zarr", 2)])
def test_refused_credentials_are_not_repeated(bucket, tmp_path, monkeypatch, store, status):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"wrong-{SECRET}")
    command = [*COMMAND, "label", *write_inputs(tmp_path, VIEWS, seeded(TRUTH, 5)), "--store", store]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1)
    assert KEY not in done.stderr
    assert SECRET not in done.stderr


def test_a_submitted_job_needs_no_shared_folder(bucket, tmp_path):
    make_data(tmp_path / "data", rows=3000, width=32, classes=5, seeds_per_class=10)
    measured = run_on_s3(tmp_path / "data", bucket, tmp_path, workers=2, memory_limit="2GiB")
    assert measured.accuracy > 0.8
    assert "3,000 rows, 5 classes" in measured.log
    assert KEY not in measured.log
    assert SECRET not in measured.log


def test_a_worker_with_wrong_credentials_is_named_at_once(bucket, tmp_path, capsys):
    inputs = write_inputs(tmp_path, VIEWS, seeded(TRUTH, 5))
    with dask_cluster(tmp_path, 1, "2GiB", AWS_SECRET_ACCESS_KEY=f"wrong-{SECRET}") as address:
        assert main(["submit", *inputs, "--store", "s3://data/u.zarr", "--scheduler", address]) == 1
    complaint = capsys.readouterr().err
    assert complaint.startswith("dist-smmcl: on the worker tcp://")
    assert KEY not in complaint
    assert SECRET not in complaint
