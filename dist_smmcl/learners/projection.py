"""The geometry of a later round: the features beside an LDA projection that is fitted on the learned rows."""

from functools import reduce
from operator import add

import numpy as np
from msgspec import Struct

from dist_smmcl.cluster.blocks import stored
from dist_smmcl.cluster.memory import release_freed
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.graph.build import graph_of
from dist_smmcl.graph.distances import neighbour_distances
from dist_smmcl.graph.laplacian import combine
from dist_smmcl.graph.weights import gaussian_edges
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.protocol import Geometry, TrainingLabels
from dist_smmcl.linalg.lda import LDA, Moments
from dist_smmcl.linalg.nystrom import Metric
from dist_smmcl.store import ArrayWriter, Ref, Vector
from dist_smmcl.store.parcels import Parcel, put_parcels, unpack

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

    def rank(block: int, along: np.ndarray) -> Parcel:
        squared = (1 - recipe.share) * neighbours.squared[block].get() + along[0]
        return put_parcels(scratch, [gaussian_edges(neighbours.ids[block].get(), squared, count, decay)])[0]

    with work.scratch() as scratch:
        projected = stored(work, Vector(dataset.features).map(lambda points: points @ projection), scratch).blocks
        lists = neighbour_distances(work, projected, bounds, neighbours.ids, [slice(0, projection.shape[1])], rank)
        del projected
        reranked = graph_of(work, "projected", lambda block: unpack(lists[block]), bounds, neighbours.quality, writer)
    release_freed()
    return Geometry(combine(work, [reranked, *problem.graphs.further], writer), Metric(projection, 1 - recipe.share))


def _moments(work: Workspace, problem: Problem, training: TrainingLabels) -> Moments:
    """Sum over the seeds and a sample of each class's learned rows, weighted to stand for them all."""
    dataset, classes, recipe = problem.dataset, problem.classes, problem.recipe.projection
    learned = np.zeros(classes, int) if training.learned is None else training.learned.counts
    sizes = np.column_stack([learned, np.bincount(training.labels, minlength=classes)])
    quota = max(recipe.rows / classes, recipe.rows_per_class)
    chances = np.minimum(quota / np.maximum(sizes, 1), 1).astype(np.float32)

    def block_moments(points: Ref, *vectors: Ref) -> Moments:
        labels, weights, seeds, keys, present = (each.get() for each in vectors)
        own = chances[labels, (seeds >= 0).view(np.uint8)]
        rows = np.flatnonzero((labels >= 0) & (keys <= own) & present.any(1))
        return Moments.of(points.get()[rows], labels[rows], weights[rows] / own[rows], classes)

    bounds, keys = dataset.bounds, dataset.random_keys(problem.settings.random_state)
    vectors = *training.by_position(bounds), training.seed_vector(bounds), keys, dataset.present()
    return reduce(add, work.map(block_moments, dataset.features, *(each.blocks for each in vectors)))
