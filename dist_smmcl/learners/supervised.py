"""Logistic regression and a forest. They fit on the seeds alone, so one fit serves every round."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import linalg
from scipy.special import log_softmax

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.protocol import FeatureModel, Geometry, Predictor, TrainingLabels
from dist_smmcl.learners.seed_features import SeedFeatures
from dist_smmcl.linalg.affine import Affine
from dist_smmcl.linalg.forest import Forest
from dist_smmcl.linalg.logistic import fit_logistic
from dist_smmcl.store import ArrayWriter, Ref, digest


class LinearPredictor(Predictor, frozen=True, tag="linear"):
    weights: Ref
    bias: Ref
    doubt: float

    def load(self) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
        logits = Affine(self.weights.get(), self.bias.get())
        return lambda points, _: np.maximum(log_softmax(logits(points), 1), np.log(self.doubt / len(logits.bias)))


class ForestPredictor(Predictor, frozen=True, tag="forest"):
    unmixing: Ref
    """Takes the features back to the views' own columns, along which trees split."""
    roots: Ref
    nodes: Ref
    thresholds: Ref
    classes: int

    def load(self) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
        forest, unmixing = Forest(self.roots.get(), self.nodes.get(), self.thresholds.get()), self.unmixing.get()
        one_vote = 1 / len(forest.roots)
        return lambda points, _: np.log(forest.votes(points @ unmixing, self.classes) + 2 * one_vote / self.classes)


@dataclass(frozen=True)
class Examples:
    """What a task needs to fit on some seeds."""

    points: Ref
    kept: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    classes: int
    unmixings: list[np.ndarray]
    settings: Settings


def fit_linear(examples: Examples) -> Predictor:
    recipe, points, writer = examples.settings.recipe, examples.points.get()[examples.kept], ArrayWriter()
    taught, labels = np.unique(examples.labels, return_inverse=True)
    weights, bias = np.zeros((points.shape[1], examples.classes)), np.full(examples.classes, -1e4)
    if len(taught) > 1:
        penalty, steps = recipe.candidates.linear_penalty, recipe.candidates.linear_steps
        fitted = fit_logistic(points, labels, penalty, steps, examples.weights)
        weights[:, taught], bias[taught] = fitted.weights, fitted.bias
    return LinearPredictor(writer.put(weights), writer.put(bias), recipe.propagation.doubt)


def fit_forest(examples: Examples) -> Predictor:
    settings, unmixing = examples.settings, linalg.block_diag(*examples.unmixings)
    points = examples.points.get()[examples.kept] @ unmixing
    # Rounding leaves noise in a column of few values, on which a tree would go on splitting.
    step = np.maximum(np.ptp(points, 0), 1e-3 * np.ptp(points)) * 1e-3 + 1e-30
    trees = settings.recipe.candidates.trees
    forest = Forest.fit((points / step).round(), examples.labels, examples.weights, trees, settings.random_state)
    arrays = unmixing / step, forest.roots, forest.nodes, forest.thresholds
    unmixing_ref, roots, nodes, thresholds = map(ArrayWriter().put, arrays)
    return ForestPredictor(unmixing_ref, roots, nodes, thresholds, examples.classes)


@dataclass(frozen=True)
class Supervised:
    work: Workspace
    problem: Problem
    seeds: SeedFeatures
    fit_one: Callable[[Examples], Predictor]
    _fitted: dict[str, Predictor] = field(default_factory=dict)

    def fit(self, trainings: Sequence[TrainingLabels], geometry: Geometry, writer: ArrayWriter) -> list[FeatureModel]:
        examples = [self._examples(training) for training in trainings]
        keys = [digest(each.kept, each.weights) for each in examples]
        new = {key: each for key, each in zip(keys, examples, strict=True) if key not in self._fitted}
        self._fitted.update(zip(new, self.work.map(self.fit_one, new.values()), strict=True))
        return [FeatureModel(self._fitted[key].written(writer), self.problem.dataset.features) for key in keys]

    def _examples(self, training: TrainingLabels) -> Examples:
        problem, rows = self.problem, self.seeds.rows
        kept, labels, weights = training.among(rows)
        order = np.argsort(problem.keys[rows[kept]], kind="stable")[: problem.recipe.candidates.most_seeds]
        kept, labels, weights = kept[order], labels[order], weights[order]
        joining = problem.dataset.joining
        unmixings = [each * (weight > 0) for each, weight in zip(joining.unmixings(), joining.weights, strict=True)]
        return Examples(self.seeds.points, kept, labels, weights, problem.classes, unmixings, problem.settings)
