"""Views that come as graphs, in the data set's order of rows and with weights that float32 can solve on."""

import numpy as np
from scipy import sparse

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.adjacency import Adjacency, Quality, build_adjacency
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.dataset.scan import Part, Scan
from dist_smmcl.linalg.edges import Edges
from dist_smmcl.store import ArrayWriter


def given_graph(work: Workspace, scan: Scan, dataset: Dataset, settings: Settings, writer: ArrayWriter) -> Adjacency:
    recipe = settings.recipe.graph
    with work.scratch() as scratch:
        positions = scratch.put(dataset.positions())

        def read(part: Part) -> Edges:
            links = sparse.vstack([values for values, _ in part.read()], "coo")
            origins, targets = positions.get()[part.rows][links.row], positions.get()[links.col]
            kept = origins != targets
            return origins[kept], targets[kept], links.data[kept].astype(float)

        def extremes(part: Part) -> tuple[float, float]:
            weights = read(part)[2]
            return weights.min(initial=np.inf), weights.max(initial=0)

        lightest, heaviest = np.transpose(work.map(extremes, scan.parts))
        ranked = heaviest.max() / recipe.widest_range > lightest.min()
        # The weights' unit means nothing, and one that is far from 1 would overflow or vanish in a product.
        unit = heaviest.max() if heaviest.max() and not 1e-3 < heaviest.max() < 1e6 else 1.0

        def edges(part: Part) -> Edges:
            origins, targets, weights = read(part)
            if ranked:
                order = np.lexsort((-weights, origins))
                ranks = np.arange(len(order)) - np.searchsorted(origins[order], origins[order])
                kept, ranks = order[ranks < recipe.heaviest], ranks[ranks < recipe.heaviest]
                return origins[kept], targets[kept], (1 - ranks / recipe.heaviest).astype(settings.dtype)
            return origins, targets, (weights / unit).astype(settings.dtype)

        return build_adjacency(work, scan.view.name, scan.parts, edges, dataset.bounds, Quality("given"), writer)
