"""The methods: which graphs each needs, what it costs, and what runs on them. Only this module tells them apart."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.curriculum import baselines
from dist_smmcl.curriculum.auto import AutoParts
from dist_smmcl.curriculum.loop import Round, Summary, advance, run_curriculum
from dist_smmcl.curriculum.paper import PaperParts
from dist_smmcl.dataset.census import Copies, census_of
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.graph.build import GraphBuilder
from dist_smmcl.graph.hops import hop_distances
from dist_smmcl.learners.copies import find_near_copies, onto_originals
from dist_smmcl.learners.ensemble import Ensemble
from dist_smmcl.learners.fold_models import FoldModels
from dist_smmcl.learners.prior_learner import PriorLearner
from dist_smmcl.learners.problem import Graphs, Problem, class_counts
from dist_smmcl.learners.validation import Validation, validate
from dist_smmcl.store import ArrayWriter, digest, fingerprint


@dataclass(frozen=True)
class Solved:
    last: Round
    history: list[Summary]
    validation: Validation | None = None


@dataclass(frozen=True)
class Method:
    graphs: Callable[[GraphBuilder], Graphs]
    run: Callable[[Workspace, Problem], Solved]
    chooses: bool = False
    """Whether the seeds choose the views' scalings and weights."""
    takes_priors: bool = False
    """Whether it can overrule a label that it was taught."""
    singular: bool = False
    """Whether it solves with the Laplacian itself, which takes float64."""
    per_view: bool = False
    """Whether it solves on every view's graph, and probes their inverses."""


def method_of(settings: Settings) -> Method:
    return METHODS[settings.method_name]


def build_problem(
    work: Workspace,
    dataset: Dataset,
    settings: Settings,
    seeds: np.ndarray,
    classes: int,
    shares: np.ndarray | None = None,
    prior_weights: np.ndarray | None = None,
    priors: PriorLearner | None = None,
) -> Problem:
    """Build or reuse the graphs that the method needs. `seeds` holds a class or -1 per position."""
    graphs = method_of(settings).graphs(GraphBuilder(work, dataset, settings))
    census = census_of(work, dataset, settings.random_state)
    copies = Copies() if graphs.joint is None else census.copies
    seeds, prior_weights = onto_originals(seeds, prior_weights, copies)
    with work.timed("hop distances"):
        hops = hop_distances(work, graphs.all, seeds)
    vectors = [None if vector is None else digest(vector) for vector in (seeds, prior_weights, shares)]
    key = fingerprint(dataset.key, settings, vectors, priors and priors.key)
    real = seeds if prior_weights is None else np.where(prior_weights > 0, -1, seeds)
    return Problem(
        key=key,
        settings=settings,
        dataset=dataset,
        graphs=graphs,
        classes=classes,
        seeds=seeds,
        hops=hops,
        shares=shares,
        prior_weights=prior_weights,
        keys=census.keys,
        featured=census.featured,
        copies=copies,
        near_copies=find_near_copies(work, graphs.neighbours, dataset.bounds, real, settings),
        priors=priors,
    )


def run_method(work: Workspace, problem: Problem) -> Solved:
    """Label the rows."""
    return method_of(problem.settings).run(work, problem)


def validated(models: FoldModels) -> Validation:
    ensemble = models.ensemble
    return ensemble.work.stage("cross-validation", ensemble.problem.key, Validation, partial(validate, models))


def run_short(work: Workspace, problem: Problem, validation: Validation, writer: ArrayWriter) -> Round:
    """Run the default's curriculum with one admission, and commit nothing. It has most of the gain at half the cost."""
    parts = AutoParts(Ensemble(work, problem, writer), validation, problem.recipe.curriculum.short_shares)
    current = parts.begin(writer)
    while not current.finished:
        current = advance(work, parts, problem.settings, current, writer)
    return current


def _reranked_graphs(builder: GraphBuilder) -> Graphs:
    dataset, settings = builder.dataset, builder.settings
    count = settings.n_neighbors * settings.recipe.graph.candidates_per_neighbour
    joint = builder.joint(count)
    views = [view for view, weight in enumerate(dataset.joining.weights) if weight > 0]
    neighbours = builder.neighbours(None, count) if views else None
    if len(views) + len(dataset.given) == 1:
        return Graphs(joint, [], neighbours, builder.further())
    return Graphs(joint, builder.reranked(views, count) + dataset.given, neighbours, builder.further())


def _searched_graphs(builder: GraphBuilder) -> Graphs:
    views = range(len(builder.dataset.names))
    return Graphs(
        None, [builder.searched(view, builder.settings.n_neighbors) for view in views] + builder.dataset.given
    )


def _joint_graph(builder: GraphBuilder) -> Graphs:
    return Graphs(builder.joint(builder.settings.n_neighbors), [])


def _run_auto(work: Workspace, problem: Problem) -> Solved:
    recipe = problem.recipe.curriculum
    counts = class_counts(problem.distinct_seeds(), problem.classes)
    with work.scratch() as scratch:
        with work.timed("cross-validation"):
            ensemble = Ensemble(work, problem, scratch)
        with FoldModels(ensemble) as models:
            validation = validated(models)
            if np.quantile(counts, 0.1) >= recipe.many_seeds and recipe.short_shares:
                parts = AutoParts(ensemble, validation, recipe.short_shares, models)
            else:
                models.release()
                parts = AutoParts(ensemble, validation, recipe.shares)
            return Solved(*run_curriculum(work, parts, problem.settings, problem.key), validation)


def _run_paper(work: Workspace, problem: Problem) -> Solved:
    return Solved(*run_curriculum(work, PaperParts(work, problem), problem.settings, problem.key))


def _run_baseline(system: baselines.SystemBuilder, work: Workspace, problem: Problem) -> Solved:
    last = work.stage("round 1", problem.key, Round, partial(baselines.propagate, work, problem, system))
    return Solved(last, [last.summary])


METHODS = {
    "auto": Method(_reranked_graphs, _run_auto, chooses=True, takes_priors=True),
    "paper": Method(_searched_graphs, _run_paper, singular=True, per_view=True),
    "laplace": Method(_joint_graph, partial(_run_baseline, baselines.laplace)),
    "poisson": Method(_joint_graph, partial(_run_baseline, baselines.poisson), singular=True),
    "lgc": Method(_joint_graph, partial(_run_baseline, baselines.lgc)),
}
