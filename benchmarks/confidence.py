"""How far confidence, the accuracy estimate, accepted rows and support can be trusted."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.suite import REGIMES, accuracy, draws, load
from dist_smmcl import SMMCL

AUDIT, BINS = 300, 15


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return np.abs(np.bincount(bins, confidence - right)).sum() / len(right)


def fit_with_audit(views: list, truth: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> tuple[SMMCL, np.ndarray]:
    audit, y = rng.choice(np.flatnonzero(y < 0), AUDIT, replace=False), y.copy()
    y[audit] = truth[audit]
    return SMMCL().fit(views, y, audit=audit), y


def honesty(views: list, truth: np.ndarray) -> np.ndarray:
    """Return the calibration error at 1 seed per class and in each regime, then the error on seeds and the audit's."""
    rng, errors, on_seeds, audited = np.random.default_rng(0), [], [], []
    for amount in 1, *REGIMES.values():
        fits = [(SMMCL().fit(views, y), y) for y in draws(truth, amount)]
        verdicts = [(model.confidence_[y < 0], (model.transduction_ == truth)[y < 0]) for model, y in fits]
        errors.append(np.mean([calibration_error(*each) for each in verdicts]))
    for model, y in fits:
        estimate = 100 * model.estimate_.accuracy.value if model.estimate_ else np.nan
        on_seeds.append(abs(estimate - accuracy(model.transduction_, truth, y)))
    for amount in REGIMES.values():
        fits = [fit_with_audit(views, truth, y, rng) for y in draws(truth, amount) if (y < 0).sum() > 1.5 * AUDIT]
        gaps = [
            abs(100 * model.estimate_.accuracy.value - accuracy(model.transduction_, truth, y)) for model, y in fits
        ]
        audited.append(np.mean(gaps) if gaps else np.nan)
    return np.array([*errors, np.mean(on_seeds), *audited])


def acceptance(views: list, truth: np.ndarray, draw: int) -> tuple[float, float]:
    """Return the precision of the rows accepted at 0.95 from 500 seeds, and their share of the most possible."""
    rng, y = np.random.default_rng(draw), np.full(len(truth), -1)
    rows = rng.choice(len(truth), 500, replace=False)
    y[rows] = truth[rows]
    model, y = fit_with_audit(views, truth, y, rng)
    right, taken = (model.transduction_ == truth)[y < 0], model.to_frame(min_precision=0.95).accepted.to_numpy()[y < 0]
    precisions = np.cumsum(right[np.argsort(-model.confidence_[y < 0])]) / np.arange(1, len(right) + 1)
    return right[taken].mean() if taken.any() else 1.0, taken.sum() / (
        np.flatnonzero(precisions >= 0.95).max(initial=0) + 1
    )


def novelty(views: list, truth: np.ndarray, amount: float) -> float:
    """Return the AUC with which low support finds the rows of a fifth of the classes, which have no seeds."""
    unseeded = np.isin(truth, np.random.default_rng(0).permutation(truth.max() + 1)[: (truth.max() + 1) // 5])
    y = np.where(unseeded, -1, next(draws(truth, amount)))
    return roc_auc_score(unseeded[y < 0], -SMMCL().fit(views, y).support_[y < 0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--focus", default="clinc150", help="the set for accepted rows and support")
    parser.add_argument("--draws", type=int, default=30, help="for accepted rows")
    arguments, table = parser.parse_args(), []
    print("calibration error at 1/class, 3/class and 10%; error on seeds at 10%; audit's error at 3/class and at 10%")
    for path in sorted(arguments.data.glob("*.npz")):
        table.append(honesty(*load(path)))
        print(f"{path.stem:14}", table[-1].round(3), flush=True)
    print(f"{'mean':14}", np.nanmean(table, 0).round(3))
    focus = load(arguments.data / f"{arguments.focus}.npz")
    precision, share = np.transpose([acceptance(*focus, draw) for draw in range(arguments.draws)])
    print(
        "precision of accepted rows",
        precision.round(3),
        "\nshare of the most possible",
        share.round(2),
        share.mean().round(2),
    )
    print("support's AUC", {regime: round(novelty(*focus, amount), 3) for regime, amount in REGIMES.items()})
