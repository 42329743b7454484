"""Nearest neighbours, block-parallel: each row is compared with the rows of its nearest cells."""

from bisect import bisect_left
from functools import partial
from typing import Literal

import numpy as np
from msgspec import Struct

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import GraphRecipe
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.adjacency import Quality
from dist_smmcl.dataset.cells import Index
from dist_smmcl.graph.descent import MOST_VALUES, descent_neighbours, refuse_too_large
from dist_smmcl.linalg.grouping import group_by
from dist_smmcl.linalg.nearest import Nearest, nearest
from dist_smmcl.store import ArrayWriter, Ref

DEPTH = 4
"""The exact search of a sample keeps this many times `n_neighbors`, to see what fewer cells would find instead."""


class Neighbours(Struct, frozen=True):
    """For each block of rows: their neighbours' positions and squared distances, nearest first, padded with -1."""

    ids: list[Ref]
    squared: list[Ref]
    quality: Quality
    probes: int = 0
    """The cells that each row was compared with; 0 if no fewer than all would do."""
    mended: int = 0
    """The rows that have come, changed or gone since the last full search."""


def find_neighbours(work: Workspace, index: Index, count: int, settings: Settings, writer: ArrayWriter) -> Neighbours:
    """Return `count` neighbours per row of the index. Their quality is judged on the first `n_neighbors`.

    The search probes as many cells as the recall needs; where that is costly, only as many as the stretch needs.
    """
    recipe = settings.recipe.graph
    cells, width = index.centroids.get().shape
    bounds = np.cumsum([0, *(len(ref.get()) for ref in index.cells)]).tolist()
    few = recipe.candidates if settings.search == "auto" else recipe.descent_widths[0] * count
    if settings.exact_search or bounds[-1] <= few:
        return Neighbours(*_search(work, index, count, cells, writer), Quality("exact"))

    rng = np.random.default_rng(settings.random_state)
    sample = rng.choice(bounds[-1], min(recipe.recall_rows, bounds[-1]), replace=False)
    true_squared, probes = _exact_on_sample(work, index, bounds, sample, settings)

    def judged(method: Literal["cells", "pynndescent"], ids: list[Ref], squared: list[Ref]) -> Neighbours:
        found = take(work, lambda block: squared[block].get(), bounds, sample)
        quality = measure(method, found[:, : settings.n_neighbors], true_squared)
        return Neighbours(ids, squared, quality, probes)

    widths: tuple[int, ...] = ()
    if settings.search == "pynndescent":
        widths = recipe.descent_widths
        refuse_too_large(bounds[-1], width, widths[-1] * count, work.engine.capacity.memory)
    elif settings.search == "auto" and bounds[-1] * width <= MOST_VALUES:
        costly = probes > recipe.descent_pays * affordable_probes(index, bounds[-1], recipe)
        widths = recipe.descent_widths[:1] if costly else ()
    for factor in widths:
        descend = partial(descent_neighbours, index, count, factor * count, settings.random_state, writer)
        if (found := judged("pynndescent", *work.call(descend))).quality.suffices(settings):
            return found
    while True:
        found = judged("cells", *_search(work, index, count, probes, writer))
        if found.quality.suffices(settings) or probes >= cells:
            return found
        probes *= 2


def affordable_probes(index: Index, rows: int, recipe: GraphRecipe) -> int:
    """Return the number of cells that hold as many of the index's `rows` as are cheap to compare a row with."""
    return max(recipe.candidates * len(index.centroids.get()) // rows, recipe.fewest_probes)


def probe_cells(found: Nearest, index: Index, probes: int, first_block: int = 0) -> None:
    """Offer each of `found`'s queries the points in its `probes` nearest cells, reading one block at a time."""
    centroids = index.centroids.get()
    if probes < len(centroids):
        order, starts = group_by(nearest(found.queries, centroids, probes).ravel(), len(centroids))
        visitors = np.split(order // probes, starts[1:-1])
    else:
        visitors = [np.arange(len(found.queries))] * len(centroids)
    for block in np.roll(np.arange(len(index.points)), -first_block):
        cells = index.cells[block].get()
        order, starts = group_by(cells, len(centroids))
        if visited := [cell for cell in np.flatnonzero(np.diff(starts)) if len(visitors[cell])]:
            points, rows = index.points[block].get(), index.rows[block].get()
            if (cells[1:] < cells[:-1]).any():  # a block of several appended batches
                points, rows = points[order], rows[order]
            for cell in visited:
                members = slice(starts[cell], starts[cell + 1])
                found.offer(points[members], rows[members], visitors[cell])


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
    """Return the sampled rows' exact squared distances, and the number of cells to probe."""
    queries = take(work, lambda block: index.points[block].get(), bounds, sample)
    recipe = settings.recipe.graph
    count, twin = settings.n_neighbors, twin_distance(index)

    def exact(block: int) -> tuple[np.ndarray, np.ndarray]:
        points = index.points[block].get()
        found = Nearest(queries, DEPTH * count, sample, twin).offer(points, bounds[block] + np.arange(len(points)))
        return index.cells[block].get()[np.maximum(found.ids - bounds[block], 0)], found.squared

    cells, squared = (np.hstack(parts) for parts in zip(*work.map(exact, range(len(index.points))), strict=True))
    # Each block kept a twin of its own, and a search keeps only one.
    best = np.argsort(squared, axis=1, kind="stable")
    cells, squared = np.take_along_axis(cells, best, 1), np.take_along_axis(squared, best, 1)
    squared[:, 1:][squared[:, 1:] <= twin] = np.inf
    true, centroids = np.sort(squared, 1)[:, :count], index.centroids.get()
    order = np.argsort((centroids * centroids).sum(1) - 2 * queries @ centroids.T, axis=1)
    ranks = np.take_along_axis(np.argsort(order, axis=1), cells, 1)
    beyond = np.where(np.isfinite(squared), squared, 0).max(1, keepdims=True)

    def enough(probes: int) -> bool:
        quality = measure("cells", np.sort(np.where(ranks < probes, squared, beyond), 1)[:, :count], true)
        near_enough = probes >= affordable_probes(index, bounds[-1], recipe) and quality.stretch < settings.stretch
        return near_enough or quality.recall >= min(settings.recall + recipe.recall_margin, 1)

    return true, bisect_left(range(len(centroids)), True, lo=min(recipe.fewest_probes, len(centroids)), key=enough)


def _search(work: Workspace, index: Index, count: int, probes: int, writer: ArrayWriter) -> tuple[list[Ref], list[Ref]]:
    twin = twin_distance(index)

    def search_block(block: int) -> tuple[Ref, Ref]:
        found = Nearest(index.points[block].get(), count, index.rows[block].get(), twin)
        # Its own block comes first, so that a row soon has neighbours that most later candidates cannot beat.
        probe_cells(found, index, probes, first_block=block)
        return writer.put(found.ids), writer.put(found.squared)

    ids, squared = zip(*work.map(search_block, range(len(index.points))), strict=True)
    return list(ids), list(squared)
