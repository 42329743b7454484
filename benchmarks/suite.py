"""Real data sets for the accuracy benchmarks: a folder of .npz files with the arrays view0, view1, ... and y."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

REGIMES = {"3/class": 3, "10%": 0.1}
LARGE = 20_000


def load(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    with np.load(path) as arrays:
        names = sorted(name for name in arrays if name.removeprefix("view").isdigit())
        return [arrays[name] for name in names], np.unique(arrays["y"], return_inverse=True)[1]


def draws(truth: np.ndarray, amount: float) -> Iterator[np.ndarray]:
    """Yield `y` with `amount` seeds per class, or that share of each: three draws, or one of a large set."""
    for draw in range(1 if len(truth) > LARGE else 3):
        rng, y = np.random.default_rng(draw), np.full(len(truth), -1)
        for label, size in enumerate(np.bincount(truth)):
            count = round(amount * size) if amount < 1 else min(amount, size // 2)
            y[rng.choice(np.flatnonzero(truth == label), max(count, 1), replace=False)] = label
        yield y


def accuracy(labels: np.ndarray, truth: np.ndarray, y: np.ndarray) -> float:
    """In percent, on the rows that are not labelled in `y`."""
    return 100 * float((labels == truth)[y < 0].mean())
