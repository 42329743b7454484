"""Laplace learning, Poisson learning and LGC: one solve on one graph, with no curriculum."""

from collections.abc import Callable

import numpy as np

from dist_smmcl.cluster.blocks import stored
from dist_smmcl.cluster.solve import solve
from dist_smmcl.cluster.system import System
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Round, Summary
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.graph.hops import components
from dist_smmcl.graph.laplacian import damped_degrees, exact_degrees, laplacian_system
from dist_smmcl.graph.right_sides import BalancedRightSide, OneHotRightSide
from dist_smmcl.learners.harmonic import harmonic_system
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.protocol import TrainingLabels
from dist_smmcl.learners.scores import Scores, kept_classes, normalised
from dist_smmcl.store import ArrayWriter

type SystemBuilder = Callable[[Workspace, Problem, Adjacency, ArrayWriter], System]


def propagate(work: Workspace, problem: Problem, system: SystemBuilder, writer: ArrayWriter) -> Round:
    """Solve one system on the graph of all views."""
    kept = kept_classes(problem.dataset.size, problem.classes)
    with work.scratch() as scratch:
        graph = problem.graphs.combined(work, scratch)
        (solution,) = solve(work, [system(work, problem, graph, scratch)], scratch)
        scores = work.map(
            lambda block: Scores.of(normalised(solution.block(block)), kept, writer), range(len(graph.weights))
        )
    admitted = stored(work, problem.cut(problem.seeds).map(lambda seeds: (seeds < 0).astype(np.int32)), writer)
    return Round(1, True, scores, admitted, [], Summary(cg_iterations=solution.iterations))


def laplace(work: Workspace, problem: Problem, graph: Adjacency, writer: ArrayWriter) -> System:
    """L_UU F = W_UL Y (Zhu, Ghahramani and Lafferty, 2003)."""
    seeds = TrainingLabels.of_seeds(problem.seeds)
    return harmonic_system(work, graph, seeds, problem.classes, problem.settings.tolerance, writer)


def poisson(work: Workspace, problem: Problem, graph: Adjacency, writer: ArrayWriter) -> System:
    """L F = Y − Ȳ on the seeds, Ȳ the mean label in their component (Calder et al., 2020)."""
    degrees, parts = exact_degrees(work, graph), work.call(lambda: components(graph))
    shares = (problem.seeds >= 0).astype(degrees.dtype)
    right_side = BalancedRightSide.of(work, problem.seeds, problem.classes, parts, shares, graph.bounds, writer)
    diagonal = stored(work, problem.cut(degrees), writer)
    return laplacian_system(graph, diagonal, right_side, problem.classes, problem.settings.tolerance)


def lgc(work: Workspace, problem: Problem, graph: Adjacency, writer: ArrayWriter) -> System:
    """(I − a·D^-½WD^-½) F = Y, up to a factor per row (Zhou et al., 2004)."""
    right_side = OneHotRightSide.of(work, problem.cut(problem.seeds), graph.degrees.map(np.sqrt), writer)
    diagonal = damped_degrees(graph, problem.recipe.propagation.lgc_damping)
    return laplacian_system(graph, diagonal, right_side, problem.classes, problem.settings.tolerance)
