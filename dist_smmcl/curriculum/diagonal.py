"""The diagonal of an inverse Laplacian, which both of the paper's teachers need, without forming the inverse.

With diag(δ) − W scaled to I − S and G = (I − S)⁻¹, diag G = 1 + diag S² + diag (G − I)S². The first two terms are
exact: they are what one Lanczos step from each row sees. The last is split. Its slow modes, which would swamp an
estimate with noise, are caught in a low-rank Nyström factor and summed exactly; the rest is estimated from probes
z, as the sum of y∘(G − I − low rank)y with y = Sz. Each row takes part in one probe, with a random sign, so with
as many probes as rows the result is exact.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.cluster.solve import solve
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.graph.laplacian import laplacian_system
from dist_smmcl.linalg.simd import SIMD_WIDTH
from dist_smmcl.store import Ref

Blocks = Callable[[int], np.ndarray]
"""A tall matrix, as a function that tasks call for one row block."""


def inverse_diagonal(
    work: Workspace, graph: Adjacency, diagonal: np.ndarray, settings: Settings, components: np.ndarray | None = None
) -> np.ndarray:
    """Return diag (diag(`diagonal`) − W)⁻¹ over the rows where `diagonal` is not zero, and zero on the others.

    For the singular L itself, give its `components`. The inverse is then D^-½(I − S)⁺D^-½, which yields the same
    commute times as L⁺ and is what preconditioned CG applies.
    """
    rng, rows, active = np.random.default_rng(settings.random_state), spans(graph.bounds), np.flatnonzero(diagonal)
    if not len(active):
        return np.zeros(len(diagonal))
    blocks, null = range(len(rows)), _null_vectors(diagonal, components)
    with work.scratch() as writer:
        roots, u = writer.put(np.sqrt(diagonal)), writer.put_sparse(null)
        system = laplacian_system(graph, diagonal, lambda block, columns: np.zeros(0), 0, settings.tolerance, writer)

        def smoothed_probes(count: int) -> Blocks:
            signs = rng.choice(np.array([-1, 1], diagonal.dtype), len(active))
            probes = sparse.csr_array((signs, (active, rng.permutation(len(active)) % count)), (len(diagonal), count))
            z, along = writer.put_sparse(probes), writer.put_sparse((null.T @ probes).tocsr())
            return lambda block: (
                system.scaled(block, system.scale.get()) @ z.get() - u.get()[rows[block]] @ along.get()
            ).toarray()

        def apply_inverse(matrix: Blocks, count: int) -> Blocks:
            def cut(block: int) -> list[Ref]:
                values = (matrix(block) * roots.get()[rows[block], None]).astype(roots.get().dtype, copy=False)
                return [
                    writer.put(values[:, start : start + SIMD_WIDTH], cached=False)
                    for start in range(0, count, SIMD_WIDTH)
                ]

            pieces = work.map(cut, blocks)
            posed = replace(
                system, columns=count, right_side=lambda block, at: pieces[block][at.start // SIMD_WIDTH].get()
            )
            (solution,) = solve(work, [posed], writer)
            return lambda block: solution.block(block) * roots.get()[rows[block], None]

        def gram(left: Blocks, right: Blocks) -> np.ndarray:
            return np.sum(work.map(lambda block: left(block).T.astype(float) @ right(block), blocks), 0)

        count = min(settings.probes, len(active))
        rank = max(min(count // 2, len(active) - count), 1)
        start = smoothed_probes(rank)
        sketch = apply_inverse(start, rank)
        orthonormal = _inverse_root(gram(sketch, sketch))

        def basis(block: int) -> np.ndarray:
            return sketch(block) @ orthonormal

        image, y = apply_inverse(basis, rank), smoothed_probes(count)
        x, root = apply_inverse(y, count), _inverse_root(gram(basis, image))
        core = root @ root.T  # the low-rank part of G is image·core·imageᵀ
        along_probes = core @ gram(image, y)

        def estimate(block: int) -> np.ndarray:
            s, slow, probes = system.scaled(block, system.scale.get()), image(block), y(block)
            twice_smoothed = slow - 2 * basis(block) + start(block) @ orthonormal  # S²·image, since SG = G − I
            rest = x(block) - probes - slow @ along_probes
            return 1 + (s * s).sum(1) + (slow @ core * twice_smoothed).sum(1) + (probes * rest).sum(1)

        scaled = np.concatenate(work.map(estimate, blocks))
    if components is None:
        scaled = np.maximum(scaled, 1)  # a bound that noise must not cross, since difficulties are positive
    return np.divide(scaled - 3 * (null * null).sum(1), diagonal, out=np.zeros(len(diagonal)), where=diagonal > 0)


def _null_vectors(degrees: np.ndarray, components: np.ndarray | None) -> sparse.csr_array:
    """Return the null vectors of I − S, one per component, which are taken out of S."""
    if components is None:
        return sparse.csr_array((len(degrees), 1), dtype=degrees.dtype)
    active, volumes = np.flatnonzero(degrees), np.bincount(components, degrees)
    entries = np.sqrt(degrees[active] / volumes[components[active]])
    return sparse.csr_array((entries, (active, components[active])), (len(degrees), len(volumes)))


def _inverse_root(gram: np.ndarray) -> np.ndarray:
    """Return R with RᵀAR = I, but for columns of zeros where A is too near singular."""
    values, vectors = np.linalg.eigh((gram + gram.T) / 2)
    kept = values > 1e-11 * max(values[-1], 1e-6)
    return vectors * kept / np.sqrt(np.where(kept, values, 1))
