"""The data set as the seeds would have it: with views of noise muted, and the others scaled and weighted."""

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.census import census_of
from dist_smmcl.dataset.choice import NO_DECIDERS, Deciders, choose_views
from dist_smmcl.dataset.joining import MUTED, Joining, variances_of
from dist_smmcl.dataset.record import Dataset, put_segment_array
from dist_smmcl.dataset.rescaling import Rescaler, ViewChoice
from dist_smmcl.errors import InputError
from dist_smmcl.io.quoting import listed
from dist_smmcl.linalg.grouping import group_sums
from dist_smmcl.store import ArrayWriter, Ref, Vector, digest, fingerprint


def select_views(
    work: Workspace,
    dataset: Dataset,
    seeds: np.ndarray,
    settings: Settings,
    earlier: Joining | None = None,
    *,
    choose: bool,
) -> tuple[Dataset, Deciders]:
    """Return the data set to label. Only with `choose` do the seeds do more than mute views.

    The `earlier` run's choice stands until another is clearly better, so that new seeds seldom cost new graphs.
    """
    given, deciders = _given_weights(dataset, settings), NO_DECIDERS
    choice = ViewChoice.weighted(_informative(work, dataset, seeds, settings) if given is None else given)
    if choose and dataset.names and settings.scaling == "auto" and settings.recipe.choice.rows:
        with work.timed("choice"):
            standing = None if given is not None else _standing(dataset.joining, earlier, choice)
            choice, deciders = choose_views(work, dataset, choice, standing, seeds, settings, weigh=given is None)
    usual = ViewChoice.weighted(dataset.joining.weights)
    if choice.scalings == usual.scalings and np.allclose(choice.variances, usual.variances, rtol=1e-9, atol=0):
        return dataset, deciders
    key = fingerprint(dataset.key, choice)

    def build(writer: ArrayWriter) -> Dataset:
        rescaler = Rescaler.of(dataset)

        def rescale(block: Ref) -> Ref:
            return put_segment_array(writer, "features", rescaler.apply(block.get(), choice))

        appended = dataset.appended
        return structs.replace(
            dataset,
            key=key,
            joining=rescaler.joining(dataset.joining, choice, writer),
            centroids=writer.named("centroids").put(rescaler.apply(dataset.centroids.get(), choice)),
            segments=[structs.replace(each, features=work.map(rescale, each.features)) for each in dataset.segments],
            ingested=dataset,
            appended=appended and structs.replace(appended, parent=fingerprint(appended.parent, choice)),
        )

    return work.stage("dataset selected", key, Dataset, build, listed=False), deciders


def _standing(ingested: Joining, earlier: Joining | None, usual: ViewChoice) -> ViewChoice | None:
    """Return an earlier choice, if it was made for features that were fitted alike, and mutes the same views."""
    if earlier is None or [digest(mean.get()) for mean in earlier.means] != [
        digest(each.get()) for each in ingested.means
    ]:
        return None
    choice = (
        ViewChoice(tuple(earlier.scalings), tuple(earlier.chosen_weights))
        if earlier.scalings
        else ViewChoice.weighted(earlier.weights)
    )
    return choice if np.array_equal(np.sign(choice.weights), np.sign(usual.weights)) else None


def _given_weights(dataset: Dataset, settings: Settings) -> np.ndarray | None:
    if not settings.view_weights:
        return None
    if unknown := sorted(settings.view_weights.keys() - set(dataset.names)):
        raise InputError(f"view_weights names {unknown[0]!r}, but the views of features are {listed(dataset.names)}.")
    weights = np.array([settings.view_weights.get(name, 1.0) for name in dataset.names])
    if not weights.any():
        raise InputError("view_weights gives every view the weight 0. Give one of them more.")
    return weights


def _informative(work: Workspace, dataset: Dataset, seeds: np.ndarray, settings: Settings) -> np.ndarray:
    """Return the views' weights. One that agrees with no other is noise or tells something new, as the seeds show."""
    joining, features, vouched = dataset.joining, dataset.features, np.array(dataset.joining.vouched, bool)
    if vouched.all():
        return joining.weights
    recipe, rng = settings.recipe.joining, np.random.default_rng(settings.random_state)
    rows, keys = np.flatnonzero(seeds >= 0), census_of(work, dataset, settings.random_state).keys
    rows = rows[np.argsort(keys[rows], kind="stable")[: recipe.seeds]]
    points = take(work, Vector(features).block, dataset.bounds, rows)
    present = take(work, dataset.present().block, dataset.bounds, rows).T
    evidence = np.array(
        [
            _class_evidence(points[has, columns], seeds[rows][has], recipe.shuffles, rng)
            for columns, has in zip(dataset.columns, present, strict=True)
        ]
    )
    kept = vouched | (evidence > recipe.informative) if vouched.any() or evidence.max() > recipe.convincing else vouched
    variances = np.array(variances_of(kept, np.array(joining.copies)))
    return np.where(variances == MUTED, 0, variances)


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
