"""A job's sources of guesses: their classes, their priors, and the seeds that judge them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.census import draw
from dist_smmcl.dataset.change import Change
from dist_smmcl.dataset.matching import match_datasets
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, Seeds, limits
from dist_smmcl.io.guesses import GuessedLabels, GuessedScores, Guesses, ScoreKind
from dist_smmcl.io.seeds import look_alikes
from dist_smmcl.learners.priors import Priors, chunks
from dist_smmcl.learners.score_scale import ScoreScale, similarity_scale
from dist_smmcl.learners.trust import with_trust
from dist_smmcl.linalg.nearest import Nearest

type Data = Collection | Dataset | Change


class GuessSource(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def classes(self) -> np.ndarray: ...

    @property
    def description(self) -> Sequence[str]:
        """What it was read as, in short lines."""

    def priors(self, work: Workspace, data: Data, dataset: Dataset, settings: Settings) -> Priors:
        """Return its priors for the rows of the `dataset`, which the job has made of its `data`."""


class GivenGuesses:
    """Labels or scores that the user has brought."""

    def __init__(self, guesses: Guesses) -> None:
        self.guesses = guesses
        self.name, self.classes, self.description = guesses.name, guesses.classes, guesses.description

    def priors(self, work: Workspace, data: Data, dataset: Dataset, settings: Settings) -> Priors:
        guesses, recipe = self.guesses, settings.recipe.priors
        classes = [str(name) for name in self.classes.tolist()]
        if isinstance(guesses, GuessedLabels):
            confidence = np.nan_to_num(guesses.confidence, nan=recipe.unstated_confidence)
            return Priors.of_labels(self.name, classes, guesses.codes, confidence)
        return score_priors(work, guesses, dataset, settings)


def score_priors(work: Workspace, guesses: GuessedScores, dataset: Dataset, settings: Settings) -> Priors:
    scale = ScoreScale(None if guesses.kind == ScoreKind.PROBABILITIES else 1.0)
    if guesses.kind == ScoreKind.SIMILARITIES:
        scale = _similarity_scale(work, guesses, dataset, settings)
    classes, own_rows = [str(name) for name in guesses.classes.tolist()], np.full(dataset.size, -1)
    own_rows[guesses.rows[guesses.present]] = np.flatnonzero(guesses.present)
    return Priors.of_scores(guesses.name, classes, guesses.read, len(guesses.rows), scale).at(own_rows)


def _similarity_scale(work: Workspace, guesses: GuessedScores, dataset: Dataset, settings: Settings) -> ScoreScale:
    recipe, features, size = settings.recipe.priors, dataset.features, len(guesses.rows)
    sampled = np.zeros(size, bool)
    sampled[draw(guesses.present, _keys(dataset, settings)[guesses.rows], recipe.similarity_rows)] = True
    parts = [guesses.read(rows.start, rows.stop)[sampled[rows]] for rows in chunks(size, len(guesses.classes))]
    positions, pairs = dataset.positions()[guesses.rows[sampled]], np.zeros((2, 0), int)
    if dataset.names and len(positions) > recipe.neighbours:
        points = take(work, lambda block: features[block].get(), dataset.bounds, positions)
        numbers = np.arange(len(points))
        nearest = Nearest(points, recipe.neighbours + 1).offer(points, numbers).ids
        pairs = np.stack([np.repeat(numbers, nearest.shape[1]), nearest.ravel()])
        pairs = pairs[:, pairs[0] != pairs[1]]
    return similarity_scale(np.concatenate(parts), pairs, recipe)


@dataclass(frozen=True)
class KeptPriors:
    """Those of an earlier run on the store's rows."""

    kept: Priors

    @property
    def name(self) -> str:
        return self.kept.name

    @property
    def classes(self) -> np.ndarray:
        return np.array(self.kept.classes, object)

    @property
    def description(self) -> list[str]:
        return [f"guesses {self.name!r}: as the store keeps them"]

    def priors(self, work: Workspace, data: Data, dataset: Dataset, settings: Settings) -> Priors:
        """A row that is new or has changed has none."""
        if not isinstance(data, Change):
            return self.kept.at(np.arange(dataset.size))
        match = match_datasets(data.dataset, dataset)
        return self.kept.at(np.where(match.same, match.earlier, -1))


def with_classes(seeds: Seeds, sources: Sequence[GuessSource]) -> Seeds:
    """Return the seeds, numbered among their own classes and those of the sources."""
    if not sources:
        return seeds
    named = {"the seeds": seeds.classes} if len(seeds.rows) else {}
    named |= {f"the guesses {source.name!r}": source.classes for source in sources}
    # A rule that guesses one class has nothing in common with another such rule.
    several = {name: set(classes.tolist()) for name, classes in named.items() if len(classes) > 1}
    for name, own in several.items():
        others = set().union(*(theirs for other, theirs in several.items() if other != name))
        if others and not own & others:
            raise InputError(
                f"{name} have no class in common with the other labels: they have {min(own)!r}, and the others "
                f"{min(others, key=str)!r}. Name the classes alike everywhere."
            )
    everyone = [*([seeds.classes] if len(seeds.rows) else []), *(source.classes for source in sources)]
    if len({isinstance(classes.tolist()[0], str) for classes in everyone}) > 1:
        raise InputError("some labels and guesses are text and others are numbers. Name the classes alike everywhere.")
    classes = np.unique(np.concatenate(everyone))
    limits.enforce("The seeds and guesses", len(classes), limits.MAX_CLASSES, "classes", "Check that these are labels.")
    notes = list(dict.fromkeys([*seeds.notes, *look_alikes(classes)]))
    codes = np.searchsorted(classes, seeds.classes)[seeds.codes] if len(seeds.rows) else seeds.codes
    return replace(seeds, classes=classes, codes=codes, notes=notes)


def priors_of(
    work: Workspace, sources: Sequence[GuessSource], data: Data, dataset: Dataset, settings: Settings
) -> list[Priors]:
    """Return each source's priors. One with the name of an earlier one replaces it on the rows that it has."""
    by_name: dict[str, Priors] = {}
    for source in sources:
        priors = source.priors(work, data, dataset, settings)
        by_name[source.name] = by_name[source.name].updated(priors) if source.name in by_name else priors
    return list(by_name.values())


def judged(
    work: Workspace, sources: list[Priors], seeds: Seeds, dataset: Dataset, settings: Settings
) -> tuple[Seeds, list[Priors]]:
    """Return the seeds, and the sources with the trust that those give them.

    Where too few seeds must choose between sources, or between a source and themselves, some audit rows become seeds.
    They then no longer score the run.
    """
    recipe, keys, count = settings.recipe.priors, _keys(dataset, settings)[seeds.rows], int((~seeds.audit).sum())
    lent = min(recipe.judging_seeds - count, int(recipe.lent_share * seeds.audit.sum()))
    if lent > 0 and (count or len(sources) > 1):
        audit = seeds.audit.copy()
        audit[draw(audit, keys, lent)] = False
        seeds = replace(seeds, audit=audit)
        work.notes.append(f"{lent:,} audit rows serve as seeds, to judge the guesses by, and do not score the run.")
    judges = draw(~seeds.audit, keys, settings.recipe.fusion.most_withheld)
    classes = [str(name) for name in seeds.classes.tolist()]
    return seeds, with_trust(sources, seeds.rows[judges], seeds.codes[judges], classes, recipe)


def _keys(dataset: Dataset, settings: Settings) -> np.ndarray:
    """Return the random number of each row, in the user's order."""
    return dataset.random_keys(settings.random_state).get()[dataset.positions()]
