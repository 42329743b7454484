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
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.graph.laplacian import combine, laplacian_system
from dist_smmcl.graph.right_sides import OneHotRightSide
from dist_smmcl.learners.kernel_ridge import StoredRidge, fit_ridge
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.projection import Moments, fit_projection
from dist_smmcl.store import ArrayWriter, Ref

STEPS_PER_SQUARED_HOP, FEWEST_STEPS, NEAR_STEPS, MOST_STEPS = 5, 10, 80, 1000
DOUBT = 0.003
"""The probability, spread over all classes, that is added before a logarithm, so that no learner has a veto."""
GUIDE_ROWS, GUIDE_ROWS_PER_CLASS = 20_000, 100
RIDGE_SEEDS, SCALE_ROWS, CHUNK_ROWS = 40_000, 1000, 512


@dataclass(frozen=True)
class TrainingLabels:
    """What learners learn from: a class (or -1) and a weight for each position."""

    labels: np.ndarray
    weights: np.ndarray
    is_seed: np.ndarray

    @classmethod
    def of_seeds(cls, seeds: np.ndarray, prior_weights: np.ndarray | None = None) -> TrainingLabels:
        weights = (seeds >= 0).astype(np.float32)
        return cls(
            seeds.copy(),
            weights if prior_weights is None else np.where(prior_weights > 0, prior_weights, weights),
            seeds >= 0,
        )


@dataclass(frozen=True)
class Walk:
    """How far labels travel. A random walk needs about h² steps to get h hops away from the seeds."""

    damping: float
    """a, the chance of one step more."""
    tolerance: float
    nearness: float
    """Falls below 1 where rows are many hops from any seed, so that the ridge model would only extrapolate."""

    @classmethod
    def of(cls, problem: Problem) -> Walk:
        steps = min(max(STEPS_PER_SQUARED_HOP * problem.hops.mean_hops**2, FEWEST_STEPS), MOST_STEPS)
        nearness = min(NEAR_STEPS / steps, 1)
        return cls(1 - 1 / steps, problem.settings.tolerance * nearness**2, nearness)


@dataclass(frozen=True)
class Learners:
    """Fitted learners, small enough to send to a task: the kernel ridge, then one for each graph."""

    bounds: list[int]
    features: list[Ref]
    ridge: StoredRidge | None
    walk: Walk
    right_side: OneHotRightSide
    potentials: list[Solution]
    degrees: list[Ref]

    def score(self, block: int, rows: np.ndarray | None = None) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        """Yield, a few at a time, `rows` of a block, their scores (learners, rows, classes) and the mass they got."""
        potentials = [[column[block].get() for column in solution.pieces] for solution in self.potentials]
        degrees = [ref.get()[self.bounds[block] : self.bounds[block + 1]] for ref in self.degrees]
        labels, strengths = self.right_side.labels[block].get(), self.right_side.strengths[block].get()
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
                received[own, labels[at][own]] -= self.walk.damping * strengths[at][own] / degree[at][own]
                mass = np.maximum(received, 0, out=received).sum(1)
                received /= np.maximum(mass, 1e-30)[:, None]
                np.log(np.add(received, DOUBT / classes, out=received), out=received)
                total += mass
            yield at, scores, total


class Ensemble:
    """Fits learners to lessons on one problem."""

    def __init__(self, work: Workspace, problem: Problem, writer: ArrayWriter) -> None:
        self.work, self.problem, self.bounds, self.random_keys = (
            work,
            problem,
            problem.dataset.bounds,
            problem.random_keys(),
        )
        self.features, self.has_features = problem.dataset.features, problem.dataset.present().any(1)
        self.seed_rows = draw(np.flatnonzero((problem.seeds >= 0) & self.has_features), self.random_keys, RIDGE_SEEDS)
        self.uses_features = len(np.unique(problem.seeds[self.seed_rows])) > 1
        if self.uses_features:
            features, sample = self.features, draw(np.flatnonzero(self.has_features), self.random_keys, SCALE_ROWS)
            points = take(work, lambda block: features[block].get(), self.bounds, np.append(sample, self.seed_rows))
            self.sample, self.seed_points = points[: len(sample)], writer.put(points[len(sample) :])

    def fit(
        self,
        graph: Adjacency,
        trainings: Sequence[TrainingLabels],
        projection: np.ndarray | None,
        writer: ArrayWriter,
        ridge: StoredRidge | None = None,
    ) -> list[Learners]:
        """Return the learners of each lesson. The graph's solves (I − a·D^-½WD^-½) F = D^-½Y, unit mass per class.

        A `ridge` that is given is not fitted again.
        """
        problem, given, walk = self.problem, self.problem.dataset.given, Walk.of(self.problem)
        # Given edges also get a learner of their own, so that weak features cannot drown them.
        graphs = [graph, combine(self.work, given, writer)] if given and problem.dataset.names else [graph]
        systems, right_side = [], []
        for training in trainings:
            taught = training.labels >= 0
            mass = np.bincount(training.labels[taught], training.weights[taught], problem.classes)
            strengths = training.weights / np.maximum(mass, 1e-9).astype(problem.settings.dtype)[training.labels]
            right_side.append(OneHotRightSide.of(training.labels, strengths, self.bounds, writer))
            for each in graphs:
                diagonal = each.degrees.get() / walk.damping
                systems.append(
                    laplacian_system(each, diagonal, right_side[-1], problem.classes, walk.tolerance, writer)
                )
        with ThreadPoolExecutor(1) as beside:  # a ridge fit is one task, which alone would leave workers idle
            ridges = beside.submit(
                lambda: [ridge] * len(trainings) if ridge else self._ridges(trainings, projection, writer)
            )
            potentials, degrees = iter(solve(self.work, systems, writer)), [each.degrees for each in graphs]
        return [
            Learners(self.bounds, self.features, model, walk, side, [next(potentials) for _ in graphs], degrees)
            for side, model in zip(right_side, ridges.result(), strict=True)
        ]

    def projection(self, training: TrainingLabels) -> np.ndarray:
        """Fit the guide on the seeds and a sample of each class's learned rows, weighted to stand for them all."""
        classes, taught = self.problem.classes, np.flatnonzero((training.labels >= 0) & self.has_features)
        labels, quota = training.labels[taught], max(GUIDE_ROWS / classes, GUIDE_ROWS_PER_CLASS)
        strata = 2 * labels + training.is_seed[taught]
        chances = np.minimum(quota / np.maximum(np.bincount(strata), 1), 1).astype(np.float32)[strata]
        kept = self.random_keys[taught] < chances
        rows, labels, weights = taught[kept], labels[kept], training.weights[taught[kept]] / chances[kept]
        blocks = zip(by_block(rows, self.bounds), self.bounds, strict=False)
        parts = [(rows[own] - start, labels[own], weights[own]) for own, start in blocks]
        moments = self.work.map(
            lambda block, part: Moments.of(block.get()[part[0]], part[1], part[2], classes), self.features, parts
        )
        return fit_projection(reduce(add, moments), self.sample)

    def _ridges(
        self, trainings: Sequence[TrainingLabels], projection: np.ndarray | None, writer: ArrayWriter
    ) -> Sequence[StoredRidge | None]:
        if not self.uses_features:
            return [None] * len(trainings)
        rows, points, classes = self.seed_rows, self.seed_points, self.problem.classes
        tasks = [(each.is_seed[rows], each.labels[rows], each.weights[rows]) for each in trainings]

        def fit(kept: np.ndarray, labels: np.ndarray, weights: np.ndarray, map_parts: Any = map) -> StoredRidge:
            return fit_ridge(points.get()[kept], labels[kept], weights[kept], classes, projection, map_parts).written(
                writer
            )

        if len(trainings) == 1 and self.work.engine.client is None:  # threads share the seeds, and so can share the fit
            return [fit(*tasks[0], self.work.map)]
        return self.work.map(fit, *zip(*tasks, strict=True))


def draw(rows: np.ndarray, random_keys: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` of `rows`, ascending, chosen at random."""
    return rows if len(rows) <= count else np.sort(rows[np.argpartition(random_keys[rows], count)[:count]])
