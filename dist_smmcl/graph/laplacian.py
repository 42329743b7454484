"""A graph's Laplacian L = D − W: its linear systems, and sums of graphs."""

from collections.abc import Callable, Sequence

import numpy as np

from dist_smmcl.cluster.blocks import summed
from dist_smmcl.cluster.solve import Solution, solve
from dist_smmcl.cluster.system import NormalisedSystem, System
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.adjacency import Adjacency, put_rows
from dist_smmcl.store import ArrayWriter, Ref, SparseRef, Vector


def laplacian_system(
    graph: Adjacency, diagonal: Vector, right_side: Callable[[int, slice], np.ndarray], columns: int, tolerance: float
) -> System:
    """Return (diag(`diagonal`) − W) X = B, on the rows where `diagonal` is not zero, in that vector's precision."""
    return System(graph.weights, graph.bounds, diagonal.map(_scale), right_side, columns, tolerance)


def damped_degrees(graph: Adjacency, damping: float) -> Vector:
    """Return the diagonal of the system for a walk that takes each further step with the chance `damping`."""
    return graph.degrees.map(lambda degrees: degrees / damping)


class NormalisedLaplacian:
    """I − S, which is diag(`diagonal`) − W scaled to a unit diagonal, on the rows where `diagonal` is not zero."""

    def __init__(self, work: Workspace, graph: Adjacency, diagonal: np.ndarray, writer: ArrayWriter) -> None:
        self.work, self.graph, self.diagonal, self.writer = work, graph, diagonal, writer
        self.scale = writer.put(_scale(diagonal))

    def apply(
        self, matrix: Callable[[int, slice], np.ndarray], columns: int, power: int = 0, tolerance: float = np.inf
    ) -> Solution:
        """Return the `matrix` times a `power` of S and, given a `tolerance`, times (I − S)⁻¹."""
        system = NormalisedSystem(self.graph.weights, self.graph.bounds, self.scale, matrix, columns, tolerance, power)
        return solve(self.work, [system], self.writer)[0]


def rough_tolerance(settings: Settings) -> float:
    """Return the tolerance of solves whose error enters a result only squared, or beside a larger one."""
    return settings.tolerance**0.5


def _scale(diagonal: np.ndarray) -> np.ndarray:
    return np.divide(1, np.sqrt(diagonal), out=np.zeros_like(diagonal), where=diagonal > 0)


def exact_degrees(work: Workspace, graph: Adjacency) -> np.ndarray:
    """Return D in float64, for solves with the singular L: its least eigenvalues drown in float32's rounding."""
    return np.concatenate(work.map(lambda block: block.get().astype(float).sum(1), graph.weights))


def combine(work: Workspace, graphs: Sequence[Adjacency], writer: ArrayWriter) -> Adjacency:
    """Return the sum of graphs, each scaled to the total weight of the first, under the first one's name."""
    first = graphs[0]
    if len(graphs) == 1:
        return first
    totals = [graph.degrees.map(lambda degrees: degrees.sum(dtype=float)) for graph in graphs]
    volumes = [float(summed(work, each)) or 1.0 for each in totals]
    factors = [volumes[0] / volume for volume in volumes]

    def add_block(block: int) -> tuple[SparseRef, Ref]:
        weights = sum(graph.weights[block].get() * factor for graph, factor in zip(graphs, factors, strict=True))
        return put_rows(writer, first.name, block, first.bounds, weights)

    return Adjacency.of(first.name, first.bounds, work.map(add_block, range(len(first.weights))), first.quality)
