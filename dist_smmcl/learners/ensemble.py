"""The default's learners, by name, fitted and scored together."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.graph.hops import crossing_share
from dist_smmcl.learners.harmonic import Harmonic
from dist_smmcl.learners.kernel_ridge import KernelRidge
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.projection import projected_geometry
from dist_smmcl.learners.propagation import Potentials, Propagation, Walk
from dist_smmcl.learners.protocol import Geometry, Learner, Model, Rows, TrainingLabels
from dist_smmcl.learners.seed_features import SeedFeatures
from dist_smmcl.learners.supervised import Supervised, fit_forest, fit_linear
from dist_smmcl.store import ArrayWriter

CHUNK_ROWS = 512
"""Rows scored at a time: few enough to stay in the processor's cache until they are fused."""


@dataclass(frozen=True)
class Models:
    """One fitted model for each learner."""

    by_name: dict[str, Model]
    bounds: list[int]
    classes: int
    dtype: str

    def score(self, block: int, rows: np.ndarray | None = None) -> Iterator[tuple[Rows, np.ndarray, np.ndarray]]:
        """Yield, a few at a time, `rows` of a block, their scores (learners, rows, classes), and which were reached."""
        scorers = [model.scorer(block) for model in self.by_name.values()]
        size = self.bounds[block + 1] - self.bounds[block] if rows is None else len(rows)
        for start in range(0, size, CHUNK_ROWS):
            chunk = slice(start, min(start + CHUNK_ROWS, size))
            own = chunk if rows is None else rows[chunk]
            scores = np.empty((len(scorers), chunk.stop - start, self.classes), self.dtype)
            reached = np.zeros(chunk.stop - start, bool)
            for scorer, out in zip(scorers, scores, strict=True):
                reached |= scorer(own, out)
            yield own, scores, reached

    def in_order(self, weights: Mapping[str, float]) -> np.ndarray:
        """Return the learners' weights in the order of the scores."""
        return np.array([weights[name] for name in self.by_name])

    @property
    def cg_iterations(self) -> int:
        return max(each.solution.iterations for each in self.by_name.values() if isinstance(each, Potentials))


class Ensemble:
    """The learners that suit one problem."""

    def __init__(self, work: Workspace, problem: Problem, writer: ArrayWriter) -> None:
        self.work = work
        self.problem = problem
        self.seed_features = SeedFeatures.gather(work, problem, writer)
        learners: dict[str, Learner] = {}
        if self.seed_features is not None:
            learners["ridge"] = KernelRidge(work, problem, self.seed_features, problem.recipe.ridge)
        learners["graph"] = Propagation(work, problem)
        if problem.graphs.further and problem.dataset.names:  # so that weak features cannot drown given edges
            learners["given"] = Propagation(work, problem, problem.graphs.further)
        if problem.priors is not None:
            learners["priors"] = problem.priors
        learners |= self._candidates()
        usual = problem.recipe.fusion.usual_weights()
        self.learners = {name: learner for name, learner in learners.items() if usual[name]}

    def _candidates(self) -> dict[str, Learner]:
        """Return the further learners that are worth trying on withheld seeds."""
        work, problem, seeds, recipe = self.work, self.problem, self.seed_features, self.problem.recipe.candidates
        candidates: dict[str, Learner] = {}
        if problem.classes > recipe.most_classes:
            return candidates
        if Walk.of(problem).nearness < 1 and self._may_have_gaps():
            candidates["harmonic"] = Harmonic(work, problem)
        if seeds is not None and (problem.real_seeds() >= 0).sum() >= recipe.seeds_per_class * problem.classes:
            narrow = {"gamma": recipe.narrow_gamma, "penalty": recipe.narrow_penalty, "detail_seeds": np.inf}
            candidates["narrow ridge"] = KernelRidge(
                work, problem, seeds, structs.replace(problem.recipe.ridge, **narrow)
            )
            candidates["linear"] = Supervised(work, problem, seeds, fit_linear)
            if any(reduction.basis is None for reduction in problem.dataset.reductions):  # trees need real columns
                candidates["forest"] = Supervised(work, problem, seeds, fit_forest)
        return candidates

    def _may_have_gaps(self) -> bool:
        """Harmonic solves on many rows are long, so they are tried only if the seeds' regions hardly touch."""
        problem, recipe = self.problem, self.problem.recipe.candidates
        if problem.dataset.size <= recipe.harmonic_rows:
            return True
        crossing = crossing_share(self.work, problem.graphs.all[0], problem.hops.nearest_seed)
        return crossing <= recipe.most_crossing

    def geometry(self, learned: TrainingLabels | None, writer: ArrayWriter) -> Geometry:
        """Return the geometry that the `learned` labels suggest, or without any the data set's own."""
        recipe, own = self.problem.recipe.projection, Geometry(self.problem.graphs.all[0])
        if learned is None or self.seed_features is None or not recipe.share:
            return own
        if learned.shares is not None and learned.shares.max() > recipe.largest_class:
            return own
        return projected_geometry(self.work, self.problem, learned, self.seed_features.sample, writer)

    def fit(
        self,
        trainings: Sequence[TrainingLabels],
        geometry: Geometry,
        writer: ArrayWriter,
        names: Collection[str] | None = None,
    ) -> list[Models]:
        """Return the models for each set of labels: of the learners that are named, by default all."""
        problem, names = self.problem, [name for name in self.learners if names is None or name in names]
        fitted = self.work.side_by_side(
            [partial(self.learners[name].fit, trainings, geometry, writer) for name in names]
        )
        shape = problem.dataset.bounds, problem.classes, problem.settings.dtype
        return [Models(dict(zip(names, each, strict=True)), *shape) for each in zip(*fitted, strict=True)]
