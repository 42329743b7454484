"""Choosing how each view is scaled and what it weighs, on a sample of the seeds and of the other rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import ChoiceRecipe, Recipe
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.census import census_of, draw
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.dataset.rescaling import PLAIN, SCALINGS, Rescaler, ViewChoice
from dist_smmcl.dataset.trial import Trial, try_both, try_ridge
from dist_smmcl.linalg.near_copies import first_of_group
from dist_smmcl.linalg.nearest import Nearest

FOLDS = 5


@dataclass(frozen=True)
class Deciders:
    """Seeds without which the choice would have been another, so that the run's own verdict would flatter them."""

    positions: np.ndarray
    right: np.ndarray
    """Whether each is labelled rightly under that other choice."""


NO_DECIDERS = Deciders(np.zeros(0, int), np.zeros(0, bool))


def choose_views(
    work: Workspace,
    dataset: Dataset,
    usual: ViewChoice,
    earlier: ViewChoice | None,
    seeds: np.ndarray,
    settings: Settings,
    *,
    weigh: bool,
) -> tuple[ViewChoice, Deciders]:
    """Return the `earlier` choice, or else the `usual` one, unless another labels withheld seeds clearly better.

    That has other weights only with `weigh`.
    """
    recipe, rescaler = settings.recipe, Rescaler.of(dataset)
    rows, labels, points = _sample(work, dataset, seeds, settings)

    def tried(choice: ViewChoice) -> Trial:
        return try_both(rescaler.apply(points, choice), labels, recipe)

    if len(usual.scalings) == 1:  # a lone view is whitened by its own neighbours, which boosts any cluster
        usual = usual.with_scaling(0, PLAIN)
    if len(np.unique(labels)) < 2:
        return earlier or usual, NO_DECIDERS
    alike = [rescaler.effective(replace(usual, scalings=(scaling,) * len(usual.scalings))) for scaling in SCALINGS]
    choices = list(dict.fromkeys([earlier or usual, usual, *alike]))
    trials = work.map(tried, choices)
    if len(usual.scalings) > 1 and len(labels) >= recipe.choice.seeds_for_views:
        # Only every other seed proposes, so that the rest can refute it.
        start = choices[_best(trials, np.ones(len(labels), bool), recipe.choice)]
        proposal = work.call(lambda: _by_view(rescaler, start, points[: len(labels) : 2], labels[::2], recipe, weigh))
        if proposal not in choices:
            choices.append(proposal)
            trials.append(work.call(lambda: tried(proposal)))

    best, folds = _best(trials, np.ones(len(labels), bool), recipe.choice), np.arange(len(labels)) % FOLDS
    without_own = np.array([_best(trials, folds != fold, recipe.choice) for fold in range(FOLDS)])[folds]
    deciders = np.flatnonzero(without_own != best)
    predicted = np.array([trial.labels for trial in trials])[without_own[deciders], deciders]
    return choices[best], Deciders(rows[deciders], predicted == labels[deciders])


def _best(trials: list[Trial], counted: np.ndarray, recipe: ChoiceRecipe) -> int:
    """Return the number of the trial with the least loss on some seeds. The first has a head start."""
    gains = np.array([trials[0].losses[counted] - trial.losses[counted] for trial in trials])
    noise = gains.std(1) * counted.sum() ** 0.5
    margins = np.maximum(recipe.deviations * noise, recipe.least_gain + recipe.least_gain_per_seed * counted.sum())
    return int(np.where(gains.sum(1) > margins, gains.sum(1), 0).argmax())


def _by_view(
    rescaler: Rescaler, choice: ViewChoice, points: np.ndarray, labels: np.ndarray, recipe: Recipe, weigh: bool
) -> ViewChoice:
    """Change one view's scaling or weight at a time, for as long as that clearly helps a kernel ridge."""

    @cache
    def losses(choice: ViewChoice) -> np.ndarray:
        return try_ridge(rescaler.apply(points, choice), labels, recipe).losses

    for view in np.flatnonzero(choice.weights).tolist():
        others = [rescaler.effective(choice.with_scaling(view, scaling)) for scaling in SCALINGS]
        choice = _clearly_best(choice, others, losses, recipe.choice)
        if weigh:
            others = [choice.with_factor(view, factor) for factor in recipe.choice.factors]
            choice = _clearly_best(choice, others, losses, recipe.choice)
    return choice


def _clearly_best(
    choice: ViewChoice, others: list[ViewChoice], losses: Callable[[ViewChoice], np.ndarray], recipe: ChoiceRecipe
) -> ViewChoice:
    best = min(others, key=lambda other: losses(other).sum())
    gains = losses(choice) - losses(best)
    noise = gains.std() * len(gains) ** 0.5
    return best if gains.sum() > max(recipe.view_deviations * noise, recipe.view_gain) else choice


def _sample(
    work: Workspace, dataset: Dataset, seeds: np.ndarray, settings: Settings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the positions and labels of some seeds, class after class, and their features before other rows'."""
    recipe, census, features = settings.recipe.choice, census_of(work, dataset, settings.random_state), dataset.features
    keys, usable = census.keys, census.copies.left_out(census.featured)
    rows = np.flatnonzero(usable & (seeds >= 0))
    rows = _spread_over_classes(rows[np.argsort(keys[rows], kind="stable")], seeds, recipe)
    others = draw(usable & (seeds < 0), keys, max(recipe.rows - len(rows), 0))
    others = others[np.argsort(keys[others], kind="stable")]
    points = take(work, lambda block: features[block].get(), dataset.bounds, np.append(rows, others))
    if len(rows) > 1:
        kept = _without_near_copies(points, len(rows), settings.recipe)
        kept &= np.bincount(seeds[rows], kept)[seeds[rows]] > 1
        rows, points = rows[kept], np.vstack([points[: len(rows)][kept], points[len(rows) :]])
    return rows, np.cumsum(np.diff(seeds[rows], prepend=seeds[rows[:1]]) != 0), points


def _spread_over_classes(rows: np.ndarray, seeds: np.ndarray, recipe: ChoiceRecipe) -> np.ndarray:
    """Return the first seeds of the first classes that have two, as evenly as possible, class after class."""
    rows = rows[np.bincount(seeds[rows])[seeds[rows]] > 1]
    _, first, numbers = np.unique(seeds[rows], return_index=True, return_inverse=True)
    classes = np.argsort(np.argsort(first))[numbers]
    order = np.argsort(classes, kind="stable")
    rows, classes = rows[order], classes[order]
    ranks = np.arange(len(rows)) - np.searchsorted(classes, classes)
    eligible = np.flatnonzero(classes < recipe.classes)
    return rows[np.sort(eligible[np.argsort(ranks[eligible], kind="stable")[: recipe.seeds]])]


def _without_near_copies(points: np.ndarray, seeds: int, recipe: Recipe) -> np.ndarray:
    """Return a mask of the first seed of each group of near copies. The seeds are the first points."""
    found = Nearest(points[:seeds], min(30, len(points) - 1), np.arange(seeds)).offer(points, np.arange(len(points)))
    limit = recipe.fusion.near_copy * float(np.median(found.squared[:, -1]))
    return first_of_group(np.where(found.ids < seeds, found.ids, -1), found.squared, limit) == np.arange(seeds)
