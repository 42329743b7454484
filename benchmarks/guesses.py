"""Guesses alone, beside seeds, and as noisy labels. Accuracy is on the rows that are not seeds."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.suite import accuracy, draws, load
from dist_smmcl import SMMCL

REPLACED = {"handwritten": 0.4, "scene15": 0.1, "landuse21": 0.1, "wikipedia": 0.1}
"""The share of each set's labels that is replaced at random."""

type Figures = Iterator[tuple[str, float]]


def alone(views: list[np.ndarray], truth: np.ndarray, guesses: np.ndarray) -> Figures:
    model, first = SMMCL().fit(views, None, guesses=guesses), guesses if guesses.ndim == 1 else guesses.argmax(1)
    yield "guesses", 100 * np.mean(first == truth)
    yield "labels", 100 * np.mean(model.transduction_ == truth)
    yield "confidence", 100 * model.confidence_.mean()


def beside_seeds(views: list[np.ndarray], truth: np.ndarray, guesses: np.ndarray) -> Figures:
    y, random = next(iter(draws(truth, 3))), np.random.default_rng(1).integers(truth.max() + 1, size=len(truth))
    for name, each in {"3 seeds": None, "both": guesses, "seeds, random guesses": random}.items():
        yield name, accuracy(SMMCL().fit(views, y, guesses=each).transduction_, truth, y)


def class_names(path: Path) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Return embedded texts, their classes, and their cosines with the class names, without out-of-scope rows."""
    names, truth = np.unique(pd.read_parquet(path).label.to_numpy(str), return_inverse=True)
    with np.load(path.with_suffix(".npz")) as data:
        rows, classes = (data[key].astype(np.float32) for key in ("rows", "classes"))
    rows, classes = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (rows, classes))
    kept = names[truth] != "oos"
    return [rows[kept]], np.unique(truth[kept], return_inverse=True)[1], rows[kept] @ classes[names != "oos"].T


def noisy_labels(path: Path, share: float) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Return views, their classes, and those with a `share` replaced at random."""
    views, truth = load(path)
    rng = np.random.default_rng(0)
    return views, truth, np.where(rng.random(len(truth)) < share, rng.integers(truth.max() + 1, size=len(truth)), truth)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--texts", nargs="*", default=["banking77", "clinc150"])
    parser.add_argument("--views", nargs="*", choices=REPLACED, default=REPLACED)
    options = parser.parse_args()
    cases = {name: class_names(options.data / "texts" / f"{name}.parquet") for name in options.texts}
    for name in options.views:
        share = REPLACED[name]
        cases[f"{name}, {share:.0%} replaced"] = noisy_labels(options.data / "views" / f"{name}.npz", share)
    for name, case in cases.items():
        figures = [*alone(*case), *beside_seeds(*case)]
        print(f"{name}:", "; ".join(f"{what} {value:.1f}" for what, value in figures), flush=True)
