"""Precision and recall by class, and the commonest confusions, on the rows that scored the run."""

from typing import Any

import numpy as np

from dist_smmcl.runs.record import Run

LISTED = 10


def class_scores(run: Run) -> list[dict[str, int]]:
    """Return, for each class, its withheld rows, the withheld rows that were given it, and those that are both."""
    answers, labels = _verdicts(run)
    columns = {"withheld": answers, "given": labels[labels >= 0], "right": answers[answers == labels]}
    counts = {name: np.bincount(column, minlength=len(run.classes)) for name, column in columns.items()}
    return [{name: int(each[number]) for name, each in counts.items()} for number in range(len(run.classes))]


def commonest_confusions(run: Run) -> list[dict[str, Any]]:
    answers, labels = _verdicts(run)
    pairs, counts = np.unique(
        np.stack([answers, labels])[:, (answers != labels) & (labels >= 0)], axis=1, return_counts=True
    )
    return [
        {
            "answer": run.classes[pairs[0, each]],
            "label": run.classes[pairs[1, each]],
            "rows": counts[each],
            "share": counts[each] / (answers == pairs[0, each]).sum(),
        }
        for each in np.argsort(-counts, kind="stable")[:LISTED]
    ]


def _verdicts(run: Run) -> tuple[np.ndarray, np.ndarray]:
    estimate = run.estimate
    if estimate is None or estimate.answers is None or estimate.labels is None:
        return np.zeros(0, int), np.zeros(0, int)
    return estimate.answers.get(), estimate.labels.get()
