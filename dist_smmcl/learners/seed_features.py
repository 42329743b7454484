"""The features of the seeds, gathered once for all the learners that fit on them."""

from dataclasses import dataclass

import numpy as np

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.census import draw
from dist_smmcl.learners.problem import Problem
from dist_smmcl.store import ArrayWriter, Ref


@dataclass(frozen=True)
class SeedFeatures:
    rows: np.ndarray
    """The positions of the seeds that have features, or of a sample of them."""
    points: Ref
    sample: np.ndarray
    """The features of a few random rows."""

    @classmethod
    def gather(cls, work: Workspace, problem: Problem, writer: ArrayWriter) -> SeedFeatures | None:
        """Return None unless seeds of two classes have features."""
        dataset, recipe, keys = problem.dataset, problem.recipe, problem.keys
        has_features, features = problem.copies.left_out(problem.featured), dataset.features
        rows = draw((problem.seeds >= 0) & has_features, keys, recipe.ridge.most_seeds)
        if len(np.unique(problem.seeds[rows])) < 2:
            return None
        sample = draw(has_features, keys, recipe.projection.scale_rows)
        points = take(work, lambda block: features[block].get(), dataset.bounds, np.append(sample, rows))
        return cls(rows, writer.put(points[len(sample) :]), points[: len(sample)])
