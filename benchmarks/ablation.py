"""What each part of the default adds, and what bad input costs: mean accuracy over the sets of up to 20,000 rows."""

import argparse
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.suite import LARGE, REGIMES, accuracy, draws, load
from dist_smmcl import SMMCL, Recipe

RECIPES = {
    "no curriculum": {"curriculum.shares": (), "curriculum.short_shares": ()},
    "no LDA projection": {"projection.share": 0.0},
    "no kernel ridge": {"fusion.weights": {"ridge": 0.0}},
    "no whitening": {"joining.whiten": False},
    "no square roots": {"scaling.square_roots": False},
    "no class balancing": {"fusion.balance": 0.0},
    "no choice of scaling and weights": {"choice.rows": 0},
    "no further learners": {"candidates.most_classes": 0},
    "no fitted fusion": {"fusion.fitted": False},
}
SETTINGS = {
    **{name: {"recipe": Recipe().with_values(values)} for name, values in RECIPES.items()},
    "random order": {"order": "random"},
    **{method: {"method": method} for method in ("laplace", "poisson", "lgc")},
    "paper": {"preset": "paper"},
}


def fitted(views: list, truth: np.ndarray, y: np.ndarray, **settings: Any) -> float:
    return accuracy(SMMCL(**settings).fit(views, y).transduction_, truth, y)


def with_noise(width: int) -> Callable:
    return lambda views, truth, y: fitted([*views, np.random.default_rng(0).normal(size=(len(y), width))], truth, y)


def with_weakest_copied(views: list, truth: np.ndarray, y: np.ndarray) -> float:
    return fitted([*views, min(views, key=lambda view: fitted([view], truth, y, method="lgc"))], truth, y)


def with_wrong_seeds(**settings: Any) -> Callable:
    def score(views: list, truth: np.ndarray, y: np.ndarray) -> float:
        rng, y, classes = np.random.default_rng(0), y.copy(), truth.max() + 1
        rows = rng.choice(np.flatnonzero(y >= 0), round(0.1 * (y >= 0).sum()), replace=False)
        y[rows] = (y[rows] + rng.integers(1, classes, len(rows))) % classes
        return fitted(views, truth, y, **settings)

    return score


def with_one_seed(**settings: Any) -> Callable:
    def score(views: list, truth: np.ndarray, y: np.ndarray) -> float:
        first = np.unique(y, return_index=True)[1]
        return fitted(views, truth, np.where(np.isin(np.arange(len(y)), first), y, -1), **settings)

    return score


def small_classes_under_skew(**settings: Any) -> Callable:
    """Even classes get 20 seeds (at most half their rows) and odd ones one; only the odd ones are scored."""

    def score(views: list, truth: np.ndarray, y: np.ndarray) -> float:
        rng, skewed = np.random.default_rng(np.flatnonzero(y >= 0)), np.full(len(y), -1)
        for label, size in enumerate(np.bincount(truth)):
            skewed[
                rng.choice(np.flatnonzero(truth == label), 1 if label % 2 else min(20, size // 2), replace=False)
            ] = label
        odd = truth % 2 == 1
        return accuracy(SMMCL(**settings).fit(views, skewed).transduction_[odd], truth[odd], skewed[odd])

    return score


VARIANTS: dict[str, Callable] = {
    "default": fitted,
    **{name: lambda *case, settings=settings: fitted(*case, **settings) for name, settings in SETTINGS.items()},
    "noise, 5 columns": with_noise(5),
    "noise, 500 columns": with_noise(500),
    "weakest view copied": with_weakest_copied,
    "wrong seeds": with_wrong_seeds(),
    "wrong seeds, laplace": with_wrong_seeds(method="laplace"),
    "one seed": with_one_seed(),
    "one seed, laplace": with_one_seed(method="laplace"),
    "skew": small_classes_under_skew(),
    "skew, laplace": small_classes_under_skew(method="laplace"),
    "known shares": lambda views, truth, y: fitted(views, truth, y, class_shares=dict(enumerate(np.bincount(truth)))),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    sets = [each for each in map(load, sorted(arguments.data.glob("*.npz"))) if len(each[1]) <= LARGE]
    print("| Variant | " + " | ".join(REGIMES) + " |")
    for name in arguments.variants:
        means = []
        for amount in REGIMES.values():
            cases = [(views, truth, y) for views, truth in sets for y in islice(draws(truth, amount), arguments.draws)]
            means.append(np.mean([VARIANTS[name](*case) for case in cases]))
        print(f"| {name} | " + " | ".join(f"{mean:.2f}" for mean in means) + " |", flush=True)
