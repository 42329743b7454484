"""The default learners: propagation over the graph, a discriminant on smoothed features, and kernel ridge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from dist_smmcl.cluster.blocks import spans, take
from dist_smmcl.cluster.solve import Solution, solve
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.discriminant import Moments, fit_discriminant, fit_guide
from dist_smmcl.curriculum.fusion import softmax
from dist_smmcl.curriculum.problem import Problem
from dist_smmcl.curriculum.ridge import Ridge, fit_ridge
from dist_smmcl.curriculum.sources import PointSources
from dist_smmcl.graph.laplacian import Laplacian
from dist_smmcl.store import Ref, Shelf

REACH = 0.95
DOUBT = 0.1
"""The probability, spread over all classes, that is added before a logarithm, so that no learner has a veto."""
MOMENT_ROWS, MOMENT_ROWS_PER_CLASS = 20_000, 100
RIDGE_SEEDS, SCALE_ROWS, CHUNK_ROWS = 40_000, 1000, 512


@dataclass(frozen=True)
class Lesson:
    """What learners learn from: a class (or -1) and a weight for each position."""

    labels: np.ndarray
    weights: np.ndarray
    is_seed: np.ndarray

    @classmethod
    def of_seeds(cls, seeds: np.ndarray) -> "Lesson":
        return cls(seeds.copy(), (seeds >= 0).astype(np.float32), seeds >= 0)


@dataclass(frozen=True)
class Learners:
    """Fitted learners, small enough to send to a task."""

    bounds: list[int]
    potentials: Solution
    sources: PointSources
    degrees: Ref
    features: list[Ref]
    smoothed: list[Ref]
    discriminant: np.ndarray | None
    ridge: Ridge | None

    def score(self, block: int, rows: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for some `rows` of a block at a time, the scores (learners, rows, classes) and the mass received."""
        potentials = [column[block].get() for column in self.potentials.pieces]
        labels, strengths = self.sources.labels[block].get(), self.sources.strengths[block].get()
        degrees = self.degrees.get()[self.bounds[block] : self.bounds[block + 1]]
        features, smoothed = (refs[block].get() for refs in (self.features, self.smoothed or self.features))
        for start in range(0, len(labels if rows is None else rows), CHUNK_ROWS):
            at = slice(start, start + CHUNK_ROWS) if rows is None else rows[start : start + CHUNK_ROWS]
            received = np.hstack([piece[at] for piece in potentials])
            scores, floor = np.zeros((3, *received.shape), received.dtype), DOUBT / received.shape[1]
            own = np.flatnonzero((labels[at] >= 0) & (degrees[at] > 0))  # a learned row does not vote for itself
            received[own, labels[at][own]] -= REACH * strengths[at][own] / degrees[at][own]
            mass = np.maximum(received, 0, out=received).sum(1)
            received /= np.maximum(mass, 1e-30)[:, None]
            np.log(np.add(received, floor, out=received), out=scores[0])
            if self.ridge is not None and self.discriminant is not None:
                linear = smoothed[at].astype(received.dtype) @ self.discriminant[:-1] + self.discriminant[-1]
                np.log(softmax(linear) + floor, out=scores[1])
                scores[2] = self.ridge(features[at])
                scores[1:, ~features[at].any(1)] = 0  # a row that only a graph knows
            yield scores, mass


class Classroom:
    """Fits learners to lessons on one problem."""

    def __init__(self, work: Workspace, problem: Problem, shelf: Shelf) -> None:
        self.work, self.problem, self.smoothed, self.bounds = work, problem, problem.smoothed, problem.dataset.bounds
        self.features, self.has_features = problem.dataset.features, problem.dataset.present().any(1)
        self.luck = problem.luck()
        self.seed_rows = luckiest(np.flatnonzero((problem.seeds >= 0) & self.has_features), self.luck, RIDGE_SEEDS)
        self.uses_features = len(np.unique(problem.seeds[self.seed_rows])) > 1
        if self.uses_features:
            sample = luckiest(np.flatnonzero(self.has_features), self.luck, SCALE_ROWS)
            self.seed_points = shelf.put(self._rows(self.features, self.seed_rows))
            self.sample, self.smoothed_sample = (
                self._rows(blocks, sample) for blocks in (self.features, self.smoothed)
            )

    def guide(self, lesson: Lesson) -> np.ndarray:
        """Return the discriminant projection that guides the metric."""
        return fit_guide(self._moments(self.features, lesson), self.sample)

    def fit(
        self, graph: Laplacian, lessons: Sequence[Lesson], guide: np.ndarray | None, shelf: Shelf
    ) -> list[Learners]:
        """Return the learners of each lesson. The graph's solves (I − a·D^-½WD^-½) F = D^-½Y, unit mass per class."""
        problem, classes, systems, sources = self.problem, self.problem.classes, [], []
        for lesson in lessons:
            taught = lesson.labels >= 0
            mass = np.bincount(lesson.labels[taught], lesson.weights[taught], classes)
            strengths = (lesson.weights / np.maximum(mass, 1e-9)[lesson.labels]).astype(problem.settings.dtype)
            sources.append(PointSources.of(lesson.labels, strengths, self.bounds, shelf))
            systems.append(
                graph.system(graph.degrees.get() / REACH, sources[-1], classes, problem.settings.tolerance, shelf)
            )
        models: list = [None] * (2 * len(lessons))
        if self.uses_features:
            fits = [fit for lesson in lessons for fit in self._fits(lesson, guide)]
            models = self.work.map(lambda fit: fit(), fits)
        return [
            Learners(
                self.bounds, potentials, source, graph.degrees, self.features, self.smoothed, *models[2 * i : 2 * i + 2]
            )
            for i, (potentials, source) in enumerate(zip(solve(self.work, systems, shelf), sources, strict=True))
        ]

    def _fits(self, lesson: Lesson, guide: np.ndarray | None) -> list[partial]:
        kept, points, classes = lesson.is_seed[self.seed_rows], self.seed_points, self.problem.classes
        labels, weights = lesson.labels[self.seed_rows[kept]], lesson.weights[self.seed_rows[kept]]
        return [
            partial(fit_discriminant, self._moments(self.smoothed, lesson), self.smoothed_sample),
            partial(lambda: fit_ridge(points.get()[kept], labels, weights, classes, guide)),
        ]

    def _moments(self, blocks: list[Ref], lesson: Lesson) -> Moments:
        """Sum over the seeds and a sample of each class's learned rows, weighted to stand for them all."""
        classes, dtype = self.problem.classes, self.problem.settings.dtype
        taught = np.flatnonzero((lesson.labels >= 0) & self.has_features)
        labels, quota = lesson.labels[taught], max(MOMENT_ROWS / classes, MOMENT_ROWS_PER_CLASS)
        strata = 2 * labels.astype(int) + lesson.is_seed[taught]
        chances = np.minimum(quota / np.maximum(np.bincount(strata), 1), 1)[strata]
        kept = self.luck[taught] < chances
        rows, labels, weights = taught[kept], labels[kept], (lesson.weights[taught] / chances)[kept]
        cuts = spans(np.searchsorted(rows, self.bounds).tolist())
        parts = [(rows[cut] - start, labels[cut], weights[cut]) for cut, start in zip(cuts, self.bounds, strict=False)]

        def block_moments(block: Ref, part: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Moments:
            return Moments.of(block.get()[part[0]].astype(dtype), part[1], part[2], classes)

        return reduce(add, self.work.map(block_moments, blocks, parts))

    def _rows(self, blocks: list[Ref], rows: np.ndarray) -> np.ndarray:
        return take(self.work, lambda block: blocks[block].get(), self.bounds, rows).astype(self.problem.settings.dtype)


def luckiest(rows: np.ndarray, luck: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` of `rows`, ascending, chosen at random."""
    return rows if len(rows) <= count else np.sort(rows[np.argpartition(luck[rows], count)[:count]])
