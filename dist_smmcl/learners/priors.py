"""Priors: what a source of guesses says of each row's class. Unlike seeds, they may be overruled."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct, structs

from dist_smmcl.learners.score_scale import ScoreScale
from dist_smmcl.learners.scores import FEWEST_KEPT
from dist_smmcl.linalg.top import top_columns
from dist_smmcl.store import ArrayWriter, Held, Ref, digest, fingerprint

CHUNK_VALUES = 1 << 20
"""Rows × classes that are held at a time."""


class Priors(Struct, frozen=True):
    """One source's likeliest few classes for each row, in the user's order."""

    name: str
    classes: list[str]
    guesses: Ref
    """The class that the source itself puts first, or -1 for a row that it leaves out."""
    top: Ref
    probabilities: Ref
    """Classes and their probabilities, shape (rows, few). The other classes share the rest evenly."""
    trust: float = 1.0
    """The factor that a run put on the logarithms of those. At 0 it ignored the source."""

    @classmethod
    def of_labels(cls, name: str, classes: list[str], labels: np.ndarray, confidence: np.ndarray) -> Priors:
        """`labels` are numbers into `classes`, or -1."""
        guesses, probabilities = labels.astype(np.int16), confidence.astype(np.float32)
        return cls(name, classes, Held(guesses), Held(guesses[:, None]), Held(probabilities[:, None]))

    @classmethod
    def of_scores(
        cls, name: str, classes: list[str], read: Callable[[int, int], np.ndarray], size: int, scale: ScoreScale
    ) -> Priors:
        """`read` returns the scores from one row up to another. A row of NaN has none."""
        kept = min(FEWEST_KEPT, len(classes))
        guesses = np.full(size, -1, np.int16)
        top, probabilities = np.zeros((size, kept), np.int16), np.zeros((size, kept), np.float32)
        for chunk in chunks(size, len(classes)):
            scores = read(chunk.start, chunk.stop)
            present = np.flatnonzero(~np.isnan(scores[:, 0]))
            rows = chunk.start + present
            guesses[rows] = scores[present].argmax(1)
            top[rows], probabilities[rows] = top_columns(scale(scores[present]).astype(np.float32), kept)
        return cls(name, classes, Held(guesses), Held(top), Held(probabilities))

    def numbers_in(self, classes: list[str]) -> np.ndarray:
        """Return each class's number among `classes`, followed by -1, so that -1 stays what it is."""
        numbers = {name: number for number, name in enumerate(classes)}
        return np.array([*(numbers[name] for name in self.classes), -1], np.int16)

    def at(self, rows: np.ndarray) -> Priors:
        """Return the priors of these rows. One that is -1, or that the source never saw, has none."""
        guesses = self.guesses.get()
        known = (rows >= 0) & (rows < len(guesses))
        rows = np.where(known, rows, 0)
        # Format 1 kept one class per row, as a vector.
        top, probabilities = (each.get().reshape(len(guesses), -1)[rows] for each in (self.top, self.probabilities))
        guesses = np.where(known, guesses[rows], -1).astype(np.int16)
        return structs.replace(self, guesses=Held(guesses), top=Held(top), probabilities=Held(probabilities))

    def updated(self, newer: Priors) -> Priors:
        """Return them with the rows that `newer` has replaced by those, and with the classes of both."""
        classes = list(dict.fromkeys([*self.classes, *newer.classes]))
        width = min(each.top.get().shape[1] for each in (self, newer))
        has, numbers = newer.guesses.get() >= 0, newer.numbers_in(classes)
        guesses = np.where(has, numbers[newer.guesses.get()], self.guesses.get())
        top = np.where(has[:, None], numbers[newer.top.get()[:, :width]], self.top.get()[:, :width])
        probabilities = np.where(has[:, None], *(each.probabilities.get()[:, :width] for each in (newer, self)))
        return Priors(self.name, classes, Held(guesses), Held(top), Held(probabilities))

    def fingerprint(self) -> str:
        arrays = self.guesses.get(), self.top.get(), self.probabilities.get()
        return fingerprint(self.name, self.classes, digest(*arrays), self.trust)

    def written(self, writer: ArrayWriter) -> Priors:
        arrays = {name: writer.put(getattr(self, name).get()) for name in ("guesses", "top", "probabilities")}
        return structs.replace(self, **arrays)


def held_bytes(size: int, classes: int, sources: int) -> int:
    """Return what the driver holds of so many sources: each, and three copies of their pool while it is placed."""
    return sources and (sources + 3) * size * (10 + 6 * min(FEWEST_KEPT, classes))


def chunks(size: int, classes: int) -> Iterator[slice]:
    step = max(CHUNK_VALUES // classes, 1)
    return (slice(start, min(start + step, size)) for start in range(0, size, step))
