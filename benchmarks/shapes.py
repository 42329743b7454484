"""Time both estimators on generated inputs of unusual shapes, in this process and with warm Numba caches.

Prints seconds, accuracy on unlabelled rows, and the slowest stages.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dist_smmcl import GSL, SMMCL, InputError

type Case = tuple[Any, np.ndarray]
"""Views, and each row's class."""


def blobs(rng: np.random.Generator, rows: int, classes: int, widths: list[int], noise: float) -> Case:
    truth = rng.permutation(rows) % classes
    views = [rng.normal(size=(classes, width))[truth] + noise * rng.normal(size=(rows, width)) for width in widths]
    return [view.astype(np.float32) for view in views], truth


def words(rng: np.random.Generator, rows: int) -> Case:
    """Five views of 80 words a row, of which some are their class's own."""
    truth, views = rng.permutation(rows) % 6, []
    for _ in range(5):
        own = rng.integers(20_000, size=(6, 300))[truth[:, None], rng.integers(300, size=(rows, 80))]
        columns = np.where(rng.random(own.shape) < 0.1, own, 20_000 * rng.random(own.shape) ** 3).astype(int)
        places = np.repeat(np.arange(rows), 80), columns.ravel()
        views.append(sparse.csr_array((np.ones(own.size, np.float32), places), (rows, 20_000)))
    return views, truth


def table(rng: np.random.Generator, rows: int) -> Case:
    (numbers,), truth = blobs(rng, rows, 8, [12], 1.5)
    kinds = {f"kind {n}": np.char.add("k", ((truth + rng.poisson(2, rows)) % 12).astype(str)) for n in range(4)}
    return pd.DataFrame(numbers).add_prefix("x").mask(rng.random(numbers.shape) < 0.02).assign(**kinds), truth


def graph(rng: np.random.Generator, rows: int) -> Case:
    """Ten communities, within which seven edges in ten stay."""
    origins, targets = np.repeat(np.arange(rows), 8), rng.integers(rows // 10 * 10, size=8 * rows)
    targets = np.where(rng.random(8 * rows) < 0.7, targets // 10 * 10 + origins % 10, targets)
    edges = sparse.csr_array(((origins != targets).astype(np.float32), (origins, targets)), (rows, rows))
    return [edges + edges.T], np.arange(rows) % 10


SHAPES: dict[str, tuple[Callable[..., Case], int, int]] = {
    "small": (partial(blobs, classes=10, widths=[64, 32], noise=3), 2000, 3),
    "2-classes": (partial(blobs, classes=2, widths=[64, 32], noise=4), 200_000, 10),
    "5000-classes": (partial(blobs, classes=5000, widths=[64, 64], noise=1), 100_000, 3),
    "20-views": (partial(blobs, classes=20, widths=[16] * 20, noise=5), 50_000, 5),
    "5-sparse-views": (words, 1000, 5),
    "raw-table": (table, 100_000, 10),
    "graph": (graph, 300_000, 20),
}
"""By name: a generator, its rows, and the seeds per class."""


def time_smmcl(views: Any, truth: np.ndarray, per_class: int) -> tuple[np.ndarray, dict[str, float]]:
    is_seed = ranks(truth) < per_class
    model = SMMCL().fit(views, np.where(is_seed, truth, -1))
    return (model.transduction_ == truth)[~is_seed], model.run_.seconds


def time_gsl(views: Any, truth: np.ndarray, _: int) -> tuple[np.ndarray, dict[str, float]]:
    """A fifth of the rows are the source."""
    known = ranks(truth) < np.bincount(truth)[truth] / 5
    source, target = (
        views[rows] if isinstance(views, pd.DataFrame) else [view[rows] for view in views] for rows in (known, ~known)
    )
    model = GSL().fit(source, truth[known], X_target=target)
    return model.transduction_ == truth[~known], {}


def ranks(truth: np.ndarray) -> np.ndarray:
    return pd.Series(truth).groupby(truth).cumcount().to_numpy()


ESTIMATORS = {"SMMCL": time_smmcl, "GSL": time_gsl}


def time_shape(name: str, estimator: str, most_rows: int) -> str:
    generate, rows, per_class = SHAPES[name]
    views, truth = generate(np.random.default_rng(0), min(rows, most_rows))
    start, line = time.perf_counter(), f"{name:16}{estimator:6}{len(truth):9,}"
    try:
        right, seconds = ESTIMATORS[estimator](views, truth, per_class)
    except InputError as refusal:
        return f"{line}  refused: {refusal}"
    stages = ", ".join(f"{stage} {each:.1f}" for stage, each in pd.Series(seconds, dtype=float).nlargest(4).items())
    return f"{line}{time.perf_counter() - start:9.1f}{100 * right.mean():10.1f}  {stages}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--most-rows", type=int, default=10**9)
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    arguments = parser.parse_args()
    print(f"{'':22}{'rows':>9}{'seconds':>9}{'accuracy':>10}  slowest stages")
    for estimator in arguments.estimators:
        time_shape("small", estimator, 1000)
        for name in arguments.shapes:
            print(time_shape(name, estimator, arguments.most_rows), flush=True)


if __name__ == "__main__":
    main()
