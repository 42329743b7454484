"""Support: how much seed mass reaches each row. It is low in a class that has no seed."""

import numpy as np

from dist_smmcl.cluster.solve import solve
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import SupportRecipe
from dist_smmcl.graph.laplacian import laplacian_system
from dist_smmcl.graph.right_sides import OneHotRightSide
from dist_smmcl.learners.problem import Problem

TOLERANCE = 1e-3


def hedged(probabilities: np.ndarray, support: np.ndarray, classes: int, recipe: SupportRecipe) -> np.ndarray:
    """Spread some of a row's probability over all classes where its support is low: its own may have no seed."""
    doubt = (recipe.most_doubt * np.exp(-support / recipe.low)).reshape(-1, *[1] * (probabilities.ndim - 1))
    return np.where(probabilities > 0, (1 - doubt) * probabilities + doubt / classes, 0)


def measure_support(work: Workspace, problem: Problem) -> np.ndarray:
    """Spread one unit of mass per class from the seeds, and return what each position gets; 1 is the average."""
    seeds, is_seed = problem.seeds, problem.seeds >= 0
    strengths = np.zeros(len(seeds), problem.settings.dtype)
    strengths[is_seed] = 1 / np.bincount(seeds[is_seed])[seeds[is_seed]]
    with work.scratch() as writer:
        graph = problem.graphs.combined(work, writer)
        right_side = OneHotRightSide.of(is_seed - np.int16(1), strengths, graph.bounds, writer)
        (solution,) = solve(
            work,
            [
                laplacian_system(
                    graph, graph.degrees.get() / problem.recipe.support.damping, right_side, 1, TOLERANCE, writer
                )
            ],
            writer,
        )
        potentials = np.concatenate(work.map(lambda block: solution.block(block)[:, 0], range(len(graph.weights))))
        mass = np.maximum(potentials, 0) * np.sqrt(graph.degrees.get())
    return (mass / (mass.mean() or 1)).astype(np.float32)
