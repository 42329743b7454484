"""What the default chose from the data, in one line."""

import numpy as np

from dist_smmcl.dataset.rescaling import WHITENED
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.propagation import Walk
from dist_smmcl.learners.validation import Validation

LISTED_VIEWS = 4


def describe_choices(problem: Problem, validation: Validation, classes: list[str]) -> str:
    parts, weights = _scalings(problem), validation.fusion.weights
    parts.append("learners " + ", ".join(f"{name} {weight:.2g}" for name, weight in weights.items()))
    if "graph" in weights:
        parts.append(f"walks of {1 / (1 - Walk.of(problem).damping):.0f} steps")
    if validation.shares is not None:
        largest = int(np.argmax(validation.shares))
        parts.append(f"class shares from the seeds, {validation.shares[largest]:.0%} of {classes[largest]!r}")
    return "; ".join(parts)


def _scalings(problem: Problem) -> list[str]:
    dataset = problem.dataset
    if problem.settings.scaling == "none" or not dataset.names:
        return []
    views: dict[str, list[str]] = {}
    for name, scaling in zip(dataset.names, dataset.joining.scalings or [WHITENED] * len(dataset.names), strict=True):
        views.setdefault(scaling, []).append(name)
    return [
        f"{', '.join(names) if len(names) <= LISTED_VIEWS else f'{len(names)} views'} {scaling}"
        for scaling, names in views.items()
    ]
