"""A graph's slowest modes: Ritz pairs of its normalised Laplacian I − D^-½WD^-½, kept in the store for all runs."""

from functools import partial

import numpy as np
from msgspec import Struct
from scipy import sparse

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.cluster.system import Tall
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.graph.hops import components
from dist_smmcl.graph.laplacian import NormalisedLaplacian, exact_degrees, rough_tolerance
from dist_smmcl.linalg.grouping import group_sums
from dist_smmcl.linalg.lanczos import block_lanczos
from dist_smmcl.linalg.simd import SIMD_WIDTH
from dist_smmcl.store import ArrayWriter, Ref, SparseRef, digest, fingerprint

BLOCK_WIDTH = 2 * SIMD_WIDTH
"""Whole column blocks of CG. Wider steps would be too few to converge, and narrower ones miss repeated values."""


class Spectrum(Struct, frozen=True):
    key: str
    values: list[float]
    """Ascending. The zeros belong to the null vectors of the largest components."""
    vectors: list[Ref]
    """Row blocks of the orthonormal Ritz vectors."""
    components: Ref
    """The number of each row's connected component."""

    def inverse_values(self) -> np.ndarray:
        values = np.array(self.values)
        return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def spectrum_of(work: Workspace, graph: Adjacency, settings: Settings) -> Spectrum:
    """Return the slower half of the Ritz pairs in a space of `probes` vectors, or all if that is the whole space."""

    def content(block: SparseRef) -> str:
        return digest(block.indptr.get(), block.indices.get(), block.data.get())

    options = settings.probes, settings.tolerance, settings.dtype, settings.random_state, settings.recipe.spectrum
    key = fingerprint(work.map(content, graph.weights), *options)
    return work.stage(f"spectrum {graph.name}", key, Spectrum, partial(_find_spectrum, work, graph, settings, key))


def _find_spectrum(work: Workspace, graph: Adjacency, settings: Settings, key: str, writer: ArrayWriter) -> Spectrum:
    recipe, writer = settings.recipe.spectrum, writer.named(graph.name, graph=graph.name)
    degrees, labels = exact_degrees(work, graph), work.call(partial(components, graph))
    sizes = np.bincount(labels, degrees > 0).astype(int)
    largest = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), recipe.null_vectors)]
    rank = int(sizes.sum() - np.count_nonzero(sizes))
    dimension = min(settings.probes, rank)
    kept = rank if dimension == rank else max(dimension // 2 - len(largest), dimension // 4)
    with work.scratch() as scratch:
        basis = BlockBasis(work, graph, degrees, labels, settings, scratch)
        values, rotation = block_lanczos(basis, dimension, BLOCK_WIDTH) if rank else (np.zeros(0), np.eye(0))
        vectors, bounds = basis.vectors, graph.bounds
        named = writer.named("ritz_vectors", holds="Ritz vectors of I − D^-½WD^-½, slowest first, by position")

        def ritz_block(block: int, null: SparseRef, present: np.ndarray) -> Ref:
            columns = [null.get() @ (present[:, None] == largest)]
            columns += [vectors.block(block) @ rotation[:, :kept]] if kept else []
            return named.block(block, bounds).put(np.hstack(columns))

        blocks = work.map(ritz_block, basis.blocks, basis.null, basis.present)
    values = np.maximum(values[:kept], np.finfo(float).eps)
    return Spectrum(key, [0.0] * len(largest) + values.tolist(), blocks, writer.named("components").put(labels))


class BlockBasis:
    """Lanczos's vectors in row blocks. Sums are taken in block order, so no placement changes a bit."""

    def __init__(
        self,
        work: Workspace,
        graph: Adjacency,
        degrees: np.ndarray,
        labels: np.ndarray,
        settings: Settings,
        writer: ArrayWriter,
    ) -> None:
        self.work, self.writer, self.random_state = work, writer, settings.random_state
        self.blocks = range(len(graph.weights))
        self.shifted = NormalisedLaplacian(work, graph, shifted(degrees, settings), writer)
        self.laplacian = NormalisedLaplacian(work, graph, degrees, writer)
        self.tolerance = rough_tolerance(settings)
        entries, self.components = null_entries(degrees, labels), int(labels.max()) + 1
        self.present: list[np.ndarray] = []
        """The components that each block has rows of."""
        self.null: list[SparseRef] = []
        """Each block's part of their null vectors."""
        for rows in spans(graph.bounds):
            present, columns = np.unique(labels[rows], return_inverse=True)
            null = sparse.csr_array((entries[rows], columns, np.arange(len(columns) + 1)), (len(columns), len(present)))
            self.present.append(present)
            self.null.append(writer.put_sparse(null))
        self.vectors, self.dimension = Tall([]), 0
        self.new, self.width = Tall([]), 0

    def start(self, width: int) -> None:
        writer, random_state = self.writer, self.random_state

        def random_block(block: int, null: SparseRef) -> list[Ref]:
            has_edges = null.data.get()[:, None] > 0
            values = np.random.default_rng([random_state, block]).standard_normal((len(has_edges), width))
            return Tall.cut(values * has_edges, writer)

        self.new = Tall.of(self.work.map(random_block, self.blocks, self.null))

    def invert(self, width: int) -> None:
        self.new = self.shifted.apply(self.new, width, tolerance=self.tolerance)

    def products(self) -> tuple[np.ndarray, np.ndarray]:
        vectors, new = self.vectors, self.new

        def block_products(block: int, null: SparseRef) -> tuple[np.ndarray, np.ndarray]:
            x = new.block(block).astype(float, copy=False)
            return null.get().T @ x, np.vstack([*(column[block].get().T @ x for column in vectors.pieces), x.T @ x])

        along_null, products = zip(*self.work.map(block_products, self.blocks, self.null), strict=True)
        overlaps, gram = np.split(np.sum(products, 0), [self.dimension])
        null_overlaps = group_sums(np.vstack(along_null), np.concatenate(self.present), self.components)
        return np.vstack([null_overlaps, overlaps]), gram

    def subtract(self, overlaps: np.ndarray, factor: np.ndarray) -> None:
        vectors, new, writer, along_vectors = self.vectors, self.new, self.writer, overlaps[self.components :]

        def subtract_block(block: int, null: SparseRef, along_null: np.ndarray) -> list[Ref]:
            x = new.block(block) - null.get() @ along_null
            if vectors.pieces:
                x -= vectors.block(block) @ along_vectors
            return Tall.cut(x @ factor, writer)

        along_null = [overlaps[present] for present in self.present]
        self.new, self.width = Tall.of(self.work.map(subtract_block, self.blocks, self.null, along_null)), len(factor)

    def accept(self) -> None:
        self.vectors = Tall(self.vectors.pieces + self.new.pieces)
        self.dimension += self.width

    def projected(self) -> np.ndarray:
        vectors = self.vectors
        smoothed = self.laplacian.apply(vectors, self.dimension, power=1)

        def block_product(block: int) -> np.ndarray:
            v = vectors.block(block)
            return v.T @ (v - smoothed.block(block))

        return np.sum(self.work.map(block_product, self.blocks), 0)


def null_entries(degrees: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row's entry in the null vector of its component, which is D^½ there, at unit length."""
    volumes = np.bincount(labels, degrees)[labels]
    return np.sqrt(np.divide(degrees, volumes, out=np.zeros(len(degrees)), where=degrees > 0))


def shifted(degrees: np.ndarray, settings: Settings) -> np.ndarray:
    """Return the diagonal of a Laplacian that is just far enough from singular for the job's precision."""
    return (degrees * (1 + settings.recipe.spectrum.shift)).astype(settings.dtype)
