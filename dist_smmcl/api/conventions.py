"""How both estimators take new rows and give their answers, in the forms that scikit-learn expects."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.dataset.reduction import Reduction
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, Features, as_collection
from dist_smmcl.io.batches import matched
from dist_smmcl.io.cells import cells_of
from dist_smmcl.io.in_memory import feature_names, index_of, labels_of
from dist_smmcl.io.markers import usual_markers


def new_rows(X: Any, reductions: Sequence[Reduction], columns: Sequence[Sequence[str]]) -> Collection:
    """Return the views of `X`. One matrix may hold them side by side, as pipelines and `ParallelPostFit` pass them."""
    rows, ends = as_collection(X), [0, *accumulate(each.input_width for each in reductions)]
    whole = rows.views[0].as_features or rows.views[0]
    if len(reductions) < 2 or len(rows.views) > 1 or cells_of(whole) or whole.shape[1] != ends[-1]:
        return rows
    names = [name for own in columns for name in own]
    if len(set(names)) == ends[-1]:
        whole = matched(replace(rows, views=[whole]), [whole.name], ends[-1:], [names], "the model").views[0]
    matrix = whole.reader.read(0, rows.size)
    return as_collection([Features(matrix[:, span]) for span in spans(ends)])


def set_feature_names(estimator: Any, X: Any) -> None:
    """Give an estimator `feature_names_in_` if, and only if, `X` has names."""
    vars(estimator).pop("feature_names_in_", None)
    if (names := feature_names(X)) is not None:
        estimator.feature_names_in_ = names


def labelled_accuracy(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Return the accuracy of `predict` on the rows that have a label."""
    index_of(X, y)
    predicted, (values, labelled) = estimator.predict(X), labels_of(y)
    if values.shape != predicted.shape:
        raise InputError(f"y has shape {values.shape}, but X has {len(predicted):,} rows. Give one label for each row.")
    # What was a class in `fit` is one here, and what was none may be a marker.
    names = values.astype(str)
    is_class = np.isin(names, estimator.classes_.astype(str)) & ~np.ravel(
        np.ma.getmask(y) if np.ma.isMaskedArray(y) else False
    )
    labelled = is_class | (labelled & ~np.isin(names, usual_markers(np.unique(names).tolist())))
    if not labelled.any():
        raise InputError("y has no labels to score against. Label some rows.")
    weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
    return float(np.average(predicted[labelled] == values[labelled], weights=weights))


def named(classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return class numbers as classes. -1 stays -1 among numbers, and is None among other classes."""
    labels, kind = classes[codes], classes.dtype.kind
    if (codes >= 0).all():
        return labels
    labels = labels.astype({"u": np.int64, "i": labels.dtype, "f": labels.dtype}.get(kind, object))
    labels[codes < 0] = -1 if kind in "uif" else None
    return labels


def or_uniform(probabilities: np.ndarray) -> np.ndarray:
    """Return rows that sum to 1. What a row lacks, the chance of none of the classes, is shared evenly among them."""
    probabilities = probabilities.astype(float)
    probabilities += np.maximum(1 - probabilities.sum(1, keepdims=True), 0) / probabilities.shape[1]
    probabilities /= probabilities.sum(1, keepdims=True)
    return probabilities
