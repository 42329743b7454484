"""Where the rows lie, judged on a sample: the regions that have no seed, and a map."""

from dataclasses import dataclass

import numpy as np

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.linalg.kmeans import kmeans
from dist_smmcl.linalg.nearest import nearest
from dist_smmcl.linalg.tsne import tsne
from dist_smmcl.runs.review import training_seeds
from dist_smmcl.runs.rows import Rows

SAMPLE, SEEDS = 20_000, 50_000
CELLS_PER_CLASS, FEWEST_CELLS, ROWS_PER_CELL = 2, 30, 20
REGIONS, EXAMPLES = 8, 3
MAP_ROWS, MAP_SEEDS = 1200, 150


@dataclass(frozen=True)
class Sample:
    """Random rows and seeds, by their numbers in the user's order, with their features."""

    rows: np.ndarray
    points: np.ndarray
    seeds: np.ndarray
    seed_points: np.ndarray


@dataclass(frozen=True)
class Region:
    size: int
    """Estimated rows."""
    support: float
    label: str | None
    """The commonest."""
    rows: list[int]
    """The most central."""


@dataclass(frozen=True)
class Map:
    rows: list[int]
    places: list[list[float]]
    """In the unit square."""
    labels: list[int]
    confidence: list[float]
    is_seed: list[bool]


def sample_points(work: Workspace, rows: Rows, dataset: Dataset) -> Sample:
    rng = np.random.default_rng(0)
    featured, features = np.any(dataset.present().get()[rows.positions], axis=1), dataset.features
    random = rng.choice(np.flatnonzero(featured), min(SAMPLE, int(featured.sum())), replace=False)
    seeds = rng.permutation(np.flatnonzero(featured & (training_seeds(rows.run) >= 0)[rows.positions]))[:SEEDS]
    points = take(work, lambda block: features[block].get(), dataset.bounds, rows.positions[np.append(random, seeds)])
    return Sample(random, points[: len(random)], seeds, points[len(random) :])


def find_seedless(rows: Rows, sample: Sample) -> list[Region]:
    """Return the k-means cells without a seed in which the most rows have little support."""
    count = min(max(CELLS_PER_CLASS * len(rows.run.classes), FEWEST_CELLS), len(sample.rows) // ROWS_PER_CELL + 1)
    centres = kmeans(sample.points, count, iterations=10)
    cells = nearest(sample.points, centres)[:, 0]
    neglect = np.bincount(cells, np.exp(-2 * rows.support[sample.rows]), len(centres))
    neglect[nearest(sample.seed_points, centres)[:, 0]] = 0
    regions = []
    for cell in np.argsort(-neglect, kind="stable")[: min(REGIONS, np.count_nonzero(neglect))]:
        members = sample.rows[cells == cell]
        central = np.argsort(np.square(sample.points[cells == cell] - centres[cell]).sum(1))[:EXAMPLES]
        label = [None, *rows.run.classes][np.bincount(rows.labels[members] + 1).argmax()]
        size = round(len(members) / len(sample.rows) * len(rows.positions))
        regions.append(Region(size, float(rows.support[members].mean()), label, members[central].tolist()))
    return regions


def draw_map(rows: Rows, sample: Sample) -> Map:
    """Lay out some rows and seeds by t-SNE."""
    others = np.flatnonzero(~rows.is_seed[sample.rows])[:MAP_ROWS]
    chosen = np.append(sample.rows[others], sample.seeds[:MAP_SEEDS])
    points = np.vstack([sample.points[others], sample.seed_points[:MAP_SEEDS]])
    places = np.pad(points, ((0, 0), (0, 2)))[:, :2]
    if points.shape[1] > 2 and len(np.unique(points, axis=0)) > 3:
        places = tsne(points)
    places = (places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-30)
    vectors = rows.labels, rows.confidence, rows.is_seed
    return Map(chosen.tolist(), places.tolist(), *(vector[chosen].tolist() for vector in vectors))
