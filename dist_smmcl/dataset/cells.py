"""K-means cells: the unit of neighbour search, and the order of rows in blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dist_smmcl.cluster.blocks import exchange, take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.linalg.kmeans import assign_cells, kmeans
from dist_smmcl.store import ArrayWriter, Ref


@dataclass(frozen=True)
class Index:
    """Points in blocks, with their cells. `rows` are their positions in the data set."""

    centroids: Ref
    points: list[Ref]
    cells: list[Ref]
    rows: list[Ref]


def sample_size(rows: int, blocks: int, settings: Settings) -> int:
    """Return how many of `rows` points `fit_cells` makes use of."""
    return min(rows, settings.recipe.graph.sample_per_cell * _cell_count(rows, blocks, rows, settings))


def fit_cells(sample: np.ndarray, rows: int, blocks: int, settings: Settings) -> tuple[np.ndarray, list[int]]:
    """Return the centroids for `rows` points, near ones adjacent, and the cells at which about `blocks` blocks cut.

    The `sample` is in random order.
    """
    sample = sample[: sample_size(rows, blocks, settings)]
    centroids = kmeans(sample, _cell_count(rows, blocks, len(sample), settings))
    centroids = centroids[_by_locality(centroids)]
    sizes = np.bincount(assign_cells(sample, centroids), minlength=len(centroids))
    cuts = np.searchsorted(np.cumsum(sizes) - sizes / 2, np.arange(1, blocks) * len(sample) / blocks)
    return centroids, np.unique([0, *cuts, len(centroids)]).tolist()


def build_index(
    work: Workspace,
    points: Callable[[int], np.ndarray],
    present: np.ndarray,
    random_keys: np.ndarray,
    bounds: Sequence[int],
    writer: ArrayWriter,
    settings: Settings,
) -> Index:
    """Sort the `present` rows of the blocks that `points` returns into cells of their own."""
    rows, blocks = np.flatnonzero(present), len(bounds) - 1
    sample = take(work, points, bounds, rows[np.argsort(random_keys[rows])[: sample_size(len(rows), blocks, settings)]])
    centroids, cuts = fit_cells(sample, len(rows), blocks, settings)
    shared, mask = writer.put(centroids), writer.put(present)

    def send(block: int) -> tuple[np.ndarray, ...]:
        kept = np.flatnonzero(mask.get()[bounds[block] : bounds[block + 1]])
        values = points(block)[kept]
        return assign_cells(values, shared.get()), values, (kept + bounds[block]).astype(np.int32)

    placed = exchange(work, range(blocks), send, cuts, lambda _, *arrays: [writer.put(array) for array in arrays])
    cells, values, positions = (list(column) for column in zip(*placed, strict=True))
    return Index(shared, values, cells, positions)


def restricted(work: Workspace, index: Index, present: np.ndarray, bounds: Sequence[int], writer: ArrayWriter) -> Index:
    """Return the index of a data set with only its `present` rows, in the same cells."""

    def keep(refs: tuple[Ref, Ref, Ref], mask: np.ndarray) -> list[Ref]:
        return list(refs) if mask.all() else [writer.put(ref.get()[mask]) for ref in refs]

    blocks = zip(zip(index.points, index.cells, index.rows, strict=True), np.split(present, bounds[1:-1]), strict=True)
    kept = work.map(keep, *zip(*((refs, mask) for refs, mask in blocks if mask.any()), strict=True))
    points, cells, rows = (list(column) for column in zip(*kept, strict=True))
    return Index(index.centroids, points, cells, rows)


def _cell_count(rows: int, blocks: int, sampled: int, settings: Settings) -> int:
    recipe, root = settings.recipe.graph, int(rows**0.5)
    finer = min(rows // recipe.cell_rows, recipe.most_cells * root, 2 * sampled // recipe.sample_per_cell)
    return max(min(root, rows // 256), finer, 4 * blocks - 3)


def _by_locality(points: np.ndarray) -> np.ndarray:
    """Order points by halving them, again and again, along the direction in which they spread most."""
    if len(points) <= 2:
        return np.arange(len(points))
    centred = points - points.mean(0, dtype=np.float64)
    along = centred @ centred[np.argmax((centred * centred).sum(1))]
    for _ in range(3):
        along = centred @ (along @ centred) / max(np.abs(along).max(), 1e-30)
    halves = np.array_split(np.argsort(along, kind="stable"), 2)
    return np.concatenate([half[_by_locality(points[half])] for half in halves])
