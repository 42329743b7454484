"""The published teacher of one graph (Eqs. 1–5), by sparse solves."""

import numpy as np

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.solve import Solution, solve
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.curriculum.diagonal import inverse_diagonal
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.graph.hops import components
from dist_smmcl.graph.laplacian import exact_degrees, laplacian_system
from dist_smmcl.graph.right_sides import BalancedRightSide
from dist_smmcl.linalg.top import top_columns
from dist_smmcl.store import ArrayWriter

EXACT_SOLVES = 2
"""Learned rows get an exact diagonal while that costs no more than this many solves with probes."""


class PaperTeacher:
    """`labels` holds the class of each learned row, and -1 elsewhere."""

    def __init__(self, work: Workspace, graph: Adjacency, classes: int, settings: Settings) -> None:
        self.work, self.graph, self.classes, self.settings = work, graph, classes, settings
        self.recipe = settings.recipe.curriculum
        self.degrees = exact_degrees(work, graph)
        self.components = work.call(lambda: components(graph))
        self.diagonal = inverse_diagonal(work, graph, self.degrees, settings, self.components)

    def difficulty(self, labels: np.ndarray) -> np.ndarray:
        """Return R = H + 1/M (Eq. 5); infinite where no learned row shares the row's component."""
        margin = self.margin(labels)
        return np.where(
            np.isnan(margin), np.inf, self.reliability(labels) + 1 / np.maximum(margin, self.recipe.least_margin)
        )

    def reliability(self, labels: np.ndarray) -> np.ndarray:
        """Return H (Eq. 1): the diagonal of (L + I/100)⁻¹ over the unlearned rows."""
        return inverse_diagonal(
            self.work,
            self.graph,
            (self.graph.degrees.get() + self.recipe.prior_precision) * (labels < 0),
            self.settings,
        )

    def margin(self, labels: np.ndarray) -> np.ndarray:
        """Return M (Eqs. 2–4): infinite with one class in the row's component, and NaN with none.

        The mean commute time to class C is G_ii − 2(G·1_C)_i/|C| + mean_{j∈C} G_jj, over C's members in the
        component, for G a generalised inverse of L. The first term cancels in the margin.
        """
        labels = np.where(self.degrees > 0, labels, -1)
        diagonal = self._diagonal(np.flatnonzero(labels >= 0))
        with self.work.scratch() as writer:
            right_side, potentials = self._potentials(labels, self.classes, writer)
            totals = writer.put_sparse(right_side.totals(labels, diagonal))

            def block_margin(block: int) -> np.ndarray:
                component = right_side.sinks.labels[block].get()
                counts, sums = (table.get()[component].toarray() for table in (right_side.counts, totals))
                nearness = np.full(counts.shape, -np.inf)
                np.divide(2 * potentials.block(block) - sums, counts, out=nearness, where=counts > 0)
                first, second = top_columns(nearness, 2)[1].T
                with np.errstate(invalid="ignore"):
                    return first - second

            return np.concatenate(self.work.map(block_margin, range(len(self.graph.weights))))

    def _diagonal(self, learned: np.ndarray) -> np.ndarray:
        """Return diag G: exact on the learned rows while they are too few for its noise to average out."""
        diagonal, step = self.diagonal.copy(), self.settings.probes
        if len(learned) > EXACT_SOLVES * step or step >= len(self.degrees):
            return diagonal
        for start in range(0, len(learned), step):
            rows, labels = learned[start : start + step], np.full(len(self.degrees), -1)
            labels[rows] = np.arange(len(rows))
            with self.work.scratch() as writer:
                potentials = self._potentials(labels, len(rows), writer)[1]
                diagonal[rows] = take(self.work, potentials.block, self.graph.bounds, rows).diagonal()
        return diagonal

    def _potentials(self, labels: np.ndarray, count: int, writer: ArrayWriter) -> tuple[BalancedRightSide, Solution]:
        """Return G·1_C for each of `count` labels."""
        right_side = BalancedRightSide.of(labels, count, self.components, self.degrees, self.graph.bounds, writer)
        system = laplacian_system(self.graph, self.degrees, right_side, count, self.settings.tolerance, writer)
        return right_side, solve(self.work, [system], writer)[0]
