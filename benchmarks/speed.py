"""Time dist-smmcl and its peers as whole processes, one after the other, on folders in the layout of make_data.py.

Prints seconds, the speed-up over the first job, peak memory, accuracy on unlabelled rows, and seconds by stage.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.make_data import make_data

NEW_SEEDS = 100
PEERS = "faiss", "probe"
JOBS = {
    "lgc": ["--method", "lgc"],
    "laplace": ["--method", "laplace"],
    "default": [],
    "stored": [],
    "more-seeds": [],
    "paper": ["--preset", "paper"],
    "1-worker": ["--workers", "1"],
    "2-workers": ["--workers", "2"],
    "2-workers-4GiB": ["--workers", "2", "--memory-limit", "4GiB"],
}
# Some machines pin OpenBLAS to old kernels. Every contender gets the best ones.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}


def measure(command: list) -> tuple[float, float, float, str]:
    """Return a command's seconds, its peak GiB and that of its largest child, and its output."""
    start, peaks = time.perf_counter(), {}
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT)
    while process.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            for each in (process, *process.children(recursive=True)):
                status = Path(f"/proc/{each.pid}/status").read_text()
                peaks[each.pid] = int(status.split("VmHWM:")[1].split()[0]) / 2**20
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{command} failed")
    seconds, output = time.perf_counter() - start, process.communicate()[0]
    return seconds, peaks.pop(process.pid), max(peaks.values(), default=0), output


def run_job(job: str, folder: Path, scratch: Path, peer: Path) -> tuple[float, float, float, float, str]:
    """Return seconds, the two peaks, accuracy, and the job's own account of its stages."""
    views = sorted(folder.glob("view*.npy"))
    for view in views:  # every contender starts with its input in the page cache
        with view.open("rb") as file:
            while file.read(1 << 24):
                pass
    if job in PEERS:
        *figures, output = measure([sys.executable, peer, folder, job])
        return *figures, json.loads(output)["accuracy"], ""

    seeds, out = folder / "seeds.csv", scratch / "labels.csv"
    options = [*(f"--view={view}" for view in views), *JOBS[job]]
    if job == "stored":  # all but a few seeds, which the next job adds
        table = pd.read_csv(seeds)
        seeds = scratch / "seeds.csv"
        table.drop(table.sample(min(NEW_SEEDS, len(table) // 10), random_state=0).index).to_csv(seeds, index=False)
    if job in ("stored", "more-seeds"):
        options += ["--store", scratch / "s.zarr"]
    options += ["--labels", seeds, "--out", out]
    *figures, output = measure([sys.executable, "-m", "dist_smmcl", "label", "--quiet", *options])
    table = pd.read_csv(out, usecols=["label", "status"])
    right = (table.label == np.load(folder / "truth.npy"))[table.status != "seed"]
    notes = [line for line in output.splitlines() if line.startswith(("Plan", "Neighbours", "Seconds"))]
    return *figures, 100 * right.mean(), "\n    ".join(notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    usual = ["faiss", "lgc", "default", "stored", "more-seeds", "probe"]
    parser.add_argument("--jobs", nargs="+", choices=[*PEERS, *JOBS], default=usual)
    parser.add_argument("--peer", type=Path, default=Path(__file__).with_name("peer.py"), help="another peer script")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:  # a small run of each job fills Numba's caches
        make_data(Path(name), 6000, 32, 5, 5)
        for job in arguments.jobs:
            run_job(job, Path(name), Path(name), arguments.peer)
    for folder in arguments.folders:
        print(f"\n{folder.name:16}{'seconds':>9}{'speed-up':>9}{'GiB':>7}{'worker':>7}{'accuracy':>10}")
        first_seconds = 0.0
        with tempfile.TemporaryDirectory() as name:
            for job in arguments.jobs:
                seconds, peak, worker_peak, accuracy, stages = run_job(job, folder, Path(name), arguments.peer)
                first_seconds = first_seconds or seconds
                speed_up = first_seconds / seconds
                print(f"{job:16}{seconds:9.1f}{speed_up:8.1f}x{peak:7.2f}{worker_peak:7.2f}{accuracy:10.1f}")
                print(f"    {stages}\n" if stages else "", end="", flush=True)


if __name__ == "__main__":
    main()
