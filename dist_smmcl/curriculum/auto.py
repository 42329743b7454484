"""The parts of `preset="auto"`. Every round labels all rows afresh, so a learned row can be revised."""

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.curriculum.loop import Assessment, Curriculum, Round
from dist_smmcl.curriculum.rank_teacher import assess
from dist_smmcl.dataset.adjacency import Laplacian
from dist_smmcl.graph.build import graph_of
from dist_smmcl.graph.distances import closest, neighbour_distances
from dist_smmcl.graph.laplacian import combine
from dist_smmcl.graph.weights import gaussian_weights
from dist_smmcl.learners.cross_validation import Rehearsal
from dist_smmcl.learners.ensemble import Classroom, Learners, Lesson
from dist_smmcl.learners.inductive import Inducer
from dist_smmcl.learners.kernel_ridge import ShelvedRidge
from dist_smmcl.learners.projection import GUIDE_SHARE
from dist_smmcl.learners.scores import normalised
from dist_smmcl.learners.scoring import grade
from dist_smmcl.linalg.grouping import group_by
from dist_smmcl.store import Ref, Shelf

LEARNED_MASS = 5.0
"""All the learned rows of a class weigh as much as this many seeds."""


class AutoParts:
    """`problem.graphs` are the joint graph and then one per view. Each has a teacher."""

    def __init__(
        self,
        classroom: Classroom,
        rehearsal: Rehearsal,
        shares: tuple[float, ...],
        first_ridge: ShelvedRidge | None = None,
    ) -> None:
        """`first_ridge` spares round 0 a fit of its own."""
        self.first_ridge = first_ridge
        self.shares = shares
        self.classroom = classroom
        self.rehearsal = rehearsal
        self.work = classroom.work
        self.problem = classroom.problem
        self.candidates = (self.problem.real_seeds() < 0) & (self.problem.reach.nearest_seed >= 0)

    def begin(self, shelf: Shelf) -> Round:
        lesson = self.rehearsal.lesson(self.problem.seeds, self.problem.soft)
        return self._round(0, lesson, np.where(self.problem.real_seeds() >= 0, 0, -1).astype(np.int32), [], shelf)

    def teach(self, previous: Round, shelf: Shelf) -> list[Assessment]:
        shares = self.problem.dataset.view_weights()
        weights = [1.0, *(shares[graph.name] for graph in self.problem.graphs[1:])]
        return assess(self.work, self.problem, weights, previous, self.candidates, shelf)

    def select(self, previous: Round, curriculum: Curriculum) -> np.ndarray:
        """Each class admits its easiest share."""
        order, starts = group_by(previous.labels.get()[curriculum.candidates], self.problem.classes)
        selected = []
        for members in filter(len, np.split(order, starts[1:-1])):
            count = int(np.ceil(self.shares[previous.number] * len(members)))
            selected.append(members[np.argpartition(-curriculum.ease[members], count - 1)[:count]])
        return curriculum.candidates[np.concatenate(selected)]

    def learn(self, previous: Round, curriculum: Curriculum, selected: np.ndarray, shelf: Shelf) -> Round:
        number, lesson = previous.number + 1, self.rehearsal.lesson(self.problem.seeds, self.problem.soft)
        labels, admitted = previous.labels.get()[selected], previous.admitted.get().copy()
        lesson.labels[selected] = labels
        lesson.weights[selected] = np.clip(LEARNED_MASS / np.bincount(labels)[labels], lesson.weights[selected], 1)
        admitted[selected[admitted[selected] < 0]] = number
        return self._round(
            number, lesson, admitted, self._opinions(curriculum, shelf) if number == len(self.shares) else [], shelf
        )

    def _round(self, number: int, lesson: Lesson, admitted: np.ndarray, opinions: list[Ref], shelf: Shelf) -> Round:
        final = number == len(self.shares) or not self.candidates.any()
        with self.work.scratch() as scratch:
            guide = self.classroom.guide(lesson) if number and self.classroom.uses_features else None
            graph = self.problem.graphs[0] if guide is None else self._guided_graph(guide, scratch)
            (learners,) = self.classroom.fit(
                graph, [lesson], guide, scratch, None if number or final else self.first_ridge
            )
            scores, bias = grade(self.work, self.problem, learners, self.rehearsal, final, shelf)
            inducer = self._inducer(learners, bias, shelf) if final else None
        current = Round.of(self.work, number, scores, admitted, learners.potentials[0].iterations, shelf)
        return structs.replace(current, finished=final, opinions=opinions, inducer=inducer)

    def _inducer(self, learners: Learners, bias: np.ndarray, shelf: Shelf) -> Inducer | None:
        if learners.ridge is None:
            return None
        ridge, graph = self.rehearsal.weights[:2]
        model = learners.ridge.get().shelved(shelf)
        return Inducer(model, ridge * learners.walk.nearness, graph, shelf.put(bias), self.rehearsal.sharpness)

    def _guided_graph(self, guide: np.ndarray, shelf: Shelf) -> Laplacian:
        """Re-rank each row's known neighbours under the guided metric."""
        dataset, neighbours, k = self.problem.dataset, self.problem.neighbours, self.problem.settings.n_neighbors
        assert neighbours is not None
        bounds, metric = dataset.bounds, (0, np.ones(guide.shape[1]))

        def weigh(block: int) -> tuple[np.ndarray, np.ndarray]:
            ids, squared = neighbours.ids[block].get(), (1 - GUIDE_SHARE) * neighbours.squared[block].get()
            ids, squared = closest(ids, squared + neighbour_distances(projected, bounds, block, ids, metric), k)
            return ids, gaussian_weights(squared)

        with self.work.scratch() as scratch:
            projected = self.work.map(lambda block: scratch.put(block.get() @ guide), dataset.features)
            guided = graph_of(self.work, "guided", weigh, bounds, neighbours.quality, shelf)
        return combine(self.work, [guided, *dataset.given], shelf)

    def _opinions(self, curriculum: Curriculum, shelf: Shelf) -> list[Ref]:
        def spread(rows: slice, refs: tuple[Ref, Ref]) -> Ref:
            candidates, recommendations = (ref.get() for ref in refs)
            weights = np.zeros((rows.stop - rows.start, recommendations.shape[1]), np.float32)
            weights[candidates - rows.start] = recommendations
            return shelf.put(normalised(weights))

        return self.work.map(spread, spans(self.problem.dataset.bounds), curriculum.recommendations)
