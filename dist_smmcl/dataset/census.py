"""What the driver knows of every row, in five bytes: enough to draw samples, and to tell which rows are copies."""

from dataclasses import dataclass, field

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.store import Ref, Vector, content_hash


@dataclass(frozen=True)
class Copies:
    """Rows with the same raw features as an earlier row of their block, which stands for them."""

    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    """Ascending positions."""
    originals: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))

    def originals_of(self, positions: np.ndarray) -> np.ndarray:
        """Return the position that stands for each of these."""
        if not len(self.rows):
            return positions
        at = np.minimum(np.searchsorted(self.rows, positions.astype(self.rows.dtype)), len(self.rows) - 1)
        return np.where(self.rows[at] == positions, self.originals[at], positions)

    def counts(self, originals: np.ndarray) -> np.ndarray:
        """Return how many rows each of these positions stands for."""
        ordered, originals = np.sort(self.originals), originals.astype(self.originals.dtype)
        return 1 + np.searchsorted(ordered, originals, "right") - np.searchsorted(ordered, originals)

    def sources(self, bounds: list[int]) -> Vector:
        """Return, for each position, the row of its block that stands for it."""
        starts = np.array(bounds, np.int32)
        within = self.originals - starts[np.searchsorted(starts, self.rows, "right") - 1]
        return Vector.scattered(self.rows, within, -1, bounds).map(_or_itself)

    def left_out(self, mask: np.ndarray) -> np.ndarray:
        """Return a mask of positions without the copies."""
        rest = mask.copy()
        rest[self.rows] = False
        return rest


@dataclass(frozen=True)
class Census:
    keys: np.ndarray
    """A random number in [0, 1] for each position, by which all samples of rows are drawn."""
    featured: np.ndarray
    """Which positions have a view of features."""
    copies: Copies


def census_of(work: Workspace, dataset: Dataset, random_state: int) -> Census:
    """Rows with given edges may differ in those, so none of them is a copy."""

    def count(start: int, keys: Ref, present: Ref, block: Ref) -> list[np.ndarray]:
        digests, copies, originals = block.get(), np.zeros(0, int), np.zeros(0, int)
        if not has_edges and not np.diff(np.sort(digests)).all():  # sorting values alone is several times faster
            _, first, group = np.unique(digests, return_index=True, return_inverse=True)
            copies = np.flatnonzero(first[group] != np.arange(len(group)))
            originals = first[group[copies]]
        return [keys.get(), present.get().any(1), *((start + each).astype(np.int32) for each in (copies, originals))]

    key, has_edges = content_hash("census", (dataset.ingested or dataset).key, random_state), bool(dataset.given)
    if key not in work.kept:
        vectors = dataset.random_keys(random_state), dataset.present(), dataset.digests()
        blocks = work.map(count, dataset.bounds[:-1], *(vector.blocks for vector in vectors))
        keys, featured, copies, originals = map(np.concatenate, zip(*blocks, strict=True))
        work.kept[key] = Census(keys, featured, Copies(copies, originals))
    return work.kept[key]


def draw(eligible: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` of the rows that a mask marks, ascending: those with the smallest keys."""
    limit = (2 * count + 1) / max(int(np.count_nonzero(eligible)), 1)
    while len(rows := np.flatnonzero(eligible & (keys <= limit))) < count and limit < 1:
        limit *= 2
    return rows if len(rows) <= count else np.sort(rows[np.argpartition(keys[rows], count)[:count]])


def _or_itself(sources: np.ndarray) -> np.ndarray:
    return np.where(sources < 0, np.arange(len(sources), dtype=sources.dtype), sources)
