"""Identical rows as one point, and seeds that are near copies of each other."""

import numpy as np

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.census import Copies
from dist_smmcl.graph.neighbours import Neighbours
from dist_smmcl.linalg.near_copies import first_of_group


def onto_originals(
    seeds: np.ndarray, prior_weights: np.ndarray | None, copies: Copies
) -> tuple[np.ndarray, np.ndarray | None]:
    """Move the seeds of identical rows to the first of those. Real seeds beat priors, and then the commonest wins."""
    rows = np.flatnonzero(seeds >= 0)
    if (copies.originals_of(rows) == rows).all():
        return seeds, prior_weights
    is_real = np.ones(len(rows)) if prior_weights is None else prior_weights[rows] == 0
    pairs = np.unique(np.stack([copies.originals_of(rows), seeds[rows]]), axis=1, return_inverse=True)[1]
    rows = rows[np.lexsort((seeds[rows], -np.bincount(pairs)[pairs], 1 - is_real))]
    points, first = np.unique(copies.originals_of(rows), return_index=True)
    moved = np.full_like(seeds, -1)
    moved[points] = seeds[rows[first]]
    if prior_weights is None:
        return moved, None
    weights = np.zeros_like(prior_weights)
    weights[points] = prior_weights[rows[first]]
    return moved, weights


def find_near_copies(
    work: Workspace, neighbours: Neighbours | None, bounds: list[int], seeds: np.ndarray, settings: Settings
) -> np.ndarray:
    """Return the positions of the seeds that are near copies of an earlier one of their class, and of that one."""
    rows = np.flatnonzero(seeds >= 0)
    if neighbours is None or not len(rows):
        return np.zeros((2, 0), int)
    ids = take(work, lambda block: neighbours.ids[block].get(), bounds, rows)
    squared = take(work, lambda block: neighbours.squared[block].get(), bounds, rows)
    # The furthest known neighbour, because a seed with many copies has nothing else among its nearest.
    limit = settings.recipe.fusion.near_copy * np.median(np.where(np.isfinite(squared), squared, 0).max(1))
    alike = (ids >= 0) & (squared <= limit) & (seeds[ids] == seeds[rows, None])
    numbers = np.full(ids.shape, -1)
    numbers[alike] = np.searchsorted(rows, ids[alike])
    first = first_of_group(numbers, squared, limit)
    return np.stack([rows, rows[first]])[:, first != np.arange(len(rows))]
