"""The default learners: propagation over the joint graph, and kernel ridge regression on the seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from dist_smmcl.cluster.blocks import by_block, take
from dist_smmcl.cluster.solve import Solution, solve
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.guide import Moments, fit_guide
from dist_smmcl.curriculum.problem import Problem
from dist_smmcl.curriculum.ridge import Ridge, fit_ridge
from dist_smmcl.curriculum.sources import PointSources
from dist_smmcl.graph.laplacian import Laplacian
from dist_smmcl.store import Ref, Shelf

STEPS_PER_SQUARED_HOP, FEWEST_STEPS, MOST_STEPS = 5, 10, 1000
DOUBT = 0.003
"""The probability, spread over all classes, that is added before a logarithm, so that no learner has a veto."""
GUIDE_ROWS, GUIDE_ROWS_PER_CLASS = 20_000, 100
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
    persistence: float
    features: list[Ref]
    ridge: Ridge | None

    def score(self, block: int, rows: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for some `rows` of a block at a time, the scores (learners, rows, classes) and the mass received."""
        potentials, features = [column[block].get() for column in self.potentials.pieces], self.features[block].get()
        labels, strengths = self.sources.labels[block].get(), self.sources.strengths[block].get()
        degrees = self.degrees.get()[self.bounds[block] : self.bounds[block + 1]]
        for start in range(0, len(labels if rows is None else rows), CHUNK_ROWS):
            at = slice(start, start + CHUNK_ROWS) if rows is None else rows[start : start + CHUNK_ROWS]
            received = np.hstack([piece[at] for piece in potentials])
            scores = np.zeros((2, *received.shape), received.dtype)
            own = np.flatnonzero((labels[at] >= 0) & (degrees[at] > 0))  # a learned row does not vote for itself
            received[own, labels[at][own]] -= self.persistence * strengths[at][own] / degrees[at][own]
            mass = np.maximum(received, 0, out=received).sum(1)
            received /= np.maximum(mass, 1e-30)[:, None]
            np.log(np.add(received, DOUBT / received.shape[1], out=received), out=scores[0])
            if self.ridge is not None:
                scores[1] = self.ridge(features[at])
                scores[1, ~features[at].any(1)] = 0  # a row that only a graph knows
            yield scores, mass


class Classroom:
    """Fits learners to lessons on one problem."""

    def __init__(self, work: Workspace, problem: Problem, shelf: Shelf) -> None:
        self.work, self.problem, self.bounds, self.luck = work, problem, problem.dataset.bounds, problem.luck()
        self.features, self.has_features = problem.dataset.features, problem.dataset.present().any(1)
        self.seed_rows = luckiest(np.flatnonzero((problem.seeds >= 0) & self.has_features), self.luck, RIDGE_SEEDS)
        self.uses_features = len(np.unique(problem.seeds[self.seed_rows])) > 1
        if self.uses_features:
            features, sample = self.features, luckiest(np.flatnonzero(self.has_features), self.luck, SCALE_ROWS)
            points = take(work, lambda block: features[block].get(), self.bounds, np.append(sample, self.seed_rows))
            self.sample, self.seed_points = points[: len(sample)], shelf.put(points[len(sample) :])

    def fit(
        self, graph: Laplacian, lessons: Sequence[Lesson], guide: np.ndarray | None, shelf: Shelf
    ) -> list[Learners]:
        """Return the learners of each lesson. The graph's solves (I − a·D^-½WD^-½) F = D^-½Y, unit mass per class."""
        classes, settings, systems, sources = self.problem.classes, self.problem.settings, [], []
        persistence, tolerance = walk(self.problem)
        for lesson in lessons:
            taught = lesson.labels >= 0
            mass = np.bincount(lesson.labels[taught], lesson.weights[taught], classes)
            strengths = (lesson.weights / np.maximum(mass, 1e-9)[lesson.labels]).astype(settings.dtype)
            sources.append(PointSources.of(lesson.labels, strengths, self.bounds, shelf))
            systems.append(graph.system(graph.degrees.get() / persistence, sources[-1], classes, tolerance, shelf))
        fitted = zip(solve(self.work, systems, shelf), sources, self._ridges(lessons, guide), strict=True)
        return [
            Learners(self.bounds, potentials, source, graph.degrees, persistence, self.features, ridge)
            for potentials, source, ridge in fitted
        ]

    def guide(self, lesson: Lesson) -> np.ndarray:
        """Fit the guide on the seeds and a sample of each class's learned rows, weighted to stand for them all."""
        classes, taught = self.problem.classes, np.flatnonzero((lesson.labels >= 0) & self.has_features)
        labels, quota = lesson.labels[taught], max(GUIDE_ROWS / classes, GUIDE_ROWS_PER_CLASS)
        strata = 2 * labels.astype(int) + lesson.is_seed[taught]
        chances = np.minimum(quota / np.maximum(np.bincount(strata), 1), 1)[strata]
        kept = self.luck[taught] < chances
        rows, labels, weights = taught[kept], labels[kept], (lesson.weights[taught] / chances)[kept]
        blocks = zip(by_block(rows, self.bounds), self.bounds, strict=False)
        parts = [(rows[own] - start, labels[own], weights[own]) for own, start in blocks]
        moments = self.work.map(
            lambda block, part: Moments.of(block.get()[part[0]], part[1], part[2], classes), self.features, parts
        )
        return fit_guide(reduce(add, moments), self.sample)

    def _ridges(self, lessons: Sequence[Lesson], guide: np.ndarray | None) -> Sequence[Ridge | None]:
        if not self.uses_features:
            return [None] * len(lessons)
        rows, points, classes = self.seed_rows, self.seed_points, self.problem.classes
        return self.work.map(
            lambda kept, labels, weights: fit_ridge(points.get()[kept], labels[kept], weights[kept], classes, guide),
            *zip(*((each.is_seed[rows], each.labels[rows], each.weights[rows]) for each in lessons), strict=True),
        )


def walk(problem: Problem) -> tuple[float, float]:
    """Return a, the chance that a label walks one step further, and the tolerance of the solve.

    A random walk needs about h² steps to get h hops away, so walks are long where seeds are many hops apart.
    """
    steps = min(max(STEPS_PER_SQUARED_HOP * problem.reach.mean_hops**2, FEWEST_STEPS), MOST_STEPS)
    return 1 - 1 / steps, problem.settings.tolerance * min(50 / steps, 1) ** 1.5


def luckiest(rows: np.ndarray, luck: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` of `rows`, ascending, chosen at random."""
    return rows if len(rows) <= count else np.sort(rows[np.argpartition(luck[rows], count)[:count]])
