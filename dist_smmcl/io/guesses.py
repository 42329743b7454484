"""Guesses as they were given: a label for each row, or a score for each class. Here from arrays and DataFrames."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from dist_smmcl.errors import InputError
from dist_smmcl.io import limits
from dist_smmcl.io.frames import is_pandas
from dist_smmcl.io.in_memory import as_seeds, index_of

_CHUNK_VALUES = 1 << 20
_ROUNDING = 0.02
"""How far from 1 the sum of probabilities may be that were written with few digits, or a cosine beyond it."""


class ScoreKind(StrEnum):
    PROBABILITIES = "probabilities"
    LOGITS = "logits"
    SIMILARITIES = "similarities"


@dataclass(frozen=True)
class GuessedLabels:
    name: str
    classes: np.ndarray
    codes: np.ndarray
    """For each row of the collection, a number into `classes`, or -1."""
    confidence: np.ndarray
    """NaN where none is stated."""
    description: tuple[str, ...]


@dataclass(frozen=True)
class GuessedScores:
    name: str
    classes: np.ndarray
    """In the order of the columns."""
    rows: np.ndarray
    """The collection's row for each row of scores, or -1 for one that is all NaN."""
    read: Callable[[int, int], np.ndarray]
    """Returns the scores from one of their rows up to another."""
    present: np.ndarray
    """Which of their rows are not all NaN."""
    kind: ScoreKind
    description: tuple[str, ...]


type Guesses = GuessedLabels | GuessedScores


def guessed_labels(
    name: str, origin: str, classes: np.ndarray, codes: np.ndarray, confidence: np.ndarray | None, remark: str = ""
) -> GuessedLabels:
    """Return the guesses, or refuse them if there are none or a confidence is no probability."""
    if not (count := int((codes >= 0).sum())):
        raise InputError(f"{origin}: no row has a guess. Give a label for some rows, or leave it out.")
    stated = "with" if confidence is not None else "without"
    confidence = np.full(len(codes), np.nan) if confidence is None else np.where(codes >= 0, confidence, np.nan)
    if (odd := (confidence < 0) | (confidence > 1)).any():
        raise InputError(
            f"{origin}: has the confidence {confidence[odd.argmax()]:g}. Give probabilities from 0 to 1, or none."
        )
    line = f"{origin}: {count:,} guessed labels of {len(classes):,} classes, {stated} confidence{remark}"
    return GuessedLabels(name, classes, codes, confidence, (line,))


def guessed_scores(
    name: str,
    origin: str,
    classes: np.ndarray,
    rows: np.ndarray,
    read: Callable[[int, int], np.ndarray],
    remark: str = "",
) -> GuessedScores:
    """Return the guesses with the kind that their values show, or refuse them if a row has only some scores."""
    if len(classes) < 2 or len(set(classes.tolist())) < len(classes):
        raise InputError(f"{origin}: scores need one column for each class, and at least two classes.")
    limits.enforce(origin, len(classes), limits.MAX_CLASSES, "classes", "Check that each column is a class.")
    present, are_probabilities, largest = np.zeros(len(rows), bool), True, 0.0
    step = max(_CHUNK_VALUES // len(classes), 1)
    for start in range(0, len(rows), step):
        scores = read(start, min(start + step, len(rows)))
        has = present[start : start + step] = ~np.isnan(scores).all(1)
        if (odd := has & ~np.isfinite(scores).all(1)).any():
            raise InputError(
                f"{origin}, row {start + odd.argmax()} (counting from 0): has a score that is missing or infinite. "
                "Give a row a number for every class, or for none."
            )
        scores = scores[has]
        sums = scores.sum(1)
        present[start : start + step][has] = scores.max(1) > scores.min(1)  # equal scores guess nothing
        are_probabilities &= bool((scores >= 0).all() and ((np.abs(sums - 1) <= _ROUNDING) | (sums == 0)).all())
        largest = max(largest, float(np.abs(scores).max(initial=0)))
    if not present.any():
        raise InputError(f"{origin}: no row has a guess. Give scores for some rows, or leave it out.")
    kind = ScoreKind.SIMILARITIES if largest <= 1 + _ROUNDING else ScoreKind.LOGITS
    kind = ScoreKind.PROBABILITIES if are_probabilities else kind

    def read_present(start: int, stop: int) -> np.ndarray:
        return np.where(present[start:stop, None], read(start, stop), np.nan)

    line = f"{origin}: {kind} of {len(classes):,} classes for {present.sum():,} rows{remark}"
    return GuessedScores(name, classes, rows, read_present, present, kind, (line,))


def as_guesses(guesses: Any, X: Any, size: int) -> list[Guesses]:
    """Return the sources that the argument `guesses` holds for the rows of `X`: none, one, or a dict of them."""
    if isinstance(guesses, Mapping):
        return [_as_source(str(name), f"guesses[{name!r}]", each, X, size) for name, each in guesses.items()]
    return [] if guesses is None else [_as_source("guesses", "guesses", guesses, X, size)]


def _as_source(name: str, origin: str, given: Any, X: Any, size: int) -> Guesses:
    if is_pandas(given) and (index := index_of(X)) is not None and not given.index.equals(index):
        if not (given.index.is_unique and given.index.isin(index).all()):
            raise InputError(f"{origin}: has another index than X. Give it that of X, or a part of it.")
        given = _reindexed(given, index)
    try:
        shape = np.shape(given)
    except ValueError:
        shape = ()
    if len(shape) not in (1, 2) or shape[0] != size:
        raise InputError(
            f"{origin}: has shape {shape}, but X has {size:,} rows. Give a label, or a score for each class, for "
            "every row; and several sources as a dict."
        )
    if len(shape) == 1:
        return _as_labels(name, origin, given, None)
    columns = given.columns.tolist() if is_pandas(given) else list(range(shape[1]))
    if "label" in columns:
        confidence = _numbers(given["confidence"], origin) if "confidence" in columns else None
        return _as_labels(name, origin, given["label"], confidence)
    if len({isinstance(column, str) for column in columns}) > 1:
        raise InputError(f"{origin}: some columns are named by text and others by numbers. Name each by its class.")
    scores, classes = _numbers(given, origin), np.array(columns, object if isinstance(columns[0], str) else None)
    return guessed_scores(name, origin, classes, np.arange(size), lambda start, stop: scores[start:stop])


def _reindexed(given: Any, index: Any) -> Any:
    """Labels that are whole numbers stay so, although rows that were left out make gaps among them."""
    if given.ndim == 1:
        return given.convert_dtypes().reindex(index)
    if "label" in given.columns:
        given = given.assign(label=given["label"].convert_dtypes())
    return given.reindex(index)


def _as_labels(name: str, origin: str, labels: Any, confidence: np.ndarray | None) -> GuessedLabels:
    seeds, codes = as_seeds(labels, len(labels), name=origin, optional=True), np.full(len(labels), -1, np.int32)
    codes[seeds.rows] = seeds.codes
    return guessed_labels(name, origin, seeds.classes, codes, confidence)


def _numbers(given: Any, origin: str) -> np.ndarray:
    try:
        values = np.asarray(given)
        if values.dtype.kind == "f":
            return values if values.itemsize >= 4 else values.astype(np.float32)
        return given.to_numpy(np.float32, na_value=np.nan) if is_pandas(given) else values.astype(np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{origin}: holds something other than numbers ({str(error)[:100]}). Give a column of scores for each "
            "class, or the columns label and confidence."
        ) from None
