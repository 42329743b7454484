"""The default learners: propagation over the joint graph, and kernel ridge regression on the seeds."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from dist_smmcl.cluster.blocks import by_block, take
from dist_smmcl.cluster.solve import Solution, solve
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.adjacency import Laplacian
from dist_smmcl.graph.laplacian import combine, laplacian_system
from dist_smmcl.graph.right_sides import PointSources
from dist_smmcl.learners.kernel_ridge import ShelvedRidge, fit_ridge
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.projection import Moments, fit_guide
from dist_smmcl.store import Ref, Shelf

STEPS_PER_SQUARED_HOP, FEWEST_STEPS, NEAR_STEPS, MOST_STEPS = 5, 10, 80, 1000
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
    def of_seeds(cls, seeds: np.ndarray, soft: np.ndarray | None = None) -> Lesson:
        weights = (seeds >= 0).astype(np.float32)
        return cls(seeds.copy(), weights if soft is None else np.where(soft > 0, soft, weights), seeds >= 0)


@dataclass(frozen=True)
class Walk:
    """How far labels travel. A random walk needs about h² steps to get h hops away from the seeds."""

    persistence: float
    """a, the chance of one step more."""
    tolerance: float
    nearness: float
    """Falls below 1 where rows are many hops from any seed, so that the ridge model would only extrapolate."""

    @classmethod
    def of(cls, problem: Problem) -> Walk:
        steps = min(max(STEPS_PER_SQUARED_HOP * problem.reach.mean_hops**2, FEWEST_STEPS), MOST_STEPS)
        nearness = min(NEAR_STEPS / steps, 1)
        return cls(1 - 1 / steps, problem.settings.tolerance * nearness**2, nearness)


@dataclass(frozen=True)
class Learners:
    """Fitted learners, small enough to send to a task: the kernel ridge, then one for each graph."""

    bounds: list[int]
    features: list[Ref]
    ridge: ShelvedRidge | None
    walk: Walk
    sources: PointSources
    potentials: list[Solution]
    degrees: list[Ref]

    def score(self, block: int, rows: np.ndarray | None = None) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        """Yield, a few at a time, `rows` of a block, their scores (learners, rows, classes) and the mass they got."""
        potentials = [[column[block].get() for column in solution.pieces] for solution in self.potentials]
        degrees = [ref.get()[self.bounds[block] : self.bounds[block + 1]] for ref in self.degrees]
        labels, strengths = self.sources.labels[block].get(), self.sources.strengths[block].get()
        features, classes = self.features[block].get(), sum(piece.shape[1] for piece in potentials[0])
        ridge = None if self.ridge is None else self.ridge.get()
        for start in range(0, len(labels if rows is None else rows), CHUNK_ROWS):
            at = slice(start, start + CHUNK_ROWS) if rows is None else rows[start : start + CHUNK_ROWS]
            scores = np.zeros((1 + len(degrees), len(labels[at]), classes), features.dtype)
            if ridge is not None:
                np.multiply(ridge(features[at]), self.walk.nearness, out=scores[0])
                scores[0, ~features[at].any(1)] = 0  # a row that only a graph knows
            total = np.zeros(scores.shape[1], scores.dtype)
            for pieces, degree, received in zip(potentials, degrees, scores[1:], strict=True):
                np.concatenate([piece[at] for piece in pieces], 1, out=received)
                own = np.flatnonzero((labels[at] >= 0) & (degree[at] > 0))  # a learned row does not vote for itself
                received[own, labels[at][own]] -= self.walk.persistence * strengths[at][own] / degree[at][own]
                mass = np.maximum(received, 0, out=received).sum(1)
                received /= np.maximum(mass, 1e-30)[:, None]
                np.log(np.add(received, DOUBT / classes, out=received), out=received)
                total += mass
            yield at, scores, total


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
        self,
        graph: Laplacian,
        lessons: Sequence[Lesson],
        guide: np.ndarray | None,
        shelf: Shelf,
        ridge: ShelvedRidge | None = None,
    ) -> list[Learners]:
        """Return the learners of each lesson. The graph's solves (I − a·D^-½WD^-½) F = D^-½Y, unit mass per class.

        A `ridge` that is given is not fitted again.
        """
        problem, given, walk = self.problem, self.problem.dataset.given, Walk.of(self.problem)
        # Given edges also get a learner of their own, so that weak features cannot drown them.
        graphs = [graph, combine(self.work, given, shelf)] if given and problem.dataset.names else [graph]
        systems, sources = [], []
        for lesson in lessons:
            taught = lesson.labels >= 0
            mass = np.bincount(lesson.labels[taught], lesson.weights[taught], problem.classes)
            strengths = lesson.weights / np.maximum(mass, 1e-9).astype(problem.settings.dtype)[lesson.labels]
            sources.append(PointSources.of(lesson.labels, strengths, self.bounds, shelf))
            for each in graphs:
                diagonal = each.degrees.get() / walk.persistence
                systems.append(laplacian_system(each, diagonal, sources[-1], problem.classes, walk.tolerance, shelf))
        with ThreadPoolExecutor(1) as beside:  # a ridge fit is one task, which alone would leave workers idle
            ridges = beside.submit(lambda: [ridge] * len(lessons) if ridge else self._ridges(lessons, guide, shelf))
            potentials, degrees = iter(solve(self.work, systems, shelf)), [each.degrees for each in graphs]
        return [
            Learners(self.bounds, self.features, model, walk, source, [next(potentials) for _ in graphs], degrees)
            for source, model in zip(sources, ridges.result(), strict=True)
        ]

    def guide(self, lesson: Lesson) -> np.ndarray:
        """Fit the guide on the seeds and a sample of each class's learned rows, weighted to stand for them all."""
        classes, taught = self.problem.classes, np.flatnonzero((lesson.labels >= 0) & self.has_features)
        labels, quota = lesson.labels[taught], max(GUIDE_ROWS / classes, GUIDE_ROWS_PER_CLASS)
        strata = 2 * labels + lesson.is_seed[taught]
        chances = np.minimum(quota / np.maximum(np.bincount(strata), 1), 1).astype(np.float32)[strata]
        kept = self.luck[taught] < chances
        rows, labels, weights = taught[kept], labels[kept], lesson.weights[taught[kept]] / chances[kept]
        blocks = zip(by_block(rows, self.bounds), self.bounds, strict=False)
        parts = [(rows[own] - start, labels[own], weights[own]) for own, start in blocks]
        moments = self.work.map(
            lambda block, part: Moments.of(block.get()[part[0]], part[1], part[2], classes), self.features, parts
        )
        return fit_guide(reduce(add, moments), self.sample)

    def _ridges(
        self, lessons: Sequence[Lesson], guide: np.ndarray | None, shelf: Shelf
    ) -> Sequence[ShelvedRidge | None]:
        if not self.uses_features:
            return [None] * len(lessons)
        rows, points, classes = self.seed_rows, self.seed_points, self.problem.classes
        tasks = [(each.is_seed[rows], each.labels[rows], each.weights[rows]) for each in lessons]

        def fit(kept: np.ndarray, labels: np.ndarray, weights: np.ndarray, map_parts: Any = map) -> ShelvedRidge:
            return fit_ridge(points.get()[kept], labels[kept], weights[kept], classes, guide, map_parts).shelved(shelf)

        if len(lessons) == 1 and self.work.engine.client is None:  # threads share the seeds, and so can share the fit
            return [fit(*tasks[0], self.work.map)]
        return self.work.map(fit, *zip(*tasks, strict=True))


def luckiest(rows: np.ndarray, luck: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` of `rows`, ascending, chosen at random."""
    return rows if len(rows) <= count else np.sort(rows[np.argpartition(luck[rows], count)[:count]])
