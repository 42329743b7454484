"""The geometry of a later round: the features beside an LDA projection that is fitted on the learned rows."""

from functools import reduce
from operator import add

import numpy as np
from msgspec import Struct

from dist_smmcl.cluster.blocks import by_block
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.graph.build import graph_of
from dist_smmcl.graph.distances import closest, neighbour_distances
from dist_smmcl.graph.laplacian import combine
from dist_smmcl.graph.weights import gaussian_weights
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.protocol import Geometry, TrainingLabels
from dist_smmcl.linalg.lda import LDA, Moments
from dist_smmcl.linalg.nystrom import Metric
from dist_smmcl.store import ArrayWriter, Ref

LEAST_SCATTER = 0.02
"""Of a total variance of 1. It keeps the covariance definite when every class has one row."""


class StoredMetric(Struct, frozen=True):
    projection: Ref | None
    plain: float

    @classmethod
    def of(cls, metric: Metric, writer: ArrayWriter) -> StoredMetric:
        return cls(None if metric.projection is None else writer.put(metric.projection), metric.plain)

    def get(self) -> Metric:
        return Metric(None if self.projection is None else self.projection.get(), self.plain)


def projected_geometry(
    work: Workspace, problem: Problem, training: TrainingLabels, sample: np.ndarray, writer: ArrayWriter
) -> Geometry:
    """Fit the projection, and re-rank each row's known neighbours under it. `sample` has random rows' features."""
    dataset, neighbours, recipe = problem.dataset, problem.graphs.neighbours, problem.recipe.projection
    assert neighbours is not None
    lda = LDA.fit(
        _moments(work, problem, training), recipe.shrinkage, recipe.shrinkage * LEAST_SCATTER / sample.shape[1]
    )
    projection = lda.projection(recipe.width)
    # Where one class has nearly all the rows, the sample alone would make the others look like outliers.
    variance = max(*(float((rows @ projection).var(0).sum()) for rows in (sample, lda.means)), 1e-12)
    projection = np.ascontiguousarray(projection * (recipe.share / variance) ** 0.5, sample.dtype)
    bounds, count, decay = dataset.bounds, problem.settings.n_neighbors, problem.recipe.graph.decay

    def weigh(block: int) -> tuple[np.ndarray, np.ndarray]:
        squared = (1 - recipe.share) * neighbours.squared[block].get() + along[block].get()
        ids, squared = closest(neighbours.ids[block].get(), squared, count)
        return ids, gaussian_weights(squared, decay)

    with work.scratch() as scratch:
        projected = work.map(lambda block: scratch.put(block.get() @ projection), dataset.features)
        metric = 0, np.ones(projection.shape[1])
        along = neighbour_distances(work, projected, bounds, lambda block: neighbours.ids[block].get(), metric, scratch)
        reranked = graph_of(work, "projected", weigh, bounds, neighbours.quality, writer)
    return Geometry(combine(work, [reranked, *problem.graphs.further], writer), Metric(projection, 1 - recipe.share))


def _moments(work: Workspace, problem: Problem, training: TrainingLabels) -> Moments:
    """Sum over the seeds and a sample of each class's learned rows, weighted to stand for them all."""
    dataset, classes, recipe = problem.dataset, problem.classes, problem.recipe.projection
    taught = np.flatnonzero((training.labels >= 0) & dataset.present().any(1))
    labels = training.labels[taught]
    strata = 2 * labels + training.is_seed[taught]
    quota = max(recipe.rows / classes, recipe.rows_per_class)
    chances = np.minimum(quota / np.maximum(np.bincount(strata), 1), 1).astype(np.float32)[strata]
    kept = problem.keys[taught] < chances
    rows, labels = taught[kept], labels[kept]
    weights = training.weights[rows] / chances[kept]

    def block_moments(block: Ref, part: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Moments:
        own, labels, weights = part
        return Moments.of(block.get()[own], labels, weights, classes)

    blocks = zip(by_block(rows, dataset.bounds), dataset.bounds, strict=False)
    parts = [(rows[own] - start, labels[own], weights[own]) for own, start in blocks]
    return reduce(add, work.map(block_moments, dataset.features, parts))
