"""The report's charts, as addresses that hold their own SVG. No text of the user's is drawn in them."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dist_smmcl.curriculum.loop import Summary
from dist_smmcl.runs.accuracy import Accuracy, Estimate
from dist_smmcl.runs.review import Trial
from dist_smmcl.runs.rows import Rows

BLUE, ORANGE = "#2b6cb0", "#c05621"
LEGEND_ROUNDS = 6


def precision(estimate: Estimate, confidence: np.ndarray) -> str | None:
    """Plot the precision of withheld rows above each confidence, against the share of inferred rows above it."""
    if not len(confidence):
        return None
    thresholds, seen, lower = estimate.curve()
    coverage = 1 - np.searchsorted(np.sort(confidence), thresholds) / len(confidence)
    axes = _axes("share of inferred rows, the most confident first", "precision")
    axes.plot(coverage, seen, color=BLUE, label="on withheld rows")
    axes.plot(coverage, lower, color=ORANGE, linestyle="--", label="lower bound (97.5%)")
    axes.set(xlim=(0, 1), ylim=(max(min(seen.min(), lower[-1]) - 0.1, 0), 1.005))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, loc="lower center")
    return _address(axes)


def difficulty(trial: Trial, groups: int = 5) -> str | None:
    """Plot the error on withheld rows in each fifth of the teachers' ranking."""
    group = np.minimum(trial.difficulty.get() * groups, groups - 1).astype(int)
    used, sizes = np.unique(group, return_counts=True)
    if not len(used):
        return None
    errors = [Accuracy.of(trial.wrong.get()[group == each]) for each in used]
    values, low, high = np.array([(each.value, each.low, each.high) for each in errors]).T
    axes = _axes("difficulty, in fifths from the easiest (withheld rows)", "error")
    axes.bar(used, values, color=BLUE, yerr=np.abs([values - low, high - values]), ecolor="#444", capsize=3)
    axes.set_xticks(used, [f"{each + 1} ({size:,})" for each, size in zip(used, sizes, strict=True)])
    return _address(axes)


def curriculum(rows: Rows) -> str | None:
    """Plot the share of inferred rows that each round first admitted, and their mean confidence."""
    rounds = rows.run.rounds.get()[rows.positions][rows.inferred]
    if len(rows.run.history) < 2 or not len(rounds):
        return None
    numbers, sizes = np.unique(rounds, return_counts=True)
    confidence = np.bincount(rounds, rows.confidence[rows.inferred])[numbers] / sizes
    axes = _axes("round", "")
    axes.bar(numbers, sizes / len(rounds), color=BLUE, label="share of rows first admitted")
    axes.plot(numbers, confidence, "o-", color=ORANGE, label="their mean confidence")
    ticks = numbers[:: len(numbers) // 12 + 1]
    axes.set_xticks(ticks, ["never" if each == len(rows.run.history) else str(each) for each in ticks])
    axes.set_ylim(0, 1.2)
    axes.set_yticks(np.linspace(0, 1, 6))
    axes.legend(frameon=False, ncols=2, loc="upper center", columnspacing=1, fontsize="small")
    return _address(axes)


def admm(history: Sequence[Summary]) -> str | None:
    """Plot the share of candidates that had not converged after each iteration."""
    rounds = {number: np.cumsum(each.admm_settled) for number, each in enumerate(history) if sum(each.admm_settled)}
    if not rounds:
        return None
    axes = _axes("iteration", "candidates not yet converged")
    for number, settled in rounds.items():
        name = f"round {number}" if number <= LEGEND_ROUNDS else None
        axes.plot(1 - settled / settled[-1], label=name, linewidth=5 / number)  # rounds often coincide
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return _address(axes)


def _axes(x: str, y: str) -> Axes:
    figure = Figure((5.4, 3))
    axes = figure.add_axes((0.135, 0.16, 0.825, 0.8), xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return axes


def _address(axes: Axes) -> str:
    picture, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(picture, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
