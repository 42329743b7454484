"""The published teacher of one graph (Eqs. 1–5), from the graph's Ritz pairs."""

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.curriculum.commute import CommuteTimes
from dist_smmcl.curriculum.diagonal import inverse_diagonal
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.graph.spectrum import spectrum_of


class PaperTeacher:
    """`labels` holds the class of each learned row, and -1 elsewhere. `wanted` marks the rows to assess."""

    def __init__(self, work: Workspace, graph: Adjacency, classes: int, settings: Settings) -> None:
        self.work, self.graph, self.settings, self.recipe = work, graph, settings, settings.recipe.curriculum
        self.spectrum = spectrum_of(work, graph, settings)
        self.commute_times = CommuteTimes(work, graph, self.spectrum, classes, settings)

    def difficulty(self, labels: np.ndarray, wanted: np.ndarray | bool = True) -> np.ndarray:
        """Return R = H + 1/M (Eq. 5); infinite where no learned row shares the row's component."""
        margin = self.margin(labels, wanted)
        known = ~np.isnan(margin)
        return np.where(
            known, self.reliability(labels, known) + 1 / np.maximum(margin, self.recipe.least_margin), np.inf
        )

    def reliability(self, labels: np.ndarray, wanted: np.ndarray | bool = True) -> np.ndarray:
        """Return H (Eq. 1): the diagonal of (L + I/100)⁻¹ over the unlearned rows."""
        diagonal = (self.graph.degrees.get() + self.recipe.prior_precision) * (labels < 0)
        rows, entries = np.flatnonzero(wanted & (labels < 0)), np.zeros(len(labels))
        if len(rows):
            entries[rows] = inverse_diagonal(self.work, self.graph, self.spectrum, diagonal, rows, self.settings)
        return entries

    def margin(self, labels: np.ndarray, wanted: np.ndarray | bool = True) -> np.ndarray:
        """Return M (Eqs. 2–4): infinite with one class in the row's component, and NaN with none."""
        return self.commute_times.margin(labels, wanted)
