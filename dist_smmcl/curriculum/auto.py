"""The parts of `preset="auto"`. Every round labels all rows afresh, so a learned row can be revised.

A round's `opinions` are the weights that Eq. 26 gives the teachers for each row.
"""

import numpy as np

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.curriculum.fusion import class_bias, softmax
from dist_smmcl.curriculum.guide import GUIDE_SHARE
from dist_smmcl.curriculum.learners import Classroom, Learners
from dist_smmcl.curriculum.loop import Assessment, Curriculum, Round, Summary
from dist_smmcl.curriculum.rank_teacher import assess
from dist_smmcl.curriculum.rehearsal import Rehearsal
from dist_smmcl.curriculum.scores import FEWEST_KEPT, Scores, kept_classes, normalised
from dist_smmcl.graph.build import graph_of
from dist_smmcl.graph.distances import closest, neighbour_distances
from dist_smmcl.graph.laplacian import Laplacian, combine
from dist_smmcl.graph.weights import gaussian_weights
from dist_smmcl.linalg.grouping import group_by
from dist_smmcl.linalg.top import top_columns
from dist_smmcl.store import Ref, Shelf

SHARES = (0.3, 0.6, 0.9)
"""The share of its rows that each class admits, round by round."""
LEARNED_MASS = 5.0
"""All the learned rows of a class weigh as much as this many seeds."""
BIAS_ROWS = 10_000


class AutoParts:
    """`problem.graphs` are the joint graph and then one per view."""

    def __init__(self, classroom: Classroom, rehearsal: Rehearsal) -> None:
        self.classroom, self.rehearsal = classroom, rehearsal
        self.work, self.problem, self.spans = classroom.work, classroom.problem, spans(classroom.bounds)

    def begin(self, shelf: Shelf) -> Round:
        seeds = self.problem.seeds
        with self.work.scratch() as scratch:
            (learners,) = self.classroom.fit(self.problem.graphs[0], [self.rehearsal.lesson(seeds)], None, scratch)
            scores = self._fuse(learners, kept=FEWEST_KEPT, scratch=scratch, shelf=shelf)
        admitted = np.where(seeds >= 0, 0, -1).astype(np.int32)
        return Round(
            0,
            not self._free().any(),
            scores,
            shelf.put(admitted),
            [],
            Summary(cg_iterations=learners.potentials[0].iterations),
        )

    def teach(self, previous: Round, shelf: Shelf) -> list[Assessment]:
        problem, learned = self.problem, previous.admitted.get() >= 0
        shares = problem.dataset.view_weights()
        weights = [1.0, *(shares[graph.name] for graph in problem.graphs[1:])]
        return assess(
            self.work, problem.graphs, weights, previous.scores, learned, self._free(), problem.classes, shelf
        )

    def select(self, previous: Round, curriculum: Curriculum) -> np.ndarray:
        """Each class admits its easiest share."""
        labels, share, selected = self._labels(previous)[curriculum.candidates], SHARES[previous.number], []
        order, starts = group_by(labels, self.problem.classes)
        for members in np.split(order, starts[1:-1]):
            count = int(np.ceil(share * len(members)))
            selected.append(
                members[np.argpartition(-curriculum.ease[members], count - 1)[:count]] if count else members
            )
        return curriculum.candidates[np.concatenate(selected)]

    def learn(self, previous: Round, curriculum: Curriculum, selected: np.ndarray, shelf: Shelf) -> Round:
        problem, number, lesson = self.problem, previous.number + 1, self.rehearsal.lesson(self.problem.seeds)
        labels, finished = self._labels(previous)[selected], number == len(SHARES)
        lesson.labels[selected] = labels
        lesson.weights[selected] = np.minimum(LEARNED_MASS / np.bincount(labels)[labels], 1)
        with self.work.scratch() as scratch:
            guide = self.classroom.guide(lesson) if self.classroom.uses_features else None
            graph = problem.graphs[0] if guide is None else self._guided_graph(guide, scratch)
            (learners,) = self.classroom.fit(graph, [lesson], guide, scratch)
            kept = kept_classes(problem.dataset.size, problem.classes) if finished else FEWEST_KEPT
            scores = self._fuse(learners, kept, scratch, shelf)
        admitted = previous.admitted.get().copy()
        admitted[selected[admitted[selected] < 0]] = number
        opinions = self._opinions(curriculum, shelf) if finished else []
        return Round(
            number,
            finished,
            scores,
            shelf.put(admitted),
            opinions,
            Summary(cg_iterations=learners.potentials[0].iterations),
        )

    def _guided_graph(self, guide: np.ndarray, shelf: Shelf) -> Laplacian:
        """Re-rank each row's known neighbours under the guided metric."""
        assert self.problem.neighbours is not None
        dataset, neighbours, k = self.problem.dataset, self.problem.neighbours, self.problem.settings.n_neighbors
        bounds, projected = (
            dataset.bounds,
            self.work.map(lambda block: shelf.put(block.get() @ guide), dataset.features),
        )

        def weigh(block: int) -> tuple[np.ndarray, np.ndarray]:
            ids = neighbours.ids[block].get()
            squared = neighbour_distances(projected, bounds, block, ids, (0, np.ones(guide.shape[1])))
            ids, squared = closest(ids, squared + (1 - GUIDE_SHARE) * neighbours.squared[block].get(), k)
            return ids, gaussian_weights(squared)

        return combine(
            self.work, [graph_of(self.work, "guided", weigh, bounds, neighbours.quality, shelf), *dataset.given], shelf
        )

    def _fuse(self, learners: Learners, kept: int, scratch: Shelf, shelf: Shelf) -> list[Scores]:
        problem, sharpness = self.problem, self.rehearsal.sharpness
        classes, step = problem.classes, -(-problem.dataset.size // BIAS_ROWS)
        weights, kept = np.array(self.rehearsal.weights, problem.settings.dtype), min(kept, problem.classes)

        def fuse_block(block: int, nearest_seed: np.ndarray) -> tuple[list[Ref], list[np.ndarray]]:
            chunks, start = [], 0
            for scores, mass in learners.score(block):
                fused, nearest = (
                    np.tensordot(weights[: len(scores)], scores, 1),
                    nearest_seed[start : (start := start + len(mass))],
                )
                # Where CG stopped before any label arrived, only the path to the nearest seed is evidence.
                far = np.flatnonzero((mass == 0) & (nearest >= 0))
                fused[far], fused[far, nearest[far]] = 0, np.log(2 * classes) / sharpness
                top, values = top_columns(fused, kept)
                rest = (
                    1 - np.take_along_axis(softmax(fused * sharpness), top, 1).sum(1)
                    if kept < classes
                    else np.zeros_like(mass)
                )
                chunks.append((top, values, np.where(nearest >= 0, np.clip(rest, 0, 1 - 1e-6), 1)))
            top, values, rest = (np.concatenate(column) for column in zip(*chunks, strict=True))
            sample = np.flatnonzero(nearest_seed >= 0)[::step]
            return [scratch.put(array, cached=False) for array in (top, values, rest)], [top[sample], values[sample]]

        fused, samples = zip(
            *self.work.map(
                fuse_block, range(len(self.spans)), [problem.reach.nearest_seed[rows] for rows in self.spans]
            ),
            strict=True,
        )
        counts = np.bincount(problem.seeds[problem.seeds >= 0], minlength=classes)
        bias = class_bias(
            *(np.concatenate(column) for column in zip(*samples, strict=True)), counts, problem.shares
        ).astype(weights.dtype)

        def balance_block(refs: list[Ref]) -> Scores:
            top, values, rest = (ref.get() for ref in refs)
            order, values = top_columns(values + bias[top], kept)
            return Scores(
                shelf.put(np.take_along_axis(top, order, 1)),
                shelf.put(softmax(values * sharpness) * (1 - rest)[:, None]),
            )

        return self.work.map(balance_block, fused)

    def _opinions(self, curriculum: Curriculum, shelf: Shelf) -> list[Ref]:
        def spread(rows: slice, refs: tuple[Ref, Ref]) -> Ref:
            candidates, recommendations = (ref.get() for ref in refs)
            weights = np.zeros((rows.stop - rows.start, recommendations.shape[1]), np.float32)
            weights[candidates - rows.start] = recommendations
            return shelf.put(normalised(weights))

        return self.work.map(spread, self.spans, curriculum.recommendations)

    def _labels(self, previous: Round) -> np.ndarray:
        return np.concatenate(self.work.map(Scores.labels, previous.scores))

    def _free(self) -> np.ndarray:
        return (self.problem.seeds < 0) & (self.problem.reach.nearest_seed >= 0)
