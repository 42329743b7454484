"""The kernel ridge learner. It fits on the seeds; learned rows reach it only through the metric."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import RidgeRecipe
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.projection import StoredMetric
from dist_smmcl.learners.propagation import Walk
from dist_smmcl.learners.protocol import FeatureModel, Geometry, Predictor, TrainingLabels
from dist_smmcl.learners.seed_features import SeedFeatures
from dist_smmcl.linalg.kernel_ridge import Ridge, fit_ridge
from dist_smmcl.linalg.nystrom import GaussianKernel
from dist_smmcl.store import ArrayWriter, Ref


class RidgePredictor(Predictor, frozen=True, tag="ridge"):
    exponents: Ref
    metric: StoredMetric
    narrow: float
    coefficients: Ref
    scale: float

    @classmethod
    def of(cls, ridge: Ridge, scale: float, writer: ArrayWriter) -> RidgePredictor:
        kernel = ridge.kernel
        metric = StoredMetric.of(kernel.metric, writer)
        return cls(writer.put(kernel.exponents), metric, kernel.narrow, writer.put(ridge.coefficients), scale)

    def load(self) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
        ridge = self._ridge()
        return lambda points, _: self.scale * ridge(points)

    def written(self, writer: ArrayWriter) -> RidgePredictor:
        return self.of(self._ridge(), self.scale, writer)

    def _ridge(self) -> Ridge:
        return Ridge(GaussianKernel(self.exponents.get(), self.metric.get(), self.narrow), self.coefficients.get())


@dataclass(frozen=True)
class KernelRidge:
    work: Workspace
    problem: Problem
    seeds: SeedFeatures
    recipe: RidgeRecipe

    def fit(self, trainings: Sequence[TrainingLabels], geometry: Geometry, writer: ArrayWriter) -> list[FeatureModel]:
        rows, points, metric = self.seeds.rows, self.seeds.points, geometry.metric
        classes, recipe, scale = self.problem.classes, self.recipe, Walk.of(self.problem).nearness
        shares, background, sample = trainings[0].shares, None, None
        if shares is not None and shares.max() > recipe.background_share:
            background, sample = shares.argmax(), self.seeds.sample

        def fit(kept: np.ndarray, labels: np.ndarray, weights: np.ndarray, map_parts: Any = map) -> RidgePredictor:
            seeds = points.get()[kept]
            if sample is not None:
                seeds = np.vstack([seeds, sample])
                labels = np.append(labels, np.full(len(sample), background))
                weights = np.append(weights, np.full(len(sample), recipe.background_weight))
            ridge = fit_ridge(seeds, labels, weights, classes, recipe, metric, map_parts)
            return RidgePredictor.of(ridge, scale, writer)

        tasks = [training.among(rows) for training in trainings]
        if len(tasks) == 1 and self.work.engine.client is None:  # threads share the seeds, and so can share the fit
            predictors = [fit(*tasks[0], self.work.map)]
        else:
            predictors = self.work.map(fit, *zip(*tasks, strict=True))
        return [FeatureModel(predictor, self.problem.dataset.features) for predictor in predictors]
