"""From settings to a method: which graphs it needs, and which parts run on them."""

from dataclasses import dataclass

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.curriculum.auto import AutoParts
from dist_smmcl.curriculum.loop import Round, Summary, run_curriculum
from dist_smmcl.curriculum.paper import PaperParts
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.graph.build import GraphBuilder
from dist_smmcl.graph.hops import hop_distances
from dist_smmcl.learners.baselines import propagate
from dist_smmcl.learners.cross_validation import CrossValidation, fit_cross_validation
from dist_smmcl.learners.ensemble import Ensemble
from dist_smmcl.learners.problem import Problem
from dist_smmcl.store import ArrayWriter, digest, fingerprint

SHARES, SHORT_SHARES = (0.3, 0.6, 0.9), (0.7,)
"""The share of its rows that each class admits, round by round."""
MANY_SEEDS = 20
"""With this many seeds in nine classes out of ten, learned rows weigh so little that one admission gains as much."""
CANDIDATES_PER_NEIGHBOUR = 3
"""The default searches for this many times `n_neighbors`, so that other metrics can re-rank them."""


@dataclass(frozen=True)
class Solved:
    last: Round
    history: list[Summary]
    validation: CrossValidation | None = None


def build_problem(
    work: Workspace,
    dataset: Dataset,
    settings: Settings,
    seeds: np.ndarray,
    classes: int,
    shares: np.ndarray | None,
    prior_weights: np.ndarray | None = None,
) -> Problem:
    """Build or reuse the graphs that the method needs. `seeds` holds a class or -1 per position."""
    builder, count, neighbours = GraphBuilder(work, dataset, settings), settings.n_neighbors, None
    if settings.method != "smmcl":
        graphs = [builder.joint(count)]
    elif settings.preset == "paper":
        graphs = [builder.searched(view, count) for view in range(len(dataset.names))] + dataset.given
    else:
        count *= CANDIDATES_PER_NEIGHBOUR
        graphs = [builder.joint(count)]
        views = [view for view, weight in enumerate(dataset.joining.weights) if weight > 0]
        if len(views) + len(dataset.given) > 1:
            graphs += [builder.reranked(view, count) for view in views] + dataset.given
        if views:
            neighbours = builder.neighbours(None, count)
    with work.timed("hop distances"):
        hops = work.call(lambda: hop_distances(graphs, seeds))
    key = fingerprint(
        dataset.key,
        settings,
        digest(seeds, *([] if prior_weights is None else [prior_weights])),
        None if shares is None else digest(shares),
    )
    return Problem(key, settings, dataset, graphs, classes, seeds, hops, shares, neighbours, prior_weights)


def run_method(work: Workspace, problem: Problem) -> Solved:
    """Label the rows."""
    settings, key = problem.settings, problem.key
    if settings.method != "smmcl":
        last = work.stage("round 1", key, Round, lambda writer: propagate(work, problem, writer))
        return Solved(last, [last.summary])
    if settings.preset == "paper":
        return Solved(*run_curriculum(work, PaperParts(work, problem), settings, key))
    with work.scratch() as scratch:
        with work.timed("cross-validation"):
            ensemble = Ensemble(work, problem, scratch)
        validation = work.stage(
            "cross-validation", key, CrossValidation, lambda writer: fit_cross_validation(ensemble, writer)
        )
        counts = np.bincount(problem.real_seeds() + 1, minlength=problem.classes + 1)[1:]
        shares, first_ridge = (
            (SHORT_SHARES, validation.ridge) if np.quantile(counts, 0.1) >= MANY_SEEDS else (SHARES, None)
        )
        parts = AutoParts(ensemble, validation, shares, first_ridge)
        return Solved(*run_curriculum(work, parts, settings, fingerprint(key, shares)), validation)


def run_short(work: Workspace, problem: Problem, validation: CrossValidation) -> Round:
    """Run the default's curriculum with one admission, in memory. It has most of the gain at half of the cost."""
    parts = AutoParts(Ensemble(work, problem, ArrayWriter()), validation, SHORT_SHARES)
    return run_curriculum(work, parts, problem.settings, problem.key)[0]
