"""Which inferred rows can be accepted at a wanted precision, and what audit that would take."""

import numpy as np

from dist_smmcl.errors import InputError
from dist_smmcl.learners.scores import confidence_of
from dist_smmcl.runs.accuracy import lower_bound
from dist_smmcl.runs.record import Run, Status
from dist_smmcl.runs.rows import Rows
from dist_smmcl.store import Vector

LARGEST_AUDIT = 20_000


def acceptance_threshold(run: Run, min_precision: float) -> float:
    """Return the confidence from which inferred rows can be accepted."""
    if not 0 < min_precision < 1:
        raise InputError(f"min_precision is {min_precision}. Give a share between 0 and 1, such as 0.95.")
    return np.inf if run.estimate is None else run.estimate.threshold(min_precision)


def accepted_positions(run: Run, min_precision: float) -> Vector:
    """Return a mask of the inferred rows that the withheld ones vouch for. Those of unknown classes are not."""
    threshold, calibration = acceptance_threshold(run, min_precision), run.calibration
    acceptable = run.settings.recipe.support.acceptable

    def accept(status: np.ndarray, confidence: np.ndarray, support: np.ndarray) -> np.ndarray:
        accepted = (status == Status.INFERRED) & (confidence >= threshold)
        return accepted if calibration is None else accepted & (calibration.seeded_chance(support) >= acceptable)

    accepted = run.status.map(accept, confidence_of(run.scores), run.support)
    return accepted if run.audited is None else accepted.map(np.logical_and, run.audited)


def accepted_rows(rows: Rows, min_precision: float) -> np.ndarray:
    """Return that mask in the user's order."""
    return accepted_positions(rows.run, min_precision).get()[rows.positions]


def enough_audit(confidence: np.ndarray, min_precision: float) -> int | None:
    """Return the size of a random audit that would probably accept some rows with this `confidence`, if any would."""
    surest = np.sort(confidence)[::-1]
    counts = np.unique(np.linspace(1, len(surest), 100).astype(int)) if len(surest) else np.zeros(0, int)
    precisions = np.minimum(np.cumsum(surest, dtype=float)[counts - 1] / counts, 1)
    for size in range(50, LARGEST_AUDIT + 1, 50):
        audited = size * counts / max(len(surest), 1)
        # One standard error more mistakes than expected, so that the audit is enough five times out of six.
        mistakes = audited * (1 - precisions) + np.sqrt(audited * precisions * (1 - precisions))
        if (lower_bound(np.maximum(audited - mistakes, 0), audited) >= min_precision).any():
            return size
    return None
