"""A run's verdicts as vectors in the user's order of rows."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from dist_smmcl.dataset.record import Dataset, RowIndex
from dist_smmcl.io import arrow
from dist_smmcl.learners.scores import confidence_of, labels_of
from dist_smmcl.runs.record import STATUSES, Run, Status


class RowIds:
    """The rows of a data set, which need not have a run."""

    def __init__(self, dataset: Dataset | RowIndex) -> None:
        self.dataset, self.ids = dataset, dataset.ids()

    @cached_property
    def positions(self) -> np.ndarray:
        return self.dataset.positions()

    def ids_of(self, rows: np.ndarray | slice) -> pa.Array:
        if self.ids is None:
            return arrow.from_numpy(
                np.arange(*rows.indices(self.dataset.size)) if isinstance(rows, slice) else rows.astype(np.int64)
            )
        return self.ids[rows] if isinstance(rows, slice) else self.ids.take(arrow.from_numpy(rows))


class Rows(RowIds):
    """Each vector is read when it is first used."""

    def __init__(self, run: Run) -> None:
        super().__init__(run.dataset)
        self.run = run

    @cached_property
    def labels(self) -> np.ndarray:
        """Class numbers, and -1 for an unreached row."""
        return labels_of(self.run.scores).get()[self.positions]

    @cached_property
    def confidence(self) -> np.ndarray:
        return confidence_of(self.run.scores).get()[self.positions]

    @cached_property
    def support(self) -> np.ndarray:
        return self.run.support.get()[self.positions]

    @cached_property
    def status(self) -> np.ndarray:
        return self.run.status.get()[self.positions]

    @cached_property
    def is_seed(self) -> np.ndarray:
        """Audit rows are among them."""
        return self.status == Status.SEED

    @cached_property
    def inferred(self) -> np.ndarray:
        return self.status == Status.INFERRED

    @cached_property
    def audit_hits(self) -> np.ndarray:
        """1 for an audit row that the run got right, 0 for one that it got wrong, and -1 for other rows."""
        hits, estimate = np.full(len(self.positions), -1, np.int8), self.run.estimate
        if estimate is not None and estimate.basis == "audit":
            hits[self.run.audit.get()] = estimate.right.get()
        return hits[self.positions]

    @cached_property
    def guesses(self) -> np.ndarray:
        """The class that each row's most trusted source guessed, or -1."""
        size = self.dataset.size
        guesses = np.full(size, -1, np.int16)
        for source in sorted(self.run.priors, key=lambda each: each.trust):
            own = source.numbers_in(self.run.classes)[source.guesses.get()]
            np.copyto(guesses[: len(own)], own, where=own >= 0)  # in format 1, appended rows have no entry
        return guesses

    @cached_property
    def overruled(self) -> np.ndarray:
        return overruled(self.guesses, self.labels)

    def names_of(self, labels: np.ndarray) -> pa.Array:
        """Return class numbers as names; -1 is null."""
        return arrow.named(labels, self.names)

    def statuses_of(self, rows: np.ndarray | slice) -> pa.Array:
        return arrow.named(self.status[rows], arrow.from_strings(STATUSES))

    @cached_property
    def names(self) -> pa.Array:
        return arrow.from_strings(self.run.classes)


def overruled(guesses: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return (guesses >= 0) & (labels >= 0) & (guesses != labels)
