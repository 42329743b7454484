"""With too few seeds to weigh guesses against views, a run overrules no more guesses than it has reason to doubt.

The curriculum makes the learners sure of themselves even where classes overlap, and they then break good guesses.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Round
from dist_smmcl.learners.ensemble import Ensemble
from dist_smmcl.learners.label_noise import LabelNoise
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.scores import KEPT_VALUES
from dist_smmcl.learners.validation import Validation, score_rows
from dist_smmcl.linalg.stacking import softmax
from dist_smmcl.runs.confidence import relabelled_accuracy
from dist_smmcl.runs.reweighing import reweighed, reweighed_round
from dist_smmcl.store import ArrayWriter

EXTRA_WEIGHTS = np.r_[0, np.geomspace(0.02, 8, 48)]
"""Those that are tried for the priors, beyond their weight in the fusion."""


class Restrained(NamedTuple):
    last: Round
    extra: float = 0.0
    """The weight that the priors were given beyond their own."""
    accuracy: float | None = None
    """What its labels can be expected to have, if that was worked out."""


def restrain(
    work: Workspace, problem: Problem, last: Round, validation: Validation | None, writer: ArrayWriter
) -> Restrained:
    """Give the priors more weight in the last round, until it overrules only the share of them that is in doubt."""
    priors, recipe = problem.priors, problem.recipe.priors
    if validation is None or priors is None or "priors" not in validation.fusion.weights:
        return Restrained(last)
    rows = problem.sample(min(problem.recipe.confidence.rows, KEPT_VALUES // problem.classes))
    untaught = problem.seeds[rows] < 0
    if untaught.sum() < recipe.fewest_untaught or _seeds_have_decided(problem, validation):
        return Restrained(last)
    views, logs = _first_scores(work, problem, validation, rows)
    guessed = logs.any(1)
    if (judged := untaught & guessed).sum() < recipe.fewest_untaught:
        return Restrained(last)

    guesses, copies = np.where(guessed, logs.argmax(1), -1), problem.copies.counts(rows)
    sureness = float(softmax(logs[guessed]).max(1).mean())
    noise = LabelNoise.fit(views[judged], guesses[judged], 1 - sureness, recipe.stated_rows)
    posterior = noise.posterior(views, guesses)
    strength = relabelled_accuracy(work, problem, last, validation, rows, copies, np.ones(problem.classes, int))

    def overruled(labels: np.ndarray, among: np.ndarray) -> float:
        return float(np.mean((labels != guesses)[among]))

    scattered, skill = overruled(posterior.argmax(1), judged), strength**recipe.strength_power
    # Of the other mistakes that a source admits to, weak views find few, and the fewer the surer it is.
    clustered = skill**sureness * max(1 - sureness - noise.wrong, 0)
    # Disagreement beyond the views' own mistakes is the guesses' fault, whatever the source says.
    unexplained = skill * max(overruled(views.argmax(1), judged) - (1 - strength), 0)
    gather = partial(take, work, bounds=problem.dataset.bounds, rows=rows)
    doubted = max(scattered, clustered + unexplained, skill * overruled(gather(last.labels.block), guessed))

    scores = last.scores
    classes = gather(lambda block: scores[block].classes.get())
    probabilities = gather(lambda block: scores[block].probabilities.get())
    for extra in EXTRA_WEIGHTS:
        labels = reweighed(classes, probabilities, logs, extra)[0][:, 0]
        if overruled(labels, guessed) <= doubted:
            break
    last = reweighed_round(work, problem, last, float(extra), writer)

    # As far as scattered mistakes make up those that the source admits to, its other guesses are believed.
    believed = np.average(posterior[untaught, labels[untaught]], weights=copies[untaught])
    belief = min(noise.wrong / max(1 - sureness, 1e-6), 1)
    return Restrained(last, float(extra), strength + belief * max(float(believed) - strength, 0))


def _seeds_have_decided(problem: Problem, validation: Validation) -> bool:
    """Whether there are enough withheld seeds to fit the fusion, or they show that the priors are not far ahead."""
    withheld, recipe = validation.withheld.get(), problem.recipe
    if not 0 < len(withheld) < recipe.confidence.enough_withheld:
        return bool(len(withheld))
    scores, labels = {name: each.get() for name, each in validation.scores.items()}, problem.seeds[withheld]
    logs = scores.pop("priors")
    guessed = logs.any(1)
    theirs, ours = (
        (each.argmax(1) != labels)[guessed].sum() for each in (logs, validation.fusion.probabilities(scores))
    )
    return bool(theirs > recipe.priors.error_ratio * ours + np.sqrt(ours))  # beyond a standard deviation


def _first_scores(work: Workspace, problem: Problem, validation: Validation, rows: np.ndarray) -> np.ndarray:
    """Return the fused scores of round 0 without the priors, and the priors' own, shape (2, rows, classes)."""
    fusion = validation.fusion
    with work.scratch() as scratch:
        ensemble = Ensemble(work, problem, scratch)
        fitted = ensemble.fit([validation.training(problem)], ensemble.geometry(None, scratch), scratch, fusion.weights)
        is_prior = np.array([name == "priors" for name in fitted[0].by_name])
        weights = np.stack([fusion.inverse_temperature * fitted[0].in_order(fusion.weights) * ~is_prior, is_prior])
        parts = score_rows(
            work, fitted, [rows], problem.seeds, lambda scores, _: np.einsum("wl,lrc->rwc", weights, scores)
        )
    return np.concatenate(parts).swapaxes(0, 1)
