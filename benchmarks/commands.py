"""Time every command as a whole process, on folders in the layout of make_data.py. Prints seconds and peak GiB."""

import argparse
import shlex
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed import measure

NEW_ROWS = 1000
COMMANDS = {
    "--help": "--help",
    "demo": "demo --quiet --folder demo",
    "check": "check {views} --labels seeds.csv",
    "label": "label --quiet {views} --labels fewer.csv --store s.zarr --out labels.csv",
    "label again": "label --quiet --labels seeds.csv --store s.zarr --out labels.csv",
    "status": "status --store s.zarr",
    "export": "export --quiet --store s.zarr --out labels.parquet",
    "diff": "diff --store s.zarr",
    "suggest": "suggest --store s.zarr --out next.csv",
    "suspects": "suspects --store s.zarr --out suspects.csv",
    "report": "report --store s.zarr --out report.html",
    "predict": "predict --store s.zarr {new} --out new.csv",
    "adapt": "adapt --quiet {source} --source-labels source.csv {views} --out adapted.csv",
    "prune": "prune --store s.zarr --keep 1",
}


def write_inputs(folder: Path) -> dict[str, str]:
    """Write the other files that the commands need, and return the options that name the views."""
    seeds, views = pd.read_csv(folder / "seeds.csv"), sorted(folder.glob("view*.npy"))
    seeds.to_csv("seeds.csv", index=False)
    seeds.sample(frac=0.99, random_state=0).to_csv("fewer.csv", index=False)
    seeds.assign(id=range(len(seeds))).to_csv("source.csv", index=False)
    for view in views:
        np.save(f"new-{view.name}", np.load(view, mmap_mode="r")[:NEW_ROWS])
        np.save(f"source-{view.name}", np.load(view, mmap_mode="r")[seeds.id])
    return {
        "views": shlex.join(f"--view={view}" for view in views),
        "new": shlex.join(f"--view={view.stem}=new-{view.name}" for view in views),
        "source": shlex.join(f"--source={view.stem}=source-{view.name}" for view in views),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    arguments = parser.parse_args()
    for folder in map(Path.resolve, arguments.folders):
        print(f"\n{folder.name:16}{'seconds':>9}{'GiB':>7}")
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            options = write_inputs(folder)
            for name in arguments.commands:
                words = shlex.split(COMMANDS[name].format(**options))
                seconds, peak, *_ = measure([sys.executable, "-m", "dist_smmcl", *words])
                print(f"{name:16}{seconds:9.1f}{peak:7.2f}", flush=True)


if __name__ == "__main__":
    main()
