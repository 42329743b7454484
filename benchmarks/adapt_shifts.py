"""GSL's default on tasks outside the paper's, beside logistic regression without adaptation.

Each pair of domains is tried with all of the target, with its classes thinned unevenly, and with 40% of its classes.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.adapt import TASKS, Task, score_gsl, show

ROWS, SHIFT = 3000, 0.7
REAL = {
    "PIE2→PIE5": Task("pie_jpeg", "pie07", "pie29"),
    "PIE5→PIE3": Task("pie_jpeg", "pie29", "pie09"),
    "PIE1→PIE5": Task("pie_jpeg", "pie05", "pie29"),
} | {name: TASKS[name] for name in ("C→A", "A→W", "VOC→MSRC")}


def halves(rows, truth: np.ndarray, rng: np.random.Generator) -> list:
    first, second = np.array_split(rng.permutation(len(truth))[: 2 * ROWS], 2)
    return [rows[first], truth[first], rows[second], truth[second]]


def distorted(source: np.ndarray, labels: np.ndarray, target: np.ndarray, truth: np.ndarray, rng) -> list:
    """Mix the target's columns at random, and give each another gain and offset."""
    width, spread = source.shape[1], source.std(0) + 0.05 * source.std(0).mean()
    scores = (target - source.mean(0)) / spread
    scores += SHIFT * scores @ rng.normal(size=(width, width)) / width**0.5
    scores = scores * np.exp(0.3 * rng.normal(size=width)) + SHIFT * rng.normal(size=width)
    return [source, labels, scores * spread + source.mean(0), truth]


def pairs(domains: Path, views: Path, rng: np.random.Generator) -> Iterator[tuple[str, list]]:
    def read(name: str, key: str) -> tuple[np.ndarray, np.ndarray]:
        with np.load(views / f"{name}.npz") as data:
            return data[key], data["y"]

    yield from ((name, task.load(domains)) for name, task in REAL.items())
    embedded = {name: read(name, "view0") for name in ("clinc150", "cifar100")}
    for name, data in (embedded | {"digits": load_digits(return_X_y=True)}).items():
        alike = halves(*data, rng)
        yield f"{name}, distorted", distorted(*alike, rng)
        yield f"{name}, no shift", alike
    yield "scene15, 20 columns, no shift", halves(*read("scene15", "view0"), rng)
    yield "handwritten, 6 columns, no shift", halves(*read("handwritten", "view5"), rng)
    text, truth = read("clinc150", "text")
    yield "clinc150 TF-IDF, no shift", halves(TfidfVectorizer(ngram_range=(1, 2)).fit_transform(text), truth, rng)


def targets(truth: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return masks of the target's rows."""
    classes, codes = np.unique(truth, return_inverse=True)
    ranks = rng.permutation(len(classes))[codes] / len(classes)
    return {"all": ranks < 1, "skewed": rng.random(len(truth)) < 0.05**ranks, "partial": ranks < 0.4}


def unadapted(source, labels: np.ndarray, target) -> np.ndarray:
    """Return the labels of logistic regression, for which the source alone sets the scaling."""
    if not sparse.issparse(source):
        scaler = StandardScaler().fit(source)
        source, target = (scaler.transform(rows) / source.shape[1] ** 0.5 for rows in (source, target))
    return LogisticRegression(alpha=1 / 30, max_iter=1000).fit(source, labels).predict(target)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domains", type=Path, help="the folder that benchmarks.adapt reads")
    parser.add_argument("views", type=Path, help="the folder that benchmarks.accuracy reads")
    rng, rows = np.random.default_rng(2), {}
    for name, (source, labels, target, truth) in pairs(**vars(parser.parse_args(arguments)), rng=rng):
        right = unadapted(source, labels, target) == truth
        for part, kept in targets(truth, rng).items():
            ours = score_gsl("auto", source, labels, target[np.flatnonzero(kept)], truth[kept])
            rows[name, part] = ours | {"logistic": 100 * right[kept].mean()}
    table = pd.DataFrame(rows).T
    table.loc[("mean", ""), :] = table.mean()
    show(table)


if __name__ == "__main__":
    main()
