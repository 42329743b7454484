"""Our figures beside those of the SMMCL paper and the GSL paper, with the pictures of docs/papers.md."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from benchmarks.adapt import accuracy_table
from benchmarks.suite import load
from dist_smmcl import SMMCL

JASPER = {"n_neighbors": 30, "alpha": 0.01, "beta": 1.0, "gamma": 1.0}
JASPER_SEEDS = [450, 449, 449, 449]
COLOURS = "#2f855a", "#2b6cb0", "#d69e2e", "#444", "#fff", "#c53030"
"""Tree, water, soil and road; then right and wrong."""
GRID = {name: [0.01, 0.1, 1, 10] for name in ("alpha", "beta", "gamma")} | {"theta": [0.001, 0.01, 0.1, 1]}
METHODS = {"paper": {"preset": "paper"}, "default": {}, "laplace": {"method": "laplace"}}


def seeded(truth: np.ndarray, counts: int | list[int], draw: int = 0) -> np.ndarray:
    rng, y = np.random.default_rng(draw), np.full(len(truth), -1)
    for label, count in enumerate(np.broadcast_to(counts, truth.max() + 1)):
        y[rng.choice(np.flatnonzero(truth == label), count, replace=False)] = label
    return y


def scored(labels: np.ndarray, truth: np.ndarray, y: np.ndarray) -> pd.Series:
    right = 100 * (labels == truth)
    return pd.Series({"all rows": right.mean(), "unlabelled rows": right[y < 0].mean()})


def jasper(data: Path, pictures: Path) -> pd.DataFrame:
    """JasperRidge over three draws of 1,797 seeds, and the map of the first."""
    (views, truth), figures, maps = load(data / "views/jasper_ridge.npz"), {}, {}
    for name, settings in METHODS.items():
        model = SMMCL(**settings | (JASPER if name == "paper" else {}))
        draws = [seeded(truth, JASPER_SEEDS, draw) for draw in range(3)]
        labels = [model.fit(views, y).transduction_ for y in draws]
        figures[name] = sum(scored(each, truth, y) for each, y in zip(labels, draws, strict=True)) / len(draws)
        if name != "laplace":
            maps[name] = labels[0]
            maps[f"{name}: {(labels[0] != truth).mean():.1%} wrong"] = np.where(labels[0] == truth, 4, 5)
    figure, colours = Figure((10, 2.8), layout="constrained"), ListedColormap(COLOURS)
    for axes, (title, labels) in zip(figure.subplots(1, 4), maps.items(), strict=True):
        axes.imshow(labels.reshape(100, 100, order="F"), colours, vmin=0, vmax=5, interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(pictures / "jasper-ridge.png", dpi=90)
    return pd.DataFrame(figures).T


def cifar(data: Path, _: Path) -> pd.DataFrame:
    views, truth = load(data / "views/cifar100.npz")
    figures = {
        (f"{(y >= 0).sum():,} seeds", name): scored(SMMCL(**settings).fit(views, y).transduction_, truth, y)
        for y in (seeded(truth, 200), seeded(truth, 400))
        for name, settings in METHODS.items()
    }
    return pd.DataFrame(figures).T


def orl(data: Path, _: Path) -> pd.DataFrame:
    """Three subjects with one seed each, for 13 disjoint triples. A curriculum should get harder round by round."""
    (views, truth), rows = load(data / "views/orl.npz"), []
    for first in range(0, 39, 3):
        own = (truth >= first) & (truth < first + 3)
        y = seeded(truth[own] - first, 1)
        for name, settings in METHODS.items():
            table = SMMCL(**settings, n_neighbors=5).fit([view[own] for view in views], y).to_frame()
            rows.append(table.assign(method=name, right=100 * (table.label == truth[own] - first)))
    table = pd.concat(rows)
    inferred = table[table.status != "seed"]
    spans = pd.cut(inferred["round"], [0, 1, 2, 3, 6, 99], labels=["1", "2", "3", "4 to 6", "later"])
    by_round = inferred.groupby(["method", spans], observed=True).right.mean().unstack().add_prefix("round ")
    overall = {"all rows": table.groupby("method").right.mean(), "unlabelled": inferred.groupby("method").right.mean()}
    return pd.DataFrame(overall).join(by_round)


def sensitivity(data: Path, _: Path) -> pd.DataFrame:
    """Vary one parameter of the paper's method at a time over the paper's range. Accuracy counts unlabelled rows."""
    figures = {}
    for name, counts, settings in ("jasper_ridge", JASPER_SEEDS, JASPER), ("landuse21", 10, {"n_neighbors": 30}):
        views, truth = load(data / f"views/{name}.npz")
        y = seeded(truth, counts)
        for parameter, values in GRID.items():
            models = (SMMCL("paper", **settings | {parameter: value}).fit(views, y) for value in values)
            figures[name, f"{parameter} = {values}"] = [scored(each.transduction_, truth, y).iloc[1] for each in models]
    return pd.DataFrame(figures).T


def gsl(data: Path, _: Path) -> pd.DataFrame:
    return accuracy_table(data / "domains", ["paper", "auto"])[["published", "paper", "auto"]]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (jasper, cifar, orl, sensitivity, gsl)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with the folders views and domains")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--pictures", type=Path, default=Path(__file__).parents[1] / "docs")
    options = parser.parse_args()
    for part in options.only:
        print(f"{part}\n{parts[part](options.data, options.pictures).round(1).to_string()}\n", flush=True)
