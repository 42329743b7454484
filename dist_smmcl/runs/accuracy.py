"""Accuracy with its interval, and the confidence above which a wanted precision holds."""

from typing import Literal

import numpy as np
from msgspec import Struct

from dist_smmcl.importing import IMPORTING
from dist_smmcl.store import Ref

Basis = Literal["audit", "seeds", "seeds before the curriculum"]
RISK = 0.025
"""The chance that one lower bound on precision is wrong. Trying all thresholds can triple it."""


def lower_bound(hits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return Clopper and Pearson's lower bound on the share of hits."""
    with IMPORTING:
        from scipy.special import betaincinv

    return betaincinv(np.maximum(hits, 1e-9), counts - hits + 1, RISK)


class Accuracy(Struct, frozen=True):
    """A share of right labels, with its 95% Wilson interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, right: np.ndarray) -> Accuracy:
        count, share, z = len(right), float(right.mean()), 1.96
        centre, half = share + z * z / (2 * count), z * (share * (1 - share) / count + (z / (2 * count)) ** 2) ** 0.5
        low, high = ((centre + side) / (1 + z * z / count) for side in (-half, half))
        return cls(share, min(max(low, 0.0), share), max(min(high, 1.0), share))

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


class Estimate(Struct, frozen=True):
    """How the run did on labelled rows that it was not shown, beside two other methods on the same rows."""

    basis: Basis
    """Only an audit speaks for the collection."""
    rows: int
    accuracy: Accuracy
    laplace: Accuracy | None
    supervised: Accuracy | None
    right: Ref
    confidence: Ref
    answers: Ref | None = None
    labels: Ref | None = None
    """The rows' own classes, and those that they were given."""
    unmeasured: str = ""
    """The rows that an audit does not speak for, if there are many."""

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each confidence, descending, with the precision from there up and its lower bound."""
        order = np.argsort(-self.confidence.get(), kind="stable")
        confidence, hits = self.confidence.get()[order], np.cumsum(self.right.get()[order])
        counts = np.arange(1, len(hits) + 1)
        lower = lower_bound(hits, counts)
        last_of_ties = np.append(confidence[1:] < confidence[:-1], True)
        return confidence[last_of_ties], (hits / counts)[last_of_ties], lower[last_of_ties]

    def threshold(self, precision: float) -> float:
        """Return the least confidence at which the lower bound on precision reaches `precision`; else infinity."""
        confidence, _, lower = self.curve()
        return float(confidence[lower >= precision].min(initial=np.inf))

    def describe(self) -> str:
        heading = f"Estimated accuracy of the collection, from {self.rows:,} audit rows"
        if self.unmeasured:
            heading = f"Estimated accuracy of inferred labels, from {self.rows:,} audit rows (not of {self.unmeasured})"
        if self.basis != "audit":
            heading = f"Accuracy on {self.rows:,} withheld {self.basis} (only an audit measures the collection's)"
        others = {"Laplace learning": self.laplace, "supervised kernel ridge": self.supervised}
        return "\n  ".join(
            [f"{heading}: {self.accuracy}", *(f"{name}: {each}" for name, each in others.items() if each)]
        )
