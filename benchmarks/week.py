"""Play the tutorial in docs/relabelling.md: its own commands, with the data set's true labels as the labeller."""

import argparse
import contextlib
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from dist_smmcl import open_run
from dist_smmcl.cli import main

TUTORIAL = (Path(__file__).parents[1] / "docs/relabelling.md").read_text()
SEEDS, UNSEEDED, WRONG, CHECKED = 500, 30, 0.05, 50


def read_queries(data: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the texts and their intents, from the authors' data_full.json or from the arrays `text` and `y`."""
    if data.suffix == ".json":
        splits = json.loads(data.read_text())
        pairs = np.array([pair for name in ("train", "val", "test") for pair in splits[name]])
        return pairs[:, 0], pairs[:, 1]
    with np.load(data) as arrays:
        return arrays["text"], arrays["y"]


def prepare(data: Path, step: int) -> pd.Series:
    """Write the week's files from every `step`-th row of clinc150, and return the true labels by id."""
    rng = np.random.default_rng(0)
    text, labels = read_queries(data)
    order = rng.permutation(len(labels))[::step]
    text, labels = text[order], labels[order]
    truth = pd.Series(labels.astype(str), pd.Index([f"q{row:05}" for row in order], name="id"), name="label")
    queries = pd.DataFrame({"text": text}, truth.index)
    queries.to_csv("queries.csv")
    monday = len(truth) * 8 // 9
    queries[:monday].to_csv("monday.csv")
    queries[monday:].to_csv("tuesday.csv")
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
    parser.add_argument(
        "data", type=Path, help="data_full.json of clinc/oos-eval, or a .npz with the arrays text and y"
    )
    parser.add_argument("folder", type=Path, help="a new folder for the week's files")
    parser.add_argument("--step", type=int, default=1, help="take every STEP-th query")
    parser.add_argument("--files-only", action="store_true", help="write the files, with truth.csv, and stop")
    options = parser.parse_args()
    source = options.data.absolute()
    options.folder.mkdir()
    with contextlib.chdir(options.folder):
        if options.files_only:
            prepare(source, options.step).to_csv("truth.csv")
        else:
            print(play(source, options.step).round(3))
