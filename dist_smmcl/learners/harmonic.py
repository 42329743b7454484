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
from dist_smmcl.linalg.subset import Subset
from dist_smmcl.store import ArrayWriter, Ref, SparseRef, Vector


def harmonic_system(
    work: Workspace, graph: Adjacency, seeds: TrainingLabels, classes: int, tolerance: float, writer: ArrayWriter
) -> System:
    """Return L_UU F = W_UL Y, for the rows U that are no seeds."""
    rows, labels = writer.put(seeds.rows), writer.put(seeds.labels)

    def right_block(block: SparseRef, degrees: Ref, own: Ref) -> tuple[SparseRef, Ref]:
        weights = block.get()
        numbers = Subset(weights.shape[1], [rows.get()]).numbers(weights.indices)
        edges = np.flatnonzero(numbers >= 0)
        places = labels.get()[numbers[edges]], np.searchsorted(weights.indptr, edges, "right") - 1
        transposed = sparse.csr_array((weights.data[edges], places), (classes, weights.shape[0]))
        return writer.put_sparse(transposed), writer.put(degrees.get() * (own.get() < 0))

    blocks = work.map(right_block, graph.weights, graph.degrees.blocks, seeds.seed_vector(graph.bounds).blocks)
    sides, diagonal = (list(each) for each in zip(*blocks, strict=True))
    return laplacian_system(graph, Vector(diagonal), SparseRightSide(sides), classes, tolerance)


@dataclass(frozen=True)
class Harmonic:
    """It starts from the seeds, on the data set's graph: a learned row would be a wall that nothing could revise."""

    work: Workspace
    problem: Problem

    def fit(self, trainings: Sequence[TrainingLabels], geometry: Geometry, writer: ArrayWriter) -> list[Potentials]:
        problem, graph, recipe = self.problem, self.problem.graphs.all[0], self.problem.recipe
        tolerance = min(problem.settings.tolerance, recipe.candidates.harmonic_tolerance)
        systems = [harmonic_system(self.work, graph, each, problem.classes, tolerance, writer) for each in trainings]
        doubt, models = recipe.propagation.doubt, []
        for training, solution in zip(trainings, solve(self.work, systems, writer), strict=True):
            # The solution is zero at a seed, to which this adds its own label.
            own = OneHotRightSide.of(self.work, training.seed_vector(graph.bounds), graph.degrees, writer)
            models.append(
                Potentials(solution, slice(0, problem.classes), own, graph.degrees, 1.0, doubt, VotePredictor(doubt))
            )
        return models
