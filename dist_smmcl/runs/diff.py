"""What changed between two runs, and the gate that can hold back the later one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dist_smmcl.dataset.matching import match_datasets, numbered
from dist_smmcl.io import arrow
from dist_smmcl.io.ids import find_rows
from dist_smmcl.runs.acceptance import acceptance_threshold, accepted_rows
from dist_smmcl.runs.listing import listing
from dist_smmcl.runs.record import Run, Status
from dist_smmcl.runs.rows import Rows
from dist_smmcl.store import Vector

if TYPE_CHECKING:
    import pandas as pd

CONFIDENT = 0.9
"""The confidence from which a row counts as accepted, unless `min_precision` gives a threshold."""
LISTED_FLOWS = 10
FEWEST_PAIRS = 20
"""With fewer audit rows in common, the two runs' own audits are compared."""


class Diff:
    """Two runs side by side. Rows are matched by id, and those without ids by their features."""

    def __init__(self, before: Run, after: Run, show: Sequence[str] = ()) -> None:
        self.before, self.after, self._show = Rows(before), Rows(after), show
        if self.before.ids is None and self.after.ids is None:
            earlier = match_datasets(before.dataset, after.dataset).earlier
        else:
            earlier = find_rows(arrow.to_text(self.after.ids_of(slice(None))), before.dataset.size, self.before.ids)
        self._new = np.flatnonzero(earlier >= 0)
        self._old = earlier[self._new]
        # The earlier run's classes as the later one numbers them. One that is gone equals none.
        numbers = {name: number for number, name in enumerate(after.classes)}
        self._renumbered = np.array([*(numbers.get(name, -2) for name in before.classes), -1], np.int16)
        self._differs = self._renumbered[self.before.labels[self._old]] != self.after.labels[self._new]
        self.changed = int(self._differs.sum())
        self.added, self.removed = after.dataset.size - len(self._new), before.dataset.size - len(self._new)

    @cached_property
    def table(self) -> pa.Table:
        """The rows whose label changed, those that the earlier run was surest of first, and seeds last."""
        old, new = self._old[self._differs], self._new[self._differs]
        order = np.lexsort((-self.before.confidence[old], self.after.is_seed[new]))
        columns: dict[str, Any] = {}
        for name, rows, at in (("before", self.before, old[order]), ("after", self.after, new[order])):
            columns |= {
                name: rows.names_of(rows.labels[at]),
                f"confidence_{name}": rows.confidence[at],
                f"status_{name}": rows.statuses_of(at),
            }
        if self.after.run.priors:
            columns["guess"] = self.after.names_of(self.after.guesses[new[order]])
            columns["overruled"] = self.after.overruled[new[order]]
        return listing(self.after, new[order], self._show, columns)

    @cached_property
    def flow_table(self) -> pa.Table:
        """How many rows went from each class to each other one, the most first."""
        pairs = np.stack([self.before.labels[self._old], self.after.labels[self._new]])[:, self._differs]
        return _flows(pairs, self.before, self.after)

    def to_frame(self) -> "pd.DataFrame":
        return self.table.to_pandas()

    def flows(self) -> "pd.DataFrame":
        return self.flow_table.to_pandas()

    def accepted_changes(self, min_precision: float | None = None) -> tuple[int, int]:
        """Return how many accepted, inferred rows lost their label or are gone, and how many there were.

        A row that the user has labelled since is left out.
        """
        before = self.before
        if min_precision is not None and np.isfinite(acceptance_threshold(before.run, min_precision)):
            accepted = accepted_rows(before, min_precision)
        else:  # a row with little support may be of a class that is only now getting a seed
            supported = before.support >= before.run.settings.recipe.support.low
            accepted = before.inferred & (before.confidence >= CONFIDENT) & supported
        accepted[self._old[self.after.is_seed[self._new]]] = False
        return int(accepted.sum() - accepted[self._old[~self._differs]].sum()), int(accepted.sum())

    def audited(self) -> np.ndarray:
        """Return which of the later run's audit rows each run got right, shape (2, rows). Neither was shown them."""
        now = self.after.audit_hits[self._new]
        then = np.where(self.before.is_seed[self._old], self.before.audit_hits[self._old], ~self._differs)
        # An audit row whose own label was corrected was scored against two different answers.
        common = (now >= 0) & (then >= 0) & ~(self.before.is_seed[self._old] & self._differs)
        return np.stack([then[common], now[common]])

    def __repr__(self) -> str:
        lines = [
            f"{self.changed:,} of {len(self._new):,} labels changed ({self.changed / max(len(self._new), 1):.1%}); "
            f"{self.added:,} rows are new, and {self.removed:,} are gone",
            "{:,} of {:,} accepted rows changed".format(*self.accepted_changes()),
        ]
        then, now = self.audited()
        if len(now):
            lines.append(f"Accuracy on {len(now):,} audit rows: {then.mean():.1%} before, {now.mean():.1%} after")
        if self.after.run.priors:
            lines.append(_count_overruled(self.after))
        return "\n".join(lines + _flow_lines(self.flow_table))


class GuessDiff:
    """A run beside its own guesses, which stand where an earlier run's labels would."""

    def __init__(self, run: Run, show: Sequence[str] = ()) -> None:
        self.after, self._show = Rows(run), show
        self._rows = np.flatnonzero(self.after.overruled)
        self.changed = len(self._rows)

    @cached_property
    def table(self) -> pa.Table:
        """The rows whose guess was overruled, those that the run is surest of first."""
        rows = self.after
        at = self._rows[np.argsort(-rows.confidence[self._rows], kind="stable")]
        columns = {
            "before": rows.names_of(rows.guesses[at]),
            "after": rows.names_of(rows.labels[at]),
            "confidence_after": rows.confidence[at],
            "status_after": rows.statuses_of(at),
        }
        return listing(rows, at, self._show, columns)

    @cached_property
    def flow_table(self) -> pa.Table:
        rows = self.after
        return _flows(np.stack([rows.guesses[self._rows], rows.labels[self._rows]]), rows, rows)

    def to_frame(self) -> "pd.DataFrame":
        return self.table.to_pandas()

    def flows(self) -> "pd.DataFrame":
        return self.flow_table.to_pandas()

    def __repr__(self) -> str:
        return "\n".join([_count_overruled(self.after), *_flow_lines(self.flow_table)])


def _count_overruled(rows: Rows) -> str:
    return f"{rows.overruled.sum():,} of {(rows.guesses >= 0).sum():,} guesses were overruled"


def _flows(pairs: np.ndarray, before: Rows, after: Rows) -> pa.Table:
    """Count the `pairs` of class numbers, shape (2, rows), the commonest first."""
    pairs, counts = np.unique(pairs, axis=1, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    columns = [before.names_of(pairs[0, order]), after.names_of(pairs[1, order])]
    return pa.Table.from_arrays([*columns, arrow.from_numpy(counts[order])], ["before", "after", "rows"])


def _flow_lines(flows: pa.Table) -> list[str]:
    lines = [
        f"{flow['rows']:>9,}  {flow['before'] or '(unreached)'} -> {flow['after'] or '(unreached)'}"
        for flow in flows.slice(0, LISTED_FLOWS).to_pylist()
    ]
    if len(flows) > LISTED_FLOWS:
        lines.append(f"and {len(flows) - LISTED_FLOWS:,} smaller flows")
    return lines


@dataclass(frozen=True)
class Gate:
    """Limits on what a new run may do to the last published one. The first two are shares; None sets no limit."""

    max_accuracy_drop: float | None = None
    max_changed: float | None = None
    min_precision: float | None = None
    force: bool = False
    """The user has seen the objections, and overrules them."""

    def objections(self, before: Run, after: Run) -> list[str]:
        return [] if self.force else _lost_seeds(before, after) + self._broken_limits(before, after)

    def _broken_limits(self, before: Run, after: Run) -> list[str]:
        if self.max_accuracy_drop is None and self.max_changed is None:
            return []
        diff, objections = Diff(before, after), []
        then, now = diff.audited()
        gain = int(now.sum()) - int(then.sum())
        if self.max_accuracy_drop is not None and len(now) < min(FEWEST_PAIRS, len(after.audit.get())):
            objections += _unpaired(before, after, self.max_accuracy_drop)
        elif self.max_accuracy_drop is not None and -gain > self.max_accuracy_drop * len(now):
            objections.append(f"accuracy on {len(now):,} audit rows fell from {then.mean():.1%} to {now.mean():.1%}")
        # Changes are welcome if the audit shows a gain that chance cannot explain (McNemar's test).
        if self.max_changed is not None and gain <= 2 * np.sqrt((then != now).sum()):
            changed, accepted = diff.accepted_changes(self.min_precision)
            if changed > self.max_changed * accepted:
                objections.append(f"{changed:,} of {accepted:,} accepted rows ({changed / accepted:.1%}) changed")
        return objections


def _lost_seeds(before: Run, after: Run) -> list[str]:
    """Object if most seeds and whole classes are gone, as when the day's seeds are given without the others."""
    classes, remaining = _taught_classes(before), _taught_classes(after)
    lost_classes = sorted(classes - remaining - {name for source in after.priors for name in source.classes})
    if not lost_classes:
        return []
    match, new = match_datasets(before.dataset, after.dataset), Rows(after)
    taught = _taught(before).get()[before.dataset.positions()]
    same_items = not numbered(new.ids) and (match.earlier >= 0).mean() > 0.5 and remaining <= classes
    if match.same.mean() <= 0.5 and not same_items:  # another collection, which has seeds of its own
        return []
    lost = taught.sum() - taught[match.earlier[new.is_seed & (match.earlier >= 0)]].sum()
    if 2 * lost <= taught.sum():
        return []
    return [
        f"{lost:,} of {taught.sum():,} seeds and {len(lost_classes):,} of {len(classes):,} classes, such as "
        f"{lost_classes[0]!r}, were lost (--labels must name all seeds, not only the new ones)"
    ]


def _taught(run: Run) -> Vector:
    """Return which positions are seeds outside the audit."""
    return run.status.map(lambda status, audit: (status == Status.SEED) & ~audit, run.in_audit())


def _taught_classes(run: Run) -> set[str]:
    classes = Vector([block.classes for block in run.scores])
    return {run.classes[code] for code in classes.map(lambda top, rows: np.unique(top[rows, 0]), _taught(run)).get()}


def _unpaired(before: Run, after: Run, most: float) -> list[str]:
    if before.estimate is None or before.estimate.basis != "audit" or after.estimate is None:
        return ["the audit has too few of the earlier rows to show how accuracy has changed"]
    then, now = before.estimate.accuracy.value, after.estimate.accuracy.value
    return [f"accuracy fell from {then:.1%} on one audit to {now:.1%} on another"] if then - now > most else []
