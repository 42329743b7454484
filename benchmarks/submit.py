"""Time one job through `submit`, on a folder in the layout of make_data.py.

The scheduler and the workers are started by Dask's own commands. Input, store and output are on a SeaweedFS (`weed`
must be on the PATH), whose data goes to the temporary folder. No process is given a path that another one uses.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import s3fs

from benchmarks.submit_servers import dask_cluster, s3_service
from dist_smmcl.cluster.engine import ALLOCATOR


@dataclass(frozen=True)
class Measured:
    submit_seconds: float
    """Until `submit` has printed the id and exited."""
    seconds: float
    """Until another process has the result."""
    accuracy: float
    log: str


def command(*arguments: str) -> str:
    whole = [sys.executable, "-m", "dist_smmcl", *arguments]
    return subprocess.run(whole, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def run_on_s3(folder: Path, files: s3fs.S3FileSystem, scratch: Path, workers: int, memory_limit: str) -> Measured:
    options = ["--store", "s3://data/submitted/store.zarr", "--out", "s3://data/submitted/labels.parquet"]
    for path in [*sorted(folder.glob("view*.npy")), folder / "seeds.csv"]:
        files.put(str(path), f"data/submitted/{path.name}")
        options += ["--view" if path.suffix == ".npy" else "--labels", f"s3://data/submitted/{path.name}"]
    allocator = {name: str(value) for name, value in ALLOCATOR.items()}
    with dask_cluster(scratch, workers, memory_limit, **allocator) as address:
        start = time.perf_counter()
        job = command("submit", *options, "--scheduler", address)
        submitted = time.perf_counter()
        command("job", job, "result", "--scheduler", address, "--quiet")
        finished = time.perf_counter()
        log = command("job", job, "logs", "--scheduler", address)
    with files.open("data/submitted/labels.parquet") as file:
        table = pd.read_parquet(file, columns=["label", "status"])
    right = table["label"].astype(str).to_numpy() == np.load(folder / "truth.npy").astype(str)
    return Measured(submitted - start, finished - start, right[table["status"] != "seed"].mean(), log)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory-limit", default="4GiB")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("OPENBLAS_")]:  # as in speed.py
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch, s3_service(Path(scratch)) as files:
        measured = run_on_s3(options.folder, files, Path(scratch), options.workers, options.memory_limit)
    print(measured.log)
    print(
        f"submit returned after {measured.submit_seconds:.1f} s and the result came after {measured.seconds:.1f} s; "
        f"accuracy on unlabelled rows {measured.accuracy:.1%}"
    )
