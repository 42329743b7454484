"""From the default learners to each row's scores: fuse them block by block, then balance the classes."""

import numpy as np

from dist_smmcl.cluster.blocks import by_block, spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.census import draw
from dist_smmcl.learners.ensemble import Models
from dist_smmcl.learners.fusion import Fusion, class_bias
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.scores import FEWEST_KEPT, Scores, kept_classes
from dist_smmcl.linalg.stacking import softmax
from dist_smmcl.linalg.top import top_columns
from dist_smmcl.store import ArrayWriter, Ref


def fuse_scores(
    work: Workspace,
    problem: Problem,
    models: Models,
    fusion: Fusion,
    shares: np.ndarray | None,
    final: bool,
    writer: ArrayWriter,
) -> tuple[list[Scores], np.ndarray]:
    """Return the scores, and the term that balanced each class.

    If `final` they are calibrated probabilities. Before that, the teachers need only the top two, among the top few.
    """
    classes, size, inverse_temperature = problem.classes, problem.dataset.size, fusion.inverse_temperature
    kept = kept_classes(size, classes) if final else min(FEWEST_KEPT, classes)
    weights = models.in_order(fusion.weights).astype(problem.settings.dtype)
    recipe = problem.recipe.fusion

    def fuse(scores: np.ndarray, reached: np.ndarray, nearest_seed: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the top classes, their fused scores, and the probability that they hold together."""
        fused = np.tensordot(weights, scores, 1)
        # Where CG stopped before any label arrived, only the path to the nearest seed is evidence.
        far = np.flatnonzero(~reached & (nearest_seed >= 0))
        fused[far], fused[far, nearest_seed[far]] = 0, np.log(2 * classes) / inverse_temperature
        top, values = top_columns(fused, kept)
        share = (nearest_seed >= 0).astype(fused.dtype)
        if final and kept < classes:
            share *= np.take_along_axis(softmax(fused * inverse_temperature), top, 1).sum(1)
        return top, values, share

    def fuse_block(
        block: int, nearest_seed: np.ndarray, sample: np.ndarray
    ) -> tuple[list[Ref], np.ndarray, np.ndarray]:
        chunks = [fuse(scores, reached, nearest_seed[rows]) for rows, scores, reached in models.score(block)]
        top, values, share = (np.concatenate(column) for column in zip(*chunks, strict=True))
        return [scratch.put(array, cached=False) for array in (top, values, share)], top[sample], values[sample]

    def balance_block(refs: list[Ref]) -> Scores:
        top, values, share = (ref.get() for ref in refs)
        order, values = top_columns(values + bias[top], kept)
        shown = slice(None if final else 2)
        return Scores(
            writer.put(np.take_along_axis(top, order[:, shown], 1)),
            writer.put(softmax(values * inverse_temperature)[:, shown] * share[:, None]),
        )

    nearest_seed = problem.hops.nearest_seed
    with work.scratch() as scratch:
        bounds, sample = problem.dataset.bounds, draw(nearest_seed >= 0, problem.keys, recipe.balance_rows)
        nearest = [nearest_seed[rows] for rows in spans(bounds)]
        samples = [sample[part] - start for part, start in zip(by_block(sample, bounds), bounds, strict=False)]
        fused, top, values = zip(*work.map(fuse_block, range(len(nearest)), nearest, samples), strict=True)
        # Shares that the user gives bind the labels. Those that the seeds show bind only the probabilities.
        scale = inverse_temperature if problem.shares is None and shares is not None else 1
        scores, copies = scale * np.concatenate(values), problem.copies.counts(sample)
        bias = class_bias(np.concatenate(top), scores, copies, problem.seed_counts(), shares, recipe) / scale
        bias = bias.astype(weights.dtype) * (shares is not None or "graph" in fusion.weights)
        return work.map(balance_block, fused), bias
