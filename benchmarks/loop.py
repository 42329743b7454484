"""How well the steps of the re-labelling loop work on real data: suggest, suspects, predict and append."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from benchmarks.suite import accuracy, draws, load
from dist_smmcl import SMMCL

BATCHES, AUDIT, WRONG, APPENDS = 5, 300, 0.05, 30
Views = list[np.ndarray]


def random_rows(model: SMMCL, y: np.ndarray, count: int) -> np.ndarray:
    return np.random.default_rng(int((y >= 0).sum())).choice(np.flatnonzero(y < 0), count, replace=False)


def seedless_centres(model: SMMCL, y: np.ndarray, count: int) -> np.ndarray:
    """Return the rows nearest to the centres of the largest k-means cells that have the fewest seeds."""
    dataset = model.run_.dataset
    points = np.concatenate([block.get() for block in dataset.features])[dataset.positions()]
    cells = KMeans(min((y >= 0).sum() + count, len(y) // 2), init="random", n_init=1, max_iter=15, random_state=0)
    distances, cell = cells.fit_transform(points).min(1), cells.labels_
    sizes, seeds = np.bincount(cell), np.bincount(cell, y >= 0)
    members = (np.flatnonzero((cell == each) & (y < 0)) for each in np.lexsort((-sizes, seeds)))
    return np.array([rows[distances[rows].argmin()] for rows in members if len(rows)][:count])


def suggested(model: SMMCL, y: np.ndarray, count: int) -> np.ndarray:
    return model.result_.suggest(count).id.to_numpy()


def first_seeds(truth: np.ndarray, skewed: bool, draw: int) -> np.ndarray:
    """Return `y` with two seeds per class on average: drawn uniformly, or by a power law over the classes."""
    rng, classes = np.random.default_rng(draw), truth.max() + 1
    chances = ((1 + rng.permutation(classes)) ** -1.5 / np.bincount(truth))[truth] if skewed else np.ones(len(truth))
    while True:
        rows = rng.choice(len(truth), max(2 * classes, 20), replace=False, p=chances / chances.sum())
        if len(set(truth[rows])) > 1:
            return np.where(np.isin(np.arange(len(truth)), rows), truth, -1)


def five_batches(
    views: Views, truth: np.ndarray, y: np.ndarray, choose: Callable[..., np.ndarray], store: Path
) -> float:
    """Return the mean accuracy after each of five batches of half a row per class, or of ten rows."""
    model, y, accuracies = SMMCL(store=store).fit(views, y), y.copy(), []
    for _ in range(BATCHES):
        rows = choose(model, y, max((truth.max() + 1) // 2, 10))
        y[rows] = truth[rows]
        accuracies.append(accuracy(model.fit(views, y).transduction_, truth, y))
    return float(np.mean(accuracies))


def suggest(views: Views, truth: np.ndarray, store: Path) -> dict[str, float]:
    return {
        f"{'skewed' if skewed else 'uniform'}: {choose.__name__}": np.mean(
            [
                five_batches(views, truth, first_seeds(truth, skewed, draw), choose, store)
                for draw in range(2 if len(truth) < 20_000 else 1)
            ]
        )
        for skewed in (False, True)
        for choose in (random_rows, seedless_centres, suggested)
    }


def audit(views: Views, truth: np.ndarray, store: Path) -> dict[str, float]:
    """Compare the audit's estimate with the truth after five suggested batches."""
    y = first_seeds(truth, True, 0)
    model = SMMCL(store=store).fit(views, y)
    audited = model.result_.suggest(audit=min(AUDIT, len(y) // 4)).id.to_numpy()
    y[audited] = truth[audited]
    for _ in range(BATCHES):
        rows = suggested(model.fit(views, y, audit=audited), y, max((truth.max() + 1) // 2, 10))
        y[rows] = truth[rows]
    true, estimate = accuracy(model.fit(views, y, audit=audited).transduction_, truth, y), model.estimate_.accuracy
    error = 100 * estimate.value - true
    return {"true": true, "error": error, "absolute": abs(error), "inside": estimate.low <= true / 100 <= estimate.high}


def suspects(views: Views, truth: np.ndarray, store: Path) -> dict[str, float]:
    """Return the percentage of planted wrong seeds that are among the most suspect tenth, at 10% seeds."""
    found = []
    for y in draws(truth, 0.1):
        rng, seeds, classes = np.random.default_rng(len(found)), np.flatnonzero(y >= 0), truth.max() + 1
        wrong = rng.choice(seeds, max(round(WRONG * len(seeds)), 1), replace=False)
        y[wrong] = (y[wrong] + rng.integers(1, classes, len(wrong))) % classes
        listed = SMMCL(store=store).fit(views, y).result_.suspects().id[: round(0.1 * len(seeds))]
        found.append(100 * np.isin(wrong, listed).mean())
    return {"found": np.mean(found)}


def predict(views: Views, truth: np.ndarray, _: Path) -> dict[str, float]:
    """Score a tenth of the rows by `predict`, and by a run that includes them."""
    scores = []
    for y in draws(truth, 0.1):
        new = (np.random.default_rng(len(scores)).random(len(y)) < 0.1) & (y < 0)
        model = SMMCL().fit([view[~new] for view in views], y[~new])
        labels = model.predict([view[new] for view in views]), SMMCL().fit(views, y).transduction_[new]
        scores.append([100 * (each == truth[new]).mean() for each in labels])
    predicted, full = np.mean(scores, 0)
    return {"predict": predicted, "full run": full, "gap": predicted - full}


def append(views: Views, truth: np.ndarray, store: Path) -> dict[str, float]:
    """Append 30 batches of 1%. The last class comes with the 15th, or in a row from there if it needs more room."""
    rng, batch = np.random.default_rng(0), round(len(truth) / (100 + APPENDS))
    late = truth == truth.max()
    order = rng.permutation(np.flatnonzero(~late))
    arriving = rng.permutation(np.flatnonzero(late))[: APPENDS // 2 * batch]
    order = np.insert(order, len(order) + len(arriving) - APPENDS // 2 * batch, arriving)
    views, truth = [view[order] for view in views], truth[order]
    seedings, rebuilds = [y for amount in (3, 0.1) for y in draws(truth, amount)], 0
    for size in range(len(truth) - APPENDS * batch, len(truth) + 1, batch):
        run = SMMCL(store=store).fit([view[:size] for view in views], seedings[-1][:size]).run_
        rebuilds += run.dataset.appended is None
    appended, fresh = (
        np.mean([accuracy(SMMCL(store=where).fit(views, y).transduction_, truth, y) for y in seedings])
        for where in (store, store.with_name("fresh"))
    )
    return {"appended": appended, "fresh": fresh, "gap": appended - fresh, "rebuilds": rebuilds - 1}


if __name__ == "__main__":
    steps = {step.__name__: step for step in (suggest, audit, suspects, predict, append)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("steps", nargs="+", choices=steps)
    parser.add_argument("--sets", nargs="+", help="only these")
    options = parser.parse_args()
    for step in options.steps:
        figures = {}
        for path in sorted(options.data.glob("*.npz")):
            if not options.sets or path.stem in options.sets:
                with tempfile.TemporaryDirectory() as folder:
                    figures[path.stem] = steps[step](*load(path), Path(folder, "store"))
        table = pd.DataFrame(figures).T.astype(float)
        table.loc["mean"] = table.mean()
        print(f"{step}\n{table.round(2).to_string()}\n", flush=True)
