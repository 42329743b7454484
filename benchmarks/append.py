"""Time the stages up to the graphs for a build, and then for four changes of 1% of the rows, one after another.

The last column is a fresh build of the rows that the changes lead to. Scratch files take twice the folder's size.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed import measure
from dist_smmcl import open_run

BUILD = "read", "dataset", "neighbours", "graph"


class Experiment:
    """A collection whose ids are row numbers of the folder. `content` has the row whose features each id holds."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.views = {path.stem: np.load(path, mmap_mode="r") for path in sorted(folder.glob("view*.npy"))}
        self.truth, self.seeds, self.scratch = np.load(folder / "truth.npy"), folder / "seeds.csv", scratch
        self.content = pd.Series(dtype=int)

    def save(self, name: str, ids: np.ndarray) -> str:
        rows = self.content[ids].to_numpy()
        np.savez(self.scratch / name, id=ids, **{key: view[rows] for key, view in self.views.items()})
        with (self.scratch / name).open("rb") as file:
            os.fsync(file.fileno())  # or the job would compete with the writing
        return f"--view={self.scratch / name}"

    def run(self, store: str, *options: str) -> pd.Series:
        """Return a job's seconds by stage, and its accuracy in percent."""
        command = [sys.executable, "-m", "dist_smmcl", "label", f"--store={self.scratch / store}", "--quiet"]
        measure([*command, f"--labels={self.seeds}", *options])
        result = open_run(self.scratch / store)
        seconds, table = pd.Series(result.run.seconds), result.to_frame().query("status != 'seed'")
        seconds = seconds.groupby(seconds.index.str.split().str[0]).sum().reindex(BUILD, fill_value=0)
        right = table.label.astype(str) == self.truth[self.content[table.id.astype(int)]].astype(str)
        return pd.concat([seconds, pd.Series({"all": seconds.sum(), "accuracy": 100 * right.mean()})])


def play(experiment: Experiment) -> pd.DataFrame:
    size, rng, jobs = len(experiment.truth), np.random.default_rng(0), {}
    free = rng.permutation(np.setdiff1d(np.arange(size), pd.read_csv(experiment.seeds).id))
    new, spare, other_spare, replaced, edited = free[: 5 * (size // 100)].reshape(5, -1)
    first = np.setdiff1d(np.arange(size), [new, spare, other_spare])
    experiment.content = pd.Series(first, first)
    jobs["build"] = experiment.run("store", experiment.save("all.npz", first))

    experiment.content = pd.concat([experiment.content, pd.Series(new, new)])
    jobs["append"] = experiment.run("store", "--append", experiment.save("new.npz", new))

    experiment.content[replaced] = spare
    jobs["upsert"] = experiment.run("store", "--upsert", experiment.save("changed.npz", replaced))

    gone = rng.choice(np.setdiff1d(first, edited), size // 100, replace=False)
    experiment.content = experiment.content.drop(gone)
    pd.DataFrame({"id": gone}).to_csv(experiment.scratch / "gone.csv", index=False)
    jobs["remove"] = experiment.run("store", f"--remove={experiment.scratch / 'gone.csv'}")

    experiment.content[edited] = other_spare
    whole = experiment.save("all.npz", experiment.content.index.to_numpy())
    jobs["whole files"] = experiment.run("store", whole)
    seeds = pd.read_csv(experiment.seeds)
    experiment.seeds = experiment.scratch / "seeds.csv"  # a new store knows of no retired seeds
    seeds[~seeds.id.isin(gone)].to_csv(experiment.seeds, index=False)
    jobs["fresh"] = experiment.run("fresh", whole)

    table = pd.DataFrame(jobs)
    table.loc["share"] = table.loc["all"] / table.loc["all", ["build", "fresh"]].min()
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="in the layout of make_data.py")
    with tempfile.TemporaryDirectory() as name:
        print(play(Experiment(parser.parse_args().folder, Path(name))).round(3).to_string())
