"""Views that agree with no other view are noise, or tell something new. Only the seeds can say which."""

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.joining import variances_of
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.linalg.grouping import group_sums
from dist_smmcl.store import ArrayWriter, fingerprint


def select_views(work: Workspace, dataset: Dataset, seeds: np.ndarray, settings: Settings) -> Dataset:
    """Return the data set with those views muted that neither another view nor the seeds vouch for."""
    joining, features, vouched = dataset.joining, dataset.features, np.array(dataset.joining.vouched, bool)
    if vouched.all():
        return dataset
    recipe, rng = settings.recipe.joining, np.random.default_rng(settings.random_state)
    rows = rng.permutation(np.flatnonzero(seeds >= 0))[: recipe.seeds]
    points, present = take(work, lambda block: features[block].get(), dataset.bounds, rows), dataset.present()[rows].T
    evidence = np.array(
        [
            _class_evidence(points[has, columns], seeds[rows][has], recipe.shuffles, rng)
            for columns, has in zip(dataset.columns, present, strict=True)
        ]
    )
    kept = vouched | (evidence > recipe.informative) if vouched.any() or evidence.max() > recipe.convincing else vouched
    variances = variances_of(kept, np.array(joining.copies))
    if variances == joining.variances:
        return dataset
    key = fingerprint(dataset.key, variances)

    def build(writer: ArrayWriter) -> Dataset:
        rejoined, factors = joining.rescaled(variances, writer)
        segments = [
            structs.replace(
                segment, features=work.map(lambda block: writer.put(block.get() * factors), segment.features)
            )
            for segment in dataset.segments
        ]
        centroids = writer.put(dataset.centroids.get() * factors)
        appended = dataset.appended and structs.replace(
            dataset.appended, parent=fingerprint(dataset.appended.parent, variances)
        )
        return structs.replace(
            dataset,
            key=key,
            joining=rejoined,
            centroids=centroids,
            segments=segments,
            ingested=dataset,
            appended=appended,
        )

    return work.stage("dataset selected", key, Dataset, build)


def _class_evidence(points: np.ndarray, labels: np.ndarray, shuffles: int, rng: np.random.Generator) -> float:
    """Return how far the scatter between classes exceeds that of shuffled labels, in standard deviations."""
    counts = np.bincount(labels)
    if counts.max(initial=0) < 2:
        return 0.0
    centred = points - points.mean(0, dtype=float)

    def between(labels: np.ndarray) -> float:
        return float(np.square(group_sums(centred, labels, len(counts))).sum(1) @ (1 / np.maximum(counts, 1)))

    chance = np.array([between(rng.permutation(labels)) for _ in range(shuffles)])
    return float((between(labels) - chance.mean()) / (chance.std() + 1e-6 * chance.mean() + 1e-300))
