"""The margin of commute times (Eqs. 2–4), from a graph's Ritz pairs.

With S = D^-½WD^-½, commute times are T_ij = G_ii − 2G_ij + G_jj for G = D^-½(I − S)⁺D^-½, which yields the same times
as L⁺. Up to a constant on each component, (I − S)⁺ = I + S + S² + Σ uuᵀ(1 − λ)³/λ over the eigenpairs of I − S with
λ > 0. A mode whose λ is near 1 adds little, so the sum is taken over the Ritz pairs. Probes add what that leaves out
of the diagonal. If it is much, the graph has more slow modes than Ritz pairs, and CG gives the other entries.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from scipy import sparse

from dist_smmcl.cluster.blocks import spans, stored
from dist_smmcl.cluster.solve import solve
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.curriculum.diagonal import pseudo_inverse_diagonal
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.graph.laplacian import exact_degrees, laplacian_system
from dist_smmcl.graph.right_sides import BalancedRightSide
from dist_smmcl.graph.spectrum import Spectrum
from dist_smmcl.linalg.compiling import compiled
from dist_smmcl.linalg.grouping import group_sums
from dist_smmcl.store import ArrayWriter, Ref, SparseRef, Vector, fingerprint

type Potentials = Callable[[int, np.ndarray], np.ndarray]
"""GY, as a function that tasks call for some rows of one block."""


class Diagonal(Struct, frozen=True):
    entries: Ref
    """diag G."""
    missed: float
    """What the probes added to an entry on average, relative to what the Ritz pairs gave."""


@dataclass(frozen=True)
class Groups:
    """A group is a class's learned rows in one component. Y marks the first group of each in column 0, and so on."""

    rows: np.ndarray
    numbers: np.ndarray
    columns: np.ndarray
    """The learned rows, the group of each, and its column of Y."""
    sizes: np.ndarray
    starts: np.ndarray
    """The first group of each component, and the end of the last."""

    @classmethod
    def of(cls, labels: np.ndarray, components: np.ndarray, classes: int) -> Groups:
        rows = np.flatnonzero(labels >= 0)
        keys = components[rows].astype(np.int64) * classes + labels[rows]
        keys, numbers, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        starts = np.searchsorted(keys // classes, np.arange(components.max() + 2))
        return cls(rows, numbers, numbers - starts[components[rows]], sizes, starts)

    @property
    def width(self) -> int:
        return int(np.diff(self.starts).max())


class CommuteTimes:
    def __init__(self, work: Workspace, graph: Adjacency, spectrum: Spectrum, classes: int, settings: Settings) -> None:
        self.work, self.graph, self.spectrum, self.classes, self.settings = work, graph, spectrum, classes, settings
        self.spans, self.components = spans(graph.bounds), spectrum.components.get()
        self.degrees = exact_degrees(work, graph)
        self.inverse_degrees = np.divide(1, self.degrees, out=np.zeros_like(self.degrees), where=self.degrees > 0)
        self.gains = (1 - np.array(spectrum.values)) ** 3 * spectrum.inverse_values()
        key = fingerprint(spectrum.key, "diagonal")
        self.diagonal = work.stage(f"spectrum {graph.name}", key, Diagonal, self._find_diagonal, listed=False)

    def margin(self, labels: np.ndarray, wanted: np.ndarray | bool) -> np.ndarray:
        """Return M on the rows that `wanted` marks: infinite with one class in the row's component, NaN with none.

        The mean time to a group C is G_ii − 2(GY)_iC/|C| + its mean G_jj. The first term cancels in the margin.
        """
        groups = Groups.of(np.where(self.degrees > 0, labels, -1), self.components, self.classes)
        rivals = np.diff(groups.starts)[self.components]
        margins, wanted = np.where(wanted & (rivals == 1), np.inf, np.nan), np.asarray(wanted & (rivals > 1))
        if not wanted.any():
            return margins
        with self.work.scratch() as writer:
            diagonal = self.diagonal.entries.get()[groups.rows]
            if self.diagonal.missed <= self.settings.recipe.spectrum.most_missed:
                potentials = self._from_ritz_pairs(groups, writer)
            else:
                potentials = self._by_solves(groups, writer)
                if len(groups.rows) <= self.settings.probes:  # too few for the noise to average out
                    diagonal = self._diagonal(groups.rows)
            offsets = writer.put(np.bincount(groups.numbers, diagonal) / groups.sizes)
            factors, starts = writer.put(2 / groups.sizes), writer.put(groups.starts)

            def margin_block(block: int, rows: np.ndarray, components: np.ndarray) -> np.ndarray:
                return _leads(potentials(block, rows), components, starts.get(), factors.get(), offsets.get())

            rows = [np.flatnonzero(wanted[span]) for span in self.spans]
            components = [self.components[span][own] for span, own in zip(self.spans, rows, strict=True)]
            margins[wanted] = np.concatenate(self.work.map(margin_block, range(len(rows)), rows, components))
        return margins

    def _from_ritz_pairs(self, groups: Groups, writer: ArrayWriter) -> Potentials:
        graph, spectrum, blocks, width = self.graph, self.spectrum, self.spans, groups.width
        inverse, starts = writer.put(self.inverse_degrees), writer.put(groups.starts)
        entries = self.inverse_degrees[groups.rows], (groups.rows, groups.columns)
        sources = writer.put_sparse(sparse.csr_array(entries, (len(self.degrees), width)))

        def first_step(block: int) -> tuple[SparseRef, np.ndarray, np.ndarray]:
            """Return (I + D⁻¹W)D⁻¹Y, and the block's groups with its share of the sums of their Ritz coordinates."""
            span = blocks[block]
            members, walked = sources.get()[span], graph.weights[block].get() @ sources.get()
            walked.data *= np.repeat(inverse.get()[span], np.diff(walked.indptr))
            rows = np.flatnonzero(np.diff(members.indptr))
            numbers = starts.get()[spectrum.components.get()[span][rows]] + members.indices
            present, numbers = np.unique(numbers, return_inverse=True)
            sums = group_sums(spectrum.vectors[block].get()[rows], numbers, len(present), np.sqrt(members.data))
            return writer.put_sparse(members + walked), present, sums

        walked, present, sums = zip(*self.work.map(first_step, range(len(blocks))), strict=True)
        centres = writer.put(group_sums(np.vstack(sums), np.concatenate(present), len(groups.sizes)) * self.gains)

        def potentials(block: int, rows: np.ndarray) -> np.ndarray:
            positions, values = rows + blocks[block].start, np.zeros((len(rows), width))
            own, components = inverse.get()[positions], spectrum.components.get()[positions]
            coordinates = spectrum.vectors[block].get()[rows] * np.sqrt(own)[:, None]
            order = np.argsort(components, kind="stable")
            for part in filter(len, np.split(order, np.flatnonzero(np.diff(components[order])) + 1)):
                first, end = starts.get()[components[part[0]] :][:2]
                values[part, : end - first] = coordinates[part] @ centres.get()[first:end].T
            members, edges = sources.get()[positions].tocoo(), graph.weights[block].get()[rows]
            values[members.row, members.col] += members.data
            for span, others in zip(blocks, walked, strict=True):
                if ((edges.indices >= span.start) & (edges.indices < span.stop)).any():
                    matrix = others.indptr.get(), others.indices.get(), others.data.get()
                    _add_step(edges.indptr, edges.indices, edges.data, own, span.start, *matrix, values)
            return values

        return potentials

    def _by_solves(self, groups: Groups, writer: ArrayWriter) -> Potentials:
        graph, degrees, columns = self.graph, self.degrees, np.full(len(self.degrees), -1, np.int32)
        columns[groups.rows] = groups.columns
        right_side = BalancedRightSide.of(
            self.work, columns, groups.width, self.components, degrees, graph.bounds, writer
        )
        diagonal = stored(self.work, Vector.cut(degrees, graph.bounds), writer)
        system = laplacian_system(graph, diagonal, right_side, groups.width, self.settings.tolerance)
        return solve(self.work, [system], writer)[0].block

    def _diagonal(self, rows: np.ndarray) -> np.ndarray:
        return pseudo_inverse_diagonal(self.work, self.graph, self.spectrum, self.degrees, rows, self.settings)

    def _find_diagonal(self, writer: ArrayWriter) -> Diagonal:
        graph, spectrum, gains, blocks = self.graph, self.spectrum, self.gains, self.spans
        rows, entries = np.flatnonzero(self.degrees), np.zeros(len(self.degrees))
        writer = writer.named(graph.name, graph=graph.name).named("inverse_diagonal")
        if not len(rows):
            return Diagonal(writer.put(entries), 0.0)
        entries[rows] = self._diagonal(rows)
        with self.work.scratch() as scratch:
            inverse = scratch.put(self.inverse_degrees)

            def without_probes(block: int) -> np.ndarray:
                own, squares = inverse.get()[blocks[block]], graph.weights[block].get().astype(float).power(2)
                return own * (1 + own * (squares @ inverse.get()) + spectrum.vectors[block].get() ** 2 @ gains)

            caught = np.concatenate(self.work.map(without_probes, range(len(blocks))))[rows]
        return Diagonal(writer.put(entries), float(np.mean(entries[rows] / caught - 1)))


@compiled()
def _add_step(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    start: int,
    other_indptr: np.ndarray,
    other_indices: np.ndarray,
    other_values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add diag(`factors`)·W·X to `out`, for the sparse rows of X that begin at `start`."""
    for row in range(len(out)):
        for edge in range(indptr[row], indptr[row + 1]):
            other = indices[edge] - start
            if 0 <= other < len(other_indptr) - 1:
                weight = factors[row] * weights[edge]
                for entry in range(other_indptr[other], other_indptr[other + 1]):
                    out[row, other_indices[entry]] += weight * other_values[entry]


@compiled()
def _leads(
    potentials: np.ndarray, components: np.ndarray, starts: np.ndarray, factors: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Return, over the groups of each row's component, the largest factor·potential − offset less the next."""
    leads = np.empty(len(potentials))
    for row in range(len(potentials)):
        first, largest, second = starts[components[row]], -np.inf, -np.inf
        for group in range(first, starts[components[row] + 1]):
            value = factors[group] * potentials[row, group - first] - offsets[group]
            if value > second:
                largest, second = max(largest, value), min(largest, value)
        leads[row] = largest - second
    return leads
