"""The published teacher of one graph (Eqs. 1–5), by sparse solves."""

import numpy as np

from dist_smmcl.cluster.solve import solve
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.diagonal import inverse_diagonal
from dist_smmcl.curriculum.sources import BalancedSources
from dist_smmcl.graph.laplacian import Laplacian
from dist_smmcl.graph.reach import components
from dist_smmcl.linalg.top import top_columns
from dist_smmcl.settings import Settings

PRIOR_PRECISION = 1 / 100
LEAST_MARGIN = 1e-6


class PaperTeacher:
    """`labels` holds the class of each learned row, and -1 elsewhere."""

    def __init__(self, work: Workspace, graph: Laplacian, classes: int, settings: Settings) -> None:
        self.work, self.graph, self.classes, self.settings = work, graph, classes, settings
        self.degrees = graph.degrees.get()
        self.components = work.call(lambda: components(graph))
        self.diagonal = inverse_diagonal(work, graph, self.degrees, settings, self.components)

    def difficulty(self, labels: np.ndarray) -> np.ndarray:
        """Return R = H + 1/M (Eq. 5); infinite where no learned row shares the row's component."""
        margin = self.margin(labels)
        return np.where(np.isnan(margin), np.inf, self.reliability(labels) + 1 / np.maximum(margin, LEAST_MARGIN))

    def reliability(self, labels: np.ndarray) -> np.ndarray:
        """Return H (Eq. 1): the diagonal of (L + I/100)⁻¹ over the unlearned rows."""
        return inverse_diagonal(
            self.work, self.graph, np.where(labels < 0, self.degrees + PRIOR_PRECISION, 0), self.settings
        )

    def margin(self, labels: np.ndarray) -> np.ndarray:
        """Return M (Eqs. 2–4): infinite with one class in the row's component, and NaN with none.

        The mean commute time to class C is G_ii − 2(G·1_C)_i/|C| + mean_{j∈C} G_jj, over C's members in the
        component, for G a generalised inverse of L. The first term cancels in the margin.
        """
        graph, classes, labels = self.graph, self.classes, np.where(self.degrees > 0, labels, -1)
        with self.work.scratch() as shelf:
            sources = BalancedSources.of(labels, classes, self.components, self.degrees, graph.bounds, shelf)
            system = graph.system(self.degrees, sources, classes, self.settings.tolerance, shelf)
            (potentials,) = solve(self.work, [system], shelf)
            totals = shelf.put_sparse(sources.totals(labels, self.diagonal.astype(self.degrees.dtype)))

            def block_margin(block: int) -> np.ndarray:
                component = sources.sinks.labels[block].get()
                counts, sums = (table.get()[component].toarray() for table in (sources.counts, totals))
                nearness = np.full(counts.shape, -np.inf, counts.dtype)
                np.divide(2 * potentials.block(block) - sums, counts, out=nearness, where=counts > 0)
                first, second = top_columns(nearness, 2)[1].T
                with np.errstate(invalid="ignore"):
                    return first - second

            return np.concatenate(self.work.map(block_margin, range(len(graph.weights))))
