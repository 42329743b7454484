"""Real servers on loopback, for the benchmark of `submit` and for the tests."""

import json
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import s3fs
from distributed import Client

KEY, SECRET = "test-key-4711", "test-secret-0815"
DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition: Callable[[], Any], seconds: float = 120) -> Any:
    """Return the condition's value, once it is true."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s in vain")
        time.sleep(0.1)
    return value


@contextmanager
def serving(command: list, folder: Path, **environment: str) -> Iterator[psutil.Popen]:
    """Run a command with `folder` as its working and its temporary folder. Afterwards, kill it and its children."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "log.txt").open("a") as log:
        environment = os.environ | {"TMPDIR": str(folder)} | environment
        process = psutil.Popen(list(map(str, command)), cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


@contextmanager
def s3_service(folder: Path) -> Iterator[s3fs.S3FileSystem]:
    """Start SeaweedFS, point the environment at it, and yield a file system with the bucket `data`."""
    port = free_port()
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    options = f"""-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none -s3
        -s3.port={port} -s3.port.grpc={free_port()} -s3.port.iceberg=0 -s3.config=s3.json
        -master.volumeSizeLimitMB=256 -volume.max=256 -volume.preStopSeconds=0"""
    endpoint = f"http://127.0.0.1:{port}"
    settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "REGION": "us-east-1"}
    settings |= {"EC2_METADATA_DISABLED": "true", "CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    environment |= {f"AWS_{name}": value for name, value in settings.items()}
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        serving(["weed", "server", *options.split(), *ports], folder),
    ):
        wait_for(lambda: listens(port))
        files = s3fs.S3FileSystem(endpoint_url=endpoint, key=KEY, secret=SECRET, use_listings_cache=False)
        files.mkdir("data")
        yield files


@contextmanager
def dask_scheduler(folder: Path) -> Iterator[str]:
    """Run `dask scheduler`, and yield its address."""
    port = free_port()
    with serving([*DASK, "scheduler", "--port", port, "--no-dashboard", *LOOPBACK], folder):
        wait_for(lambda: listens(port))
        yield f"tcp://127.0.0.1:{port}"


def dask_worker(scheduler: str, folder: Path, *options: str, **environment: str) -> Any:
    """Run `dask worker` with one thread, as a context."""
    command = [*DASK, "worker", scheduler, "--nthreads", "1", "--no-dashboard", *LOOPBACK, *options]
    return serving(command, folder, **environment)


@contextmanager
def dask_cluster(folder: Path, workers: int, memory_limit: str, **environment: str) -> Iterator[str]:
    """Yield the address of a scheduler whose workers have all joined. Each process has a folder to itself."""
    with ExitStack() as stack:
        address = stack.enter_context(dask_scheduler(folder / "scheduler"))
        for number in range(workers):
            home = folder / f"worker{number}"
            stack.enter_context(dask_worker(address, home, "--memory-limit", memory_limit, **environment))
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        yield address
