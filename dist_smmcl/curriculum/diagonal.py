"""The diagonal of an inverse Laplacian, which both of the paper's teachers need, without forming the inverse.

With diag(δ) − W scaled to I − S, diag (I − S)⁻¹ = 1 + diag S² + diag S³(I − S)⁻¹. The first two terms are exact:
they are what one Lanczos step from each row sees. The rest is estimated from probes z, as the sum over probes
of y∘(x − y) with y = Sz and x = (I − S)⁻¹y. Each row takes part in one probe, with a random sign, so with as
many probes as rows the result is exact.
"""

import numpy as np
from scipy import sparse

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.cluster.solve import solve
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.graph.laplacian import Laplacian
from dist_smmcl.linalg.lanes import LANES
from dist_smmcl.settings import Settings
from dist_smmcl.store import Ref


def inverse_diagonal(
    work: Workspace, graph: Laplacian, diagonal: np.ndarray, settings: Settings, components: np.ndarray | None = None
) -> np.ndarray:
    """Return diag (diag(`diagonal`) − W)⁻¹ over the rows where `diagonal` is not zero, and zero on the others.

    For the singular L itself, give its `components`. The inverse is then D^-½(I − S)⁺D^-½, which yields the same
    commute times as L⁺ and is what preconditioned CG applies.
    """
    rng, rows, active = np.random.default_rng(settings.random_state), spans(graph.bounds), np.flatnonzero(diagonal)
    if not len(active):
        return np.zeros(len(diagonal))
    count, dtype = min(settings.probes, len(active)), np.dtype(settings.dtype)
    signs, probe_of = rng.choice(np.array([-1, 1], dtype), len(active)), rng.permutation(len(active)) % count
    probes = sparse.csr_array((signs, (active, probe_of)), (len(diagonal), count))
    # The null vectors of I − S, one per component, are taken out of S.
    null = sparse.csr_array((len(diagonal), 1), dtype=dtype)
    if components is not None:
        volumes = np.bincount(components, diagonal)
        entries = np.sqrt(diagonal[active] / volumes[components[active]]).astype(dtype)
        null = sparse.csr_array((entries, (active, components[active])), (len(diagonal), len(volumes)))

    with work.scratch() as shelf:
        z, u, along = (shelf.put_sparse(matrix) for matrix in (probes, null, (null.T @ probes).tocsr()))
        roots = shelf.put(np.sqrt(diagonal).astype(dtype))

        blocks = range(len(rows))
        smoothed: list[list[Ref]] = []

        def right_side(block: int, columns: slice) -> np.ndarray:
            return smoothed[block][columns.start // LANES].get() * roots.get()[rows[block], None]

        def smooth(block: int) -> list[Ref]:
            y = (system.scaled(block, system.scale.get()) @ z.get() - u.get()[rows[block]] @ along.get()).toarray()
            return [shelf.put(y[:, columns]) for columns in system.column_blocks()]

        def estimate(block: int) -> np.ndarray:
            s, y = system.scaled(block, system.scale.get()), np.hstack([ref.get() for ref in smoothed[block]])
            x = solution.block(block) * roots.get()[rows[block], None]
            return 1 + (s * s).sum(1) + np.einsum("ij,ij->i", y, x - y)

        system = graph.system(diagonal, right_side, count, settings.tolerance, shelf)
        smoothed += work.map(smooth, blocks)
        (solution,) = solve(work, [system], shelf)
        scaled = np.concatenate(work.map(estimate, blocks))
    if components is None:
        scaled = np.maximum(scaled, 1)  # a bound that noise must not cross, since difficulties are positive
    return np.divide(scaled - 3 * (null * null).sum(1), diagonal, out=np.zeros(len(diagonal)), where=diagonal > 0)
