"""How both estimators take new rows and give their answers, in the forms that scikit-learn expects."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.dataset.reduction import Reduction
from dist_smmcl.io import Collection, Features, as_collection


def new_rows(X: Any, reductions: Sequence[Reduction]) -> Collection:
    """Return the views of `X`. One matrix may hold them side by side, as pipelines and `ParallelPostFit` pass them."""
    rows, ends = as_collection(X), [0, *accumulate(each.input_width for each in reductions)]
    if len(reductions) < 2 or [view.shape[1] for view in rows.views] != ends[-1:]:
        return rows
    matrix = rows.views[0].reader.read(0, rows.size)
    return as_collection([Features(matrix[:, columns]) for columns in spans(ends)])


def named(classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return class numbers as classes. -1 stays -1 among numbers, and is None among other classes."""
    labels, kind = classes[codes], classes.dtype.kind
    if (codes >= 0).all():
        return labels
    labels = labels.astype({"u": np.int64, "i": labels.dtype, "f": labels.dtype}.get(kind, object))
    labels[codes < 0] = -1 if kind in "uif" else None
    return labels


def or_uniform(probabilities: np.ndarray) -> np.ndarray:
    """Return rows that sum to 1, with equal probabilities in place of none."""
    probabilities = probabilities.astype(float)
    probabilities[~probabilities.any(1)] = 1
    probabilities /= probabilities.sum(1, keepdims=True)
    return probabilities
