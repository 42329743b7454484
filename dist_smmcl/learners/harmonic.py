"""Harmonic propagation: a walk of any length, which ends at the first labelled row (Zhu, Ghahramani and Lafferty)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dist_smmcl.cluster.solve import solve
from dist_smmcl.cluster.system import System
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.graph.laplacian import laplacian_system
from dist_smmcl.graph.right_sides import OneHotRightSide, SparseRightSide
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.propagation import Potentials, VotePredictor
from dist_smmcl.learners.protocol import Geometry, TrainingLabels
from dist_smmcl.store import ArrayWriter, SparseRef


def harmonic_system(
    work: Workspace, graph: Adjacency, labels: np.ndarray, classes: int, tolerance: float, writer: ArrayWriter
) -> System:
    """Return L_UU F = W_UL Y, for the rows U whose label is -1."""
    rows, degrees = np.flatnonzero(labels >= 0), graph.degrees.get()
    one_hot = (np.ones(len(rows), degrees.dtype), (rows, labels[rows]))
    seeds = writer.put_sparse(sparse.csr_array(one_hot, (len(degrees), classes)))

    def right_block(weights: SparseRef) -> SparseRef:
        return writer.put_sparse((weights.get() @ seeds.get()).T.tocsr())

    right_side = SparseRightSide(work.map(right_block, graph.weights))
    return laplacian_system(graph, degrees * (labels < 0), right_side, classes, tolerance, writer)


@dataclass(frozen=True)
class Harmonic:
    """It starts from the seeds, on the data set's graph: a learned row would be a wall that nothing could revise."""

    work: Workspace
    problem: Problem

    def fit(self, trainings: Sequence[TrainingLabels], geometry: Geometry, writer: ArrayWriter) -> list[Potentials]:
        problem, graph, recipe = self.problem, self.problem.graphs.all[0], self.problem.recipe
        tolerance = min(problem.settings.tolerance, recipe.candidates.harmonic_tolerance)
        seeds = [np.where(training.is_seed, training.labels, np.int16(-1)) for training in trainings]
        systems = [harmonic_system(self.work, graph, each, problem.classes, tolerance, writer) for each in seeds]
        doubt, models = recipe.propagation.doubt, []
        for labels, solution in zip(seeds, solve(self.work, systems, writer), strict=True):
            # The solution is zero at a seed, to which this adds its own label.
            own = OneHotRightSide.of(labels, graph.degrees.get(), graph.bounds, writer)
            models.append(Potentials(solution, own, graph.degrees, graph.bounds, 1.0, doubt, VotePredictor(doubt)))
        return models
