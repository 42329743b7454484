"""A source domain together with a few target seeds, beside each half alone, on the tasks of benchmarks/adapt.py."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.adapt import TASKS
from benchmarks.suite import accuracy, draws
from dist_smmcl import GSL, SMMCL


def score(source: np.ndarray, labels: np.ndarray, target: np.ndarray, truth: np.ndarray, store: str) -> pd.Series:
    """Return accuracy on the target's unlabelled rows, by seeds per class and method."""
    classes, truth = np.unique(truth, return_inverse=True)
    labels, figures = np.searchsorted(classes, labels), []
    adapted = GSL(store=store).fit(source, labels, X_target=target).transduction_
    for count in (0, 1, 3):
        for y in draws(truth, count) if count else [np.full(len(truth), -1)]:
            predictions = {
                "source alone": adapted,
                "both": SMMCL(store=store).fit(target, y, X_source=source, y_source=labels).transduction_,
            } | ({"seeds alone": SMMCL().fit(target, y).transduction_} if count else {})
            figures += [(count, name, accuracy(each, truth, y)) for name, each in predictions.items()]
    return pd.DataFrame(figures).groupby([0, 1])[2].mean().rename_axis(["seeds per class", "method"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    options, rows = parser.parse_args(), {}
    for name in options.tasks:
        with tempfile.TemporaryDirectory() as store:
            rows[name] = score(*TASKS[name].load(options.data), store)
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())
