"""Play the tutorial in docs/relabelling.md: its own commands, with the data set's true labels as the labeller."""

import argparse
import contextlib
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from dist_smmcl import open_run
from dist_smmcl.cli import main

TUTORIAL = (Path(__file__).parents[1] / "docs/relabelling.md").read_text()
SEEDS, UNSEEDED, WRONG, CHECKED = 500, 30, 0.05, 50


def prepare(data: Path, step: int) -> pd.Series:
    """Write the week's files from every `step`-th row of clinc150, and return the true labels by id."""
    rng = np.random.default_rng(0)
    with np.load(data) as arrays:
        order = rng.permutation(len(arrays["y"]))[::step]
        views, text, labels = [arrays[f"view{n}"][order] for n in (0, 1)], arrays["text"][order], arrays["y"][order]
    truth = pd.Series(labels.astype(str), pd.Index([f"q{row:05}" for row in order], name="id"), name="label")
    pd.DataFrame({"text": text}, truth.index).to_csv("queries.csv")
    monday = len(truth) * 8 // 9
    for day, rows in ("monday", slice(monday)), ("tuesday", slice(monday, None)):
        Path(day).mkdir()
        for name, view in zip(("minilm", "e5"), views, strict=True):
            pd.DataFrame({"id": truth.index[rows], "vector": list(view[rows])}).to_parquet(f"{day}/{name}.parquet")
    seeded = rng.permutation(np.unique(truth))[UNSEEDED:]
    seeds = truth[:monday][lambda labels: labels.isin(seeded)].sample(SEEDS, random_state=0)
    for row in range(round(WRONG * SEEDS)):
        seeds.iloc[row] = rng.choice(seeded[seeded != seeds.iloc[row]])
    seeds.sort_index().to_csv("seeds.csv")
    return truth


def play(data: Path, step: int = 1) -> pd.DataFrame:
    """Run the tutorial in the current folder. Return each run's true and estimated accuracy."""
    truth, runs = prepare(data, step), []
    for line in "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL)).replace("\\\n", "").splitlines():
        _, *arguments = shlex.split(line)
        print("$", line, flush=True)
        if status := main(arguments):
            raise SystemExit(status)
        if arguments[0] == "suggest":
            batch = pd.read_csv(arguments[-1], dtype=str)
            batch.assign(label=truth[batch.id].to_numpy()).to_csv(arguments[-1], index=False)
        elif arguments[0] == "suspects":
            seeds, checked = pd.read_csv("seeds.csv", dtype=str, index_col="id").label, pd.read_csv("suspects.csv").id
            print("Wrong among the checked seeds:", (seeds != truth[seeds.index])[checked[:CHECKED]].sum())
            seeds[checked[:CHECKED]] = truth[checked[:CHECKED]]
            seeds.to_csv("seeds.csv")
        elif arguments[0] == "label":
            table, run = pd.read_csv("labels.csv", dtype=str).query("status != 'seed'"), open_run("week.zarr").run
            right = (table.label == truth[table.id].to_numpy()).mean()
            runs.append((run.dataset.size, len(run.classes), right, run.estimate.accuracy.value, run.estimate.basis))
    exec(re.search(r"```python\n(.*?)```", TUTORIAL, re.DOTALL)[1], {})
    return pd.DataFrame(runs, columns=["rows", "classes", "accuracy", "estimate", "basis"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="clinc150.npz, with the arrays view0, view1, y and text")
    parser.add_argument("folder", type=Path, help="a new folder for the week's files")
    options = parser.parse_args()
    source = options.data.absolute()
    options.folder.mkdir()
    with contextlib.chdir(options.folder):
        print(play(source).round(3))
