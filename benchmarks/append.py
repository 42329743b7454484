"""Time the stages up to the graphs: for 99% of a folder's rows, and then for appending the rest."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed import measure
from dist_smmcl import open_run

BUILD = "read", "dataset", "neighbours", "graph"


def build_seconds(views: list[Path], seeds: Path, store: Path, *options: str) -> pd.Series:
    inputs = [f"--view=view{number}={view}" for number, view in enumerate(views)]
    measure(
        [
            sys.executable,
            "-m",
            "dist_smmcl",
            "label",
            *inputs,
            f"--labels={seeds}",
            f"--store={store}",
            "--quiet",
            *options,
        ]
    )
    seconds = pd.Series(open_run(store).run.seconds)
    return seconds.groupby(seconds.index.str.split().str[0]).sum()[list(BUILD)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="in the layout of make_data.py")
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as name:
        scratch, views = Path(name), sorted(folder.glob("view*.npy"))
        for view in views:
            values = np.load(view, mmap_mode="r")
            old = round(len(values) / 1.01)
            np.save(scratch / f"old-{view.name}", values[:old])
            np.save(scratch / f"new-{view.name}", values[old:])
        pd.read_csv(folder / "seeds.csv").query(f"id < {old}").to_csv(scratch / "seeds.csv", index=False)
        table = pd.DataFrame(
            {
                job: build_seconds(
                    [scratch / f"{part}-{view.name}" for view in views],
                    scratch / "seeds.csv",
                    scratch / "store",
                    *options,
                )
                for job, part, options in (("build", "old", []), ("append", "new", ["--append"]))
            }
        )
    table.loc["all"] = table.sum()
    print(table.assign(share=table["append"] / table["build"]).round(3))
