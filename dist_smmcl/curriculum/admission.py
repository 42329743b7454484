"""The default's rule of selection: each class admits its easiest share."""

import numpy as np

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Curriculum, Round, Selection
from dist_smmcl.learners.problem import Problem, class_counts
from dist_smmcl.linalg.grouping import group_by
from dist_smmcl.store import ArrayWriter, Ref, Vector


def easiest_shares(
    work: Workspace, problem: Problem, previous: Round, curriculum: Curriculum, share: float, writer: ArrayWriter
) -> Selection:
    """Return the candidates that are in the easiest `share` of their class. Random keys break ties."""
    classes, blocks = problem.classes, spans(problem.dataset.bounds)

    def describe(own: slice, candidates: Ref, ease: Ref, labels: Ref, keys: Ref) -> tuple[list[Ref], np.ndarray]:
        rows = candidates.get() - own.start
        of_candidates = labels.get()[rows], ease.get().astype(np.float32), keys.get()[rows]
        return [scratch.put(each) for each in of_candidates], class_counts(of_candidates[0], classes)

    def sample(described: list[Ref]) -> tuple[np.ndarray, np.ndarray]:
        labels, ease, keys = (each.get() for each in described)
        rows = np.flatnonzero((labels >= 0) & (keys <= chances[labels]))
        return labels[rows], _ranks(ease[rows], keys[rows])

    def admit(own: slice, candidates: Ref, described: list[Ref]) -> tuple[Ref, int]:
        labels, ease, keys = (each.get() for each in described)
        chosen = np.zeros(own.stop - own.start, bool)
        chosen[candidates.get() - own.start] = (labels >= 0) & (_ranks(ease, keys) >= least[labels])
        return writer.put(chosen), int(chosen.sum())

    random_keys = problem.dataset.random_keys(problem.settings.random_state)
    vectors = curriculum.candidates, curriculum.ease, previous.labels, random_keys
    with work.scratch() as scratch:
        described, counts = zip(*work.map(describe, blocks, *(each.blocks for each in vectors)), strict=True)
        chances = problem.recipe.curriculum.ranked_per_class / np.maximum(np.sum(counts, 0), 1)
        labels, ranks = map(np.concatenate, zip(*work.map(sample, described), strict=True))
        least = _least_ranks(labels, ranks, classes, share)
        chosen, sizes = zip(*work.map(admit, blocks, curriculum.candidates.blocks, described), strict=True)
    return Selection(sum(sizes), Vector(list(chosen)))


def _ranks(ease: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return integers that order as the ease does, and then as the keys. Floats of one sign order as their bits."""
    scrambled = keys.view(np.uint32) * np.uint32(0x9E3779B1)  # or a sample of small keys would lose every tie
    return ease.view(np.uint32).astype(np.uint64) << 32 | scrambled


def _least_ranks(labels: np.ndarray, ranks: np.ndarray, classes: int, share: float) -> np.ndarray:
    order, starts = group_by(labels, classes)
    least = np.zeros(classes, np.uint64)
    for label in np.flatnonzero(np.diff(starts)):
        own = np.sort(ranks[order[starts[label] : starts[label + 1]]])
        least[label] = own[-int(np.ceil(share * len(own)))]
    return least
