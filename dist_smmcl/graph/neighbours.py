"""Nearest neighbours, block-parallel: each row is compared with the rows of its nearest cells."""

from bisect import bisect_left
from functools import partial
from typing import Literal

import numpy as np
from msgspec import Struct

from dist_smmcl.cluster.blocks import by_block, take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import GraphRecipe
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.adjacency import Quality
from dist_smmcl.dataset.cells import Index
from dist_smmcl.graph.descent import MOST_VALUES, descent_neighbours, refuse_too_large
from dist_smmcl.graph.visits import search_all, search_cells
from dist_smmcl.linalg.kmeans import cells_before
from dist_smmcl.linalg.nearest import LIKELY, Nearest
from dist_smmcl.store import ArrayWriter, Ref, Vector

DEPTH = 4
"""The exact search of a sample keeps this many times `n_neighbors`, to see what fewer cells would find instead."""


class Neighbours(Struct, frozen=True):
    """For each block of rows: their neighbours' positions and squared distances, nearest first, padded with -1."""

    ids: list[Ref]
    squared: list[Ref]
    quality: Quality
    probes: int = 0
    """The cells that a new row must be compared with to find as much; 0 if no fewer than all would do."""
    mended: int = 0
    """The rows that have come, changed or gone since the last full search."""


def find_neighbours(work: Workspace, index: Index, count: int, settings: Settings, writer: ArrayWriter) -> Neighbours:
    """Return `count` neighbours per row of the index. Their quality is judged on the first `n_neighbors`.

    The search visits as many cells as the recall needs; where that is costly, only as many as the stretch needs.
    """
    recipe = settings.recipe.graph
    cells, width = index.centroids.get().shape
    sizes, held = zip(*work.map(lambda ref: (len(ref.get()), np.unique(ref.get())), index.cells), strict=True)
    bounds, twin = np.cumsum([0, *sizes]).tolist(), twin_distance(index)
    few = recipe.candidates if settings.search == "auto" else recipe.descent_widths[0] * count
    if settings.exact_search or bounds[-1] <= few:
        return Neighbours(*search_all(work, index, count, twin, writer), Quality("exact"))

    rng = np.random.default_rng(settings.random_state)
    sample = rng.choice(bounds[-1], min(recipe.recall_rows, bounds[-1]), replace=False)
    true_squared, visits = _exact_on_sample(work, index, bounds, sample, settings)

    def judged(method: Literal["cells", "pynndescent"], ids: list[Ref], squared: list[Ref]) -> Neighbours:
        found = take(work, lambda block: squared[block].get(), bounds, sample)
        quality = measure(method, found[:, : settings.n_neighbors], true_squared)
        return Neighbours(ids, squared, quality, 2 * visits - 1)

    widths: tuple[int, ...] = ()
    if settings.search == "pynndescent":
        widths = recipe.descent_widths
        refuse_too_large(bounds[-1], width, widths[-1] * count, work.engine.capacity.memory)
    elif settings.search == "auto" and bounds[-1] * width <= MOST_VALUES:
        costly = visits > recipe.descent_pays * affordable_probes(index, bounds[-1], recipe)
        widths = recipe.descent_widths[:1] if costly else ()
    for factor in widths:
        descend = partial(descent_neighbours, index, count, factor * count, settings.random_state, writer)
        if (found := judged("pynndescent", *work.call(descend))).quality.suffices(settings):
            return found
    deviations = LIKELY
    while 2 * visits <= cells:
        found = judged("cells", *search_cells(work, index, held, count, visits, twin, deviations, writer))
        if found.quality.suffices(settings):
            return found
        visits, deviations = 2 * visits, np.inf  # the sample foretold better, so the short codes may be to blame
    visits = cells
    return judged("cells", *search_all(work, index, count, twin, writer))


def affordable_probes(index: Index, rows: int, recipe: GraphRecipe) -> int:
    """Return the number of cells that hold as many of the index's `rows` as are cheap to compare a row with."""
    return max(recipe.candidates * len(index.centroids.get()) // rows, recipe.fewest_probes)


def measure(method: Literal["cells", "pynndescent"], found: np.ndarray, true: np.ndarray) -> Quality:
    """Compare squared distances, not ids, so that either of two equally near rows counts."""
    exists = np.isfinite(true)
    furthest = np.where(exists, true, 0).max(1, keepdims=True)
    recall = (found <= furthest * (1 + 1e-4)).sum() / exists.sum()
    ratios = np.sqrt(np.where(exists, found, 0)).sum(1) / np.maximum(np.sqrt(np.where(exists, true, 0)).sum(1), 1e-30)
    return Quality(method, float(min(recall, 1)), float(np.clip(np.maximum(ratios, 1).mean() - 1, 0, 1e6)))


def twin_distance(index: Index) -> float:
    """Return the squared distance within which two points are one point but for rounding."""
    centroids = index.centroids.get()
    return float((centroids * centroids).sum(1).mean() * (8 * np.finfo(centroids.dtype).eps) ** 2)


def _exact_on_sample(
    work: Workspace, index: Index, bounds: list[int], sample: np.ndarray, settings: Settings
) -> tuple[np.ndarray, int]:
    """Return the sampled rows' exact squared distances, and the number of cells that each row must visit."""
    queries = take(work, lambda block: index.points[block].get(), bounds, sample)
    recipe, centroids = settings.recipe.graph, index.centroids.get()
    count, twin = settings.n_neighbors, twin_distance(index)

    def exact(block: int) -> tuple[np.ndarray, np.ndarray]:
        points = index.points[block].get()
        found = Nearest(queries, DEPTH * count, sample, twin).offer(points, bounds[block] + np.arange(len(points)))
        return found.ids, found.squared

    found = Nearest(queries, DEPTH * count, sample, twin)
    for ids, squared in work.map(exact, range(len(index.points))):
        found.merge(np.nonzero(ids >= 0)[0], ids[ids >= 0], squared[ids >= 0])
    squared, own_cells = found.squared, take(work, Vector(index.cells).block, bounds, sample)

    def meeting(block: int, askers: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return how many cells either row of a pair must visit before it comes to that of the other."""
        centroids, cells = index.centroids.get(), index.cells[block].get()[rows]
        forth = cells_before(queries, own_cells, centroids, askers, cells)
        points = index.points[block].get()[rows[forth > 1]]
        back = cells_before(points, cells[forth > 1], centroids, np.arange(len(points)), own_cells[askers[forth > 1]])
        forth[forth > 1] = np.minimum(forth[forth > 1], back)
        return forth

    ranks, parts = np.zeros(squared.shape, int), by_block(found.ids.ravel(), bounds)
    rows = [found.ids.ravel()[part] - start for part, start in zip(parts, bounds, strict=False)]
    askers = [part // (DEPTH * count) for part in parts]
    ranks.flat[np.concatenate(parts)] = np.concatenate(work.map(meeting, range(len(parts)), askers, rows))
    true = squared[:, :count]
    beyond = np.where(np.isfinite(squared), squared, 0).max(1, keepdims=True)
    affordable = _visits(affordable_probes(index, bounds[-1], recipe))

    def enough(visits: int) -> bool:
        quality = measure("cells", np.sort(np.where(ranks < visits, squared, beyond), 1)[:, :count], true)
        near_enough = visits >= affordable and quality.stretch < settings.stretch
        return near_enough or quality.recall >= min(settings.recall + recipe.recall_margin, 1)

    fewest = min(_visits(recipe.fewest_probes), len(centroids))
    return true, bisect_left(range(len(centroids)), True, lo=fewest, key=enough)


def _visits(probes: int) -> int:
    """Return the visits that find as much as so many probes: but for its own cell, a row is visited as it visits."""
    return probes // 2 + 1
