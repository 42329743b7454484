"""Input, store and output on a real S3 service: SeaweedFS, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import time

import pytest
import s3fs

from dist_smmcl.cli import main
from tests.cases import COMMAND, blobs, run_command, seeded, write_inputs, write_seeds

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS (`weed`) is not on the PATH")
KEY, SECRET = "test-key-4711", "test-secret-0815"
VIEWS, TRUTH = blobs(4000, 6)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """Start the service, point the environment at it, and yield a file system with the bucket `data`."""
    folder, s3_port = tmp_path_factory.mktemp("s3"), free_port()
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    options = f"""-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none -s3
        -s3.port={s3_port} -s3.port.grpc={free_port()} -s3.port.iceberg=0 -s3.config=s3.json
        -master.volumeSizeLimitMB=256 -volume.max=64 -volume.preStopSeconds=0"""
    server = subprocess.Popen(["weed", "server", *options.split(), *ports], cwd=folder, stderr=subprocess.DEVNULL)
    with pytest.MonkeyPatch.context() as environment:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            environment.delenv(name)
        endpoint = f"http://127.0.0.1:{s3_port}"
        settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "REGION": "us-east-1"}
        for name, value in (settings | {"ALLOW_HTTP": "true", "EC2_METADATA_DISABLED": "true"}).items():
            environment.setenv(f"AWS_{name}", value)
        try:
            for _ in range(300):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", s3_port)) == 0:
                        break
                time.sleep(0.1)
            files = s3fs.S3FileSystem(endpoint_url=endpoint, key=KEY, secret=SECRET, use_listings_cache=False)
            files.mkdir("data")
            yield files
        finally:
            server.kill()
            server.wait()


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
