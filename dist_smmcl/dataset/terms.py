"""Sparse views, unreduced. A rare word ties two short texts together, and no reduction keeps it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import GraphRecipe
from dist_smmcl.dataset.reduction import Reduction, prepare
from dist_smmcl.dataset.sample import Sample
from dist_smmcl.dataset.scan import Part, Scan
from dist_smmcl.store import ArrayWriter, SparseRef


def has_terms(samples: Sequence[Sample], reductions: Sequence[Reduction], share: float, recipe: GraphRecipe) -> bool:
    """Return whether all views were reduced as text, and are small enough to keep. The samples are this `share`."""
    if not reductions or not all(each.unit and each.basis is not None for each in reductions):
        return False
    values = sum((piece.get() != 0).sum() for sample in samples for piece in sample.pieces)
    return bool(values <= share * recipe.most_terms)


def keep_terms(
    work: Workspace,
    scans: Sequence[Scan],
    reductions: Sequence[Reduction],
    kept: np.ndarray,
    numbers: np.ndarray,
    earlier: Sequence[SparseRef],
    writer: ArrayWriter,
) -> list[SparseRef]:
    """Return each view's unit rows, in the user's order.

    Row i is row `kept[i]` of the `earlier` ones, unless that is -1. The scanned rows become the rows `numbers`.
    """

    def read(reduction: Reduction, part: Part) -> SparseRef:
        pieces = [sparse.csr_array(values) for values, _ in part.read()]
        return scratch.put_sparse(prepare(sparse.vstack(pieces, "csr"), reduction.root, True, np.dtype(np.float32)))

    def assemble(pieces: list[SparseRef], sources: np.ndarray) -> SparseRef:
        blocks = [piece.get().astype(np.float32) for piece in pieces]
        rows = sparse.vstack([*blocks, sparse.csr_array((1, blocks[0].shape[1]), dtype=np.float32)], "csr")
        return writer.named("terms", holds="a sparse view's unit rows, in the input's order").put_sparse(rows[sources])

    terms = []
    with work.scratch() as scratch:
        for view, reduction in enumerate(reductions):
            pieces, sources = list(earlier[view : view + 1]), kept.copy()  # -1 takes the last row, which is empty
            if scans:
                parts = scans[view].parts
                places = np.concatenate([numbers[part.rows] for part in parts])
                sources[places] = sum(len(piece.indptr.get()) - 1 for piece in pieces) + np.arange(len(places))
                pieces += work.map(partial(read, reduction), parts)
            terms.append(work.call(partial(assemble, pieces, sources)))
    return terms
