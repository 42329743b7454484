"""The parts of `preset="auto"`. Every round labels all rows afresh, so a learned row can be revised."""

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.curriculum.loop import Assessment, Curriculum, Round
from dist_smmcl.curriculum.rank_teacher import assess
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.graph.build import graph_of
from dist_smmcl.graph.distances import closest, neighbour_distances
from dist_smmcl.graph.laplacian import combine
from dist_smmcl.graph.weights import gaussian_weights
from dist_smmcl.learners.cross_validation import CrossValidation
from dist_smmcl.learners.ensemble import Ensemble, Learners, TrainingLabels
from dist_smmcl.learners.inductive import InductiveModel
from dist_smmcl.learners.kernel_ridge import StoredRidge
from dist_smmcl.learners.projection import GUIDE_SHARE
from dist_smmcl.learners.scores import normalised
from dist_smmcl.learners.scoring import fuse_scores
from dist_smmcl.linalg.grouping import group_by
from dist_smmcl.store import ArrayWriter, Ref

LEARNED_MASS = 5.0
"""All the learned rows of a class weigh as much as this many seeds."""


class AutoParts:
    """`problem.graphs` are the joint graph and then one per view. Each has a teacher."""

    def __init__(
        self,
        ensemble: Ensemble,
        validation: CrossValidation,
        shares: tuple[float, ...],
        first_ridge: StoredRidge | None = None,
    ) -> None:
        """`first_ridge` spares round 0 a fit of its own."""
        self.first_ridge = first_ridge
        self.shares = shares
        self.ensemble = ensemble
        self.validation = validation
        self.work = ensemble.work
        self.problem = ensemble.problem
        self.candidates = (self.problem.real_seeds() < 0) & (self.problem.hops.nearest_seed >= 0)

    def begin(self, writer: ArrayWriter) -> Round:
        training = self.validation.training(self.problem.seeds, self.problem.prior_weights)
        return self._round(0, training, np.where(self.problem.real_seeds() >= 0, 0, -1).astype(np.int32), [], writer)

    def teach(self, previous: Round, writer: ArrayWriter) -> list[Assessment]:
        shares = self.problem.dataset.view_weights()
        weights = [1.0, *(shares[graph.name] for graph in self.problem.graphs[1:])]
        return assess(self.work, self.problem, weights, previous, self.candidates, writer)

    def select(self, previous: Round, curriculum: Curriculum) -> np.ndarray:
        """Each class admits its easiest share."""
        order, starts = group_by(previous.labels.get()[curriculum.candidates], self.problem.classes)
        selected = []
        for members in filter(len, np.split(order, starts[1:-1])):
            count = int(np.ceil(self.shares[previous.number] * len(members)))
            selected.append(members[np.argpartition(-curriculum.ease[members], count - 1)[:count]])
        return curriculum.candidates[np.concatenate(selected)]

    def learn(self, previous: Round, curriculum: Curriculum, selected: np.ndarray, writer: ArrayWriter) -> Round:
        number, training = previous.number + 1, self.validation.training(self.problem.seeds, self.problem.prior_weights)
        labels, admitted = previous.labels.get()[selected], previous.admitted.get().copy()
        training.labels[selected] = labels
        training.weights[selected] = np.clip(LEARNED_MASS / np.bincount(labels)[labels], training.weights[selected], 1)
        admitted[selected[admitted[selected] < 0]] = number
        return self._round(
            number, training, admitted, self._opinions(curriculum, writer) if number == len(self.shares) else [], writer
        )

    def _round(
        self, number: int, training: TrainingLabels, admitted: np.ndarray, opinions: list[Ref], writer: ArrayWriter
    ) -> Round:
        final = number == len(self.shares) or not self.candidates.any()
        with self.work.scratch() as scratch:
            projection = self.ensemble.projection(training) if number and self.ensemble.uses_features else None
            graph = self.problem.graphs[0] if projection is None else self._projected_graph(projection, scratch)
            (learners,) = self.ensemble.fit(
                graph, [training], projection, scratch, None if number or final else self.first_ridge
            )
            scores, bias = fuse_scores(self.work, self.problem, learners, self.validation, final, writer)
            inductive_model = self._inductive_model(learners, bias, writer) if final else None
        current = Round.of(self.work, number, scores, admitted, learners.potentials[0].iterations, writer)
        return structs.replace(current, finished=final, opinions=opinions, inductive_model=inductive_model)

    def _inductive_model(self, learners: Learners, bias: np.ndarray, writer: ArrayWriter) -> InductiveModel | None:
        if learners.ridge is None:
            return None
        ridge, graph = self.validation.weights[:2]
        model = learners.ridge.get().written(writer)
        return InductiveModel(
            model, ridge * learners.walk.nearness, graph, writer.put(bias), self.validation.inverse_temperature
        )

    def _projected_graph(self, projection: np.ndarray, writer: ArrayWriter) -> Adjacency:
        """Re-rank each row's known neighbours under the guided metric."""
        dataset, neighbours, k = self.problem.dataset, self.problem.neighbours, self.problem.settings.n_neighbors
        assert neighbours is not None
        bounds, metric = dataset.bounds, (0, np.ones(projection.shape[1]))

        def weigh(block: int) -> tuple[np.ndarray, np.ndarray]:
            ids, squared = neighbours.ids[block].get(), (1 - GUIDE_SHARE) * neighbours.squared[block].get()
            ids, squared = closest(ids, squared + neighbour_distances(projected, bounds, block, ids, metric), k)
            return ids, gaussian_weights(squared)

        with self.work.scratch() as scratch:
            projected = self.work.map(lambda block: scratch.put(block.get() @ projection), dataset.features)
            reranked = graph_of(self.work, "guided", weigh, bounds, neighbours.quality, writer)
        return combine(self.work, [reranked, *dataset.given], writer)

    def _opinions(self, curriculum: Curriculum, writer: ArrayWriter) -> list[Ref]:
        def spread(rows: slice, refs: tuple[Ref, Ref]) -> Ref:
            candidates, recommendations = (ref.get() for ref in refs)
            weights = np.zeros((rows.stop - rows.start, recommendations.shape[1]), np.float32)
            weights[candidates - rows.start] = recommendations
            return writer.put(normalised(weights))

        return self.work.map(spread, spans(self.problem.dataset.bounds), curriculum.recommendations)
