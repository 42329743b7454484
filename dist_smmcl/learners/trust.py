"""How far each source of priors is trusted, and what the sources say together."""

import numpy as np
from msgspec import structs

from dist_smmcl.config.recipe import PriorRecipe
from dist_smmcl.learners.priors import Priors
from dist_smmcl.learners.score_scale import ScoreScale
from dist_smmcl.learners.scores import spread
from dist_smmcl.linalg.stacking import Stacker

USEFUL_SHARES = np.linspace(0.05, 0.95, 19)
"""Of a source's guesses, those that are not random: all equally likely before any seed is seen."""


def log_priors(source: Priors, rows: np.ndarray | slice, classes: list[str], recipe: PriorRecipe) -> np.ndarray:
    """Return log-probabilities over an even guess, shape (rows, classes).

    They are 0 for a row that the source leaves out. A class that it does not list is one of the unlikely ones.
    """
    count, present = len(classes), source.guesses.get()[rows] >= 0
    top, likeliest = (
        source.numbers_in(classes)[source.top.get()[rows][present]],
        source.probabilities.get()[rows][present],
    )
    likeliest[:, 0] = np.maximum(likeliest[:, 0], 1.01 / count)  # however unsure, a guess speaks for its class
    logs = np.zeros((len(present), count), np.float32)
    logs[present] = np.log((1 - recipe.doubt) * count * spread(top, likeliest, count) + recipe.doubt)
    return logs


def with_trust(
    sources: list[Priors], rows: np.ndarray, labels: np.ndarray, classes: list[str], recipe: PriorRecipe
) -> list[Priors]:
    """Return the sources with the trust that seeds give them. The seeds are at `rows`, and have these `labels`.

    Sources tend to share their mistakes, so without seeds they are averaged, not added up.
    """
    logs = [log_priors(source, rows, classes, recipe) for source in sources]
    kept = [
        number
        for number, (source, own) in enumerate(zip(sources, logs, strict=True))
        if not _is_refuted(source, own, labels, classes, recipe)
    ]
    trust = np.zeros(len(sources))
    if kept:
        guessed = np.stack([sources[number].guesses.get() >= 0 for number in kept])
        trust[kept] = guessed.any(0).sum() / guessed.sum()
    if kept and len(rows):
        weights, factor = Stacker(np.stack([logs[number] for number in kept]), labels).fit_around(trust[kept])
        trust[kept] = factor * weights
    return [structs.replace(source, trust=float(each)) for source, each in zip(sources, trust, strict=True)]


def _is_refuted(source: Priors, logs: np.ndarray, labels: np.ndarray, classes: list[str], recipe: PriorRecipe) -> bool:
    """Whether the seeds are likelier if the source guesses at random, and have the classes to do without it."""
    guesses = source.numbers_in(classes)[source.guesses.get()]
    if len(np.unique(labels)) < 2 or np.isin(guesses[guesses >= 0], labels).mean() < recipe.seeded_share:
        return False
    ratios = np.exp(logs, dtype=float)
    ratios = ratios[np.arange(len(labels)), labels] / ratios.mean(0)[labels]
    likelihoods = np.log1p(USEFUL_SHARES[:, None] * (ratios - 1)).sum(1)
    return bool(np.logaddexp.reduce(likelihoods) - np.log(len(likelihoods)) < -recipe.refuting_evidence)


def pooled(sources: list[Priors], classes: list[str], recipe: PriorRecipe) -> Priors | None:
    """Return the product of the sources, each to the power of its trust, or None if none is trusted."""
    if not (sources := [source for source in sources if source.trust]):
        return None

    def read(start: int, stop: int) -> np.ndarray:
        rows = slice(start, stop)
        logs = np.sum([each.trust * log_priors(each, rows, classes, recipe) for each in sources], 0)
        logs[np.all([each.guesses.get()[rows] < 0 for each in sources], 0)] = np.nan
        return logs

    return Priors.of_scores("", classes, read, len(sources[0].guesses.get()), ScoreScale(1.0))
