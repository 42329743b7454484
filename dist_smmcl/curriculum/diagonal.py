"""Entries of the diagonal of an inverse Laplacian, which both of the paper's teachers need, without the inverse.

With diag(δ) − W scaled to A = I − S and G = A⁻¹, diag G = 1 + diag S² + diag S³G. The first two terms are exact. The
last is estimated from probes z as z∘S³Gz. Each wanted row takes part in one probe, with a random sign, so with as many
probes as wanted rows the result is exact. With fewer, slow modes would swamp it with noise. The graph's Ritz vectors V
catch them in a low-rank matrix, whose diagonal is summed exactly, and only the rest is probed.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.cluster.system import Tall
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.graph.laplacian import NormalisedLaplacian, rough_tolerance
from dist_smmcl.graph.right_sides import OneHotRightSide
from dist_smmcl.graph.spectrum import Spectrum, null_entries, shifted
from dist_smmcl.linalg.grouping import group_sums
from dist_smmcl.linalg.simd import SIMD_WIDTH
from dist_smmcl.store import Ref, Vector

EXACT_ROWS = 4 * SIMD_WIDTH
"""So few rows get a probe each at once, which costs less than to measure the noise."""


def inverse_diagonal(
    work: Workspace, graph: Adjacency, spectrum: Spectrum, diagonal: np.ndarray, rows: np.ndarray, settings: Settings
) -> np.ndarray:
    """Return some `rows` of diag (diag(`diagonal`) − W)⁻¹, over the rows where `diagonal` is not zero."""
    with work.scratch() as writer:
        estimate = Estimate(NormalisedLaplacian(work, graph, diagonal, writer), spectrum, rows, settings)
        # Noise must not cross this bound, since difficulties are positive.
        return np.maximum(estimate.entries(EXACT_ROWS), 1) / diagonal[rows]


def pseudo_inverse_diagonal(
    work: Workspace, graph: Adjacency, spectrum: Spectrum, degrees: np.ndarray, rows: np.ndarray, settings: Settings
) -> np.ndarray:
    """Return some `rows` of diag D^-½A⁺D^-½, up to a constant on each component. Exact for up to `probes` rows."""
    with work.scratch() as writer:
        estimate = SingularEstimate(NormalisedLaplacian(work, graph, degrees, writer), spectrum, rows, settings)
        return estimate.entries(settings.probes) / degrees[rows]


@dataclass(frozen=True)
class Probes:
    count: int
    numbers: np.ndarray
    signs: np.ndarray
    answers: np.ndarray
    """For each wanted row: the probe z that it takes part in, its entry there, and its entry of z∘S³Gz."""


class Estimate:
    """diag G on the wanted `rows`, which ascend: a `known` part, and a rest that is probed."""

    def __init__(
        self, laplacian: NormalisedLaplacian, spectrum: Spectrum, rows: np.ndarray, settings: Settings
    ) -> None:
        self.laplacian, self.spectrum, self.rows, self.settings = laplacian, spectrum, rows, settings
        self.work, self.bounds, self.writer = laplacian.work, laplacian.graph.bounds, laplacian.writer
        self.blocks, self.parts = range(len(self.bounds) - 1), spans(np.searchsorted(rows, self.bounds).tolist())
        self.own = [self.writer.put(rows[part] - start) for part, start in zip(self.parts, self.bounds, strict=False)]
        """Each block's wanted rows."""
        self.slow: list[Ref] = []
        """The low-rank matrix is slow·slowᵀ, on the wanted rows."""
        graph, scale = laplacian.graph, laplacian.scale

        def local_block(block: int, own: Ref) -> np.ndarray:
            squares, edges = scale.get() ** 2, graph.weights[block].get()[own.get()].astype(scale.get().dtype)
            return 1 + squares[own.get() + graph.bounds[block]] * (edges.power(2) @ squares)

        self.known = np.concatenate(self.work.map(local_block, self.blocks, self.own), dtype=float)

    def entries(self, exact_rows: int) -> np.ndarray:
        """Return the estimate. For more than `exact_rows`, a first few probes show how many the noise calls for."""
        rows, most, goal = len(self.rows), self.settings.probes, self.settings.recipe.spectrum.probe_noise
        probes = self.probe(min(rows if rows <= exact_rows or most >= self.bounds[-1] else SIMD_WIDTH, most))
        if probes.count < rows and self.noise(probes) > goal:
            self.deflate()
            count = min(ceil((self.noise(probes) / goal) ** 2) * SIMD_WIDTH, most, rows)
            if count > probes.count:
                probes = self.probe(count)
        return self.known + self.rest(probes)

    def probe(self, count: int) -> Probes:
        """Deal out the rows in turn, so that those of a small component, or of one cell, seldom share a probe."""
        rows, size, settings = self.rows, self.bounds[-1], self.settings
        numbers, signs = np.full(size, -1, np.int32), np.zeros(size, settings.dtype)
        numbers[rows[np.argsort(self.spectrum.components.get()[rows], kind="stable")]] = np.arange(len(rows)) % count
        signs[rows] = np.random.default_rng(settings.random_state).choice([-1, 1], len(rows))
        z = OneHotRightSide.of(self.work, Vector.cut(numbers, self.bounds), Vector.cut(signs, self.bounds), self.writer)
        solved = self.solve(z, count)

        def read_block(block: int, own: Ref) -> np.ndarray:
            return solved.block(block, own.get())[np.arange(len(own.get())), z.labels.block(block)[own.get()]]

        answers = np.concatenate(self.work.map(read_block, self.blocks, self.own))
        return Probes(count, numbers[rows], signs[rows], signs[rows] * answers)

    def solve(self, z: OneHotRightSide, count: int) -> Tall:
        """Return S³Gz."""
        return self.laplacian.apply(z, count, power=3, tolerance=rough_tolerance(self.settings))

    def rest(self, probes: Probes) -> np.ndarray:
        """Return z∘(S³G − low rank)z."""
        if not self.slow:
            return probes.answers
        numbers, signs = ([each[part] for part in self.parts] for each in (probes.numbers, probes.signs))
        count = probes.count
        sums = self.work.map(lambda slow, at, z: group_sums(slow.get(), at, count, z), self.slow, numbers, signs)
        along = self.writer.put(np.sum(sums, 0))
        explained = self.work.map(lambda slow, at: np.vecdot(slow.get(), along.get()[at]), self.slow, numbers)
        return probes.answers - probes.signs * np.concatenate(explained)

    def noise(self, probes: Probes) -> float:
        """Return a bound on the root mean square of the relative error."""
        return float(np.sqrt(np.mean((self.rest(probes) / np.maximum(self.known, 1)) ** 2)))

    def deflate(self) -> None:
        """Move SV·[(VᵀAV)⁻¹ − (VᵀV)⁻¹]·VᵀS to the known part, with V cut and scaled to the matrix's rows."""
        graph, spectrum, writer, blocks = self.laplacian.graph, self.spectrum, self.writer, spans(self.bounds)
        scale, rank = self.laplacian.scale, len(spectrum.values)

        def cut_block(block: int) -> list[Ref]:
            roots = scale.get()[blocks[block]] * np.sqrt(graph.degrees.block(block))
            factors = np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
            return Tall.cut(np.multiply(spectrum.vectors[block].get(), factors[:, None], dtype=roots.dtype), writer)

        vectors = Tall.of(self.work.map(cut_block, self.blocks))
        smoothed = self.laplacian.apply(vectors, rank, power=1)

        def block_grams(block: int) -> np.ndarray:
            active = np.flatnonzero(scale.get()[blocks[block]])
            v = vectors.block(block, active)
            return np.stack([v.T @ (v - smoothed.block(block, active)), v.T @ v])

        energy, gram = np.sum(self.work.map(block_grams, self.blocks), 0, dtype=float)
        # Cutting can leave vectors dependent, or nearly zero. The ridge makes them count as fast modes.
        ridge = np.diag(np.maximum(gram.diagonal(), 1)) * np.finfo(self.settings.dtype).eps ** 0.5
        values, modes = eigh((energy + energy.T) / 2 + ridge, gram + ridge)
        factor = (modes * np.sqrt(np.maximum(1 / values - 1, 0))).astype(self.settings.dtype)

        def slow_block(block: int, own: Ref) -> tuple[Ref, np.ndarray]:
            slow = smoothed.block(block, own.get()) @ factor
            return writer.put(slow), np.vecdot(slow, slow)

        slow, diagonals = zip(*self.work.map(slow_block, self.blocks, self.own), strict=True)
        self.slow, self.known = list(slow), self.known + np.concatenate(diagonals)


class SingularEstimate(Estimate):
    """The same for G = A⁺ of the graph's own Laplacian, whose slow modes are taken out before CG meets them.

    With the Ritz values Λ and the null vectors N, G = VΛ⁻¹Vᵀ + G(I − AVΛ⁻¹Vᵀ − NNᵀ), however rough the pairs are.
    """

    def __init__(
        self, laplacian: NormalisedLaplacian, spectrum: Spectrum, rows: np.ndarray, settings: Settings
    ) -> None:
        super().__init__(laplacian, spectrum, rows, settings)
        writer, rank, inverses = self.writer, len(spectrum.values), spectrum.inverse_values()
        vectors = Tall.of(self.work.map(lambda block: Tall.cut(block.get(), writer), spectrum.vectors))
        once = laplacian.apply(vectors, rank, power=1)
        thrice = laplacian.apply(once, rank, power=2)

        def slow_block(block: int, own: Ref) -> tuple[Ref, np.ndarray]:
            v = spectrum.vectors[block].get()
            image = ((v - once.block(block)) * inverses).astype(settings.dtype)
            return writer.put(image), np.vecdot(thrice.block(block, own.get()), v[own.get()] * inverses)

        self.images, diagonals = zip(*self.work.map(slow_block, self.blocks, self.own), strict=True)
        self.known += np.concatenate(diagonals)

    def solve(self, z: OneHotRightSide, count: int) -> Tall:
        """Return S³G(I − AVΛ⁻¹Vᵀ − NNᵀ)z."""
        spectrum, writer, images, blocks = self.spectrum, self.writer, self.images, spans(self.bounds)
        degrees, components = self.laplacian.diagonal, spectrum.components
        null = writer.put(null_entries(degrees, components.get()))

        def overlaps(block: int, own: Ref) -> tuple[np.ndarray, sparse.csr_array]:
            rows, positions = own.get(), own.get() + blocks[block].start
            numbers, signs = z.labels.block(block)[rows], z.strengths.block(block)[rows]
            entries = signs * null.get()[positions], (components.get()[positions], numbers)
            along_null = sparse.csr_array(entries, (components.get().max() + 1, count))
            return group_sums(spectrum.vectors[block].get()[rows], numbers, count, signs), along_null

        on_vectors, on_null = zip(*self.work.map(overlaps, self.blocks, self.own), strict=True)
        along_vectors = writer.put(np.sum(on_vectors, 0).astype(self.settings.dtype))
        along_null = writer.put_sparse(sum(on_null))

        def deflated(block: int, columns: slice) -> np.ndarray:
            slow = images[block].get() @ along_vectors.get()[columns].T
            still = along_null.get()[:, columns].toarray()[components.get()[blocks[block]]]
            return z(block, columns) - slow - null.get()[blocks[block], None] * still

        inverse = NormalisedLaplacian(self.work, self.laplacian.graph, shifted(degrees, self.settings), writer)
        return inverse.apply(deflated, count, power=3, tolerance=rough_tolerance(self.settings))

    def deflate(self) -> None:
        """Do nothing: `solve` has left no slow modes."""
