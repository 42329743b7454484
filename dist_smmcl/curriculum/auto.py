"""The parts of `preset="auto"`. Every round labels all rows afresh, so a learned row can be revised."""

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.curriculum.loop import Assessment, Curriculum, Round
from dist_smmcl.curriculum.rank_teacher import assess
from dist_smmcl.learners.ensemble import Ensemble
from dist_smmcl.learners.fold_models import FoldModels
from dist_smmcl.learners.inductive import InductiveModel
from dist_smmcl.learners.protocol import TrainingLabels
from dist_smmcl.learners.scores import normalised
from dist_smmcl.learners.scoring import fuse_scores
from dist_smmcl.learners.validation import Validation
from dist_smmcl.linalg.grouping import group_by
from dist_smmcl.store import ArrayWriter, Ref


class AutoParts:
    """Each class admits these `shares` of its rows, round by round. Given `fold_models`, round 0 fits none."""

    def __init__(
        self,
        ensemble: Ensemble,
        validation: Validation,
        shares: tuple[float, ...],
        fold_models: FoldModels | None = None,
    ) -> None:
        self.ensemble = ensemble
        self.validation = validation
        self.shares = shares
        self.fold_models = fold_models
        self.work = ensemble.work
        self.problem = ensemble.problem
        self.class_shares = self.problem.shares if validation.shares is None else np.array(validation.shares)
        self.candidates = (self.problem.real_seeds() < 0) & (self.problem.hops.nearest_seed >= 0)

    def begin(self, writer: ArrayWriter) -> Round:
        admitted = np.where(self.problem.real_seeds() >= 0, 0, -1).astype(np.int32)
        if self.fold_models is None or not self.candidates.any():
            return self._round(0, self._seeds(), admitted, writer)
        with self.fold_models as fold_models:
            fusion = self.validation.fusion
            models = fold_models.stand_in(fusion.weights)
            scores, _ = fuse_scores(self.work, self.problem, models, fusion, self.class_shares, False, writer)
            return Round.of(self.work, 0, scores, admitted, models.cg_iterations, writer)

    def teach(self, previous: Round, writer: ArrayWriter) -> list[Assessment]:
        """The joint graph has a teacher, and so has each view."""
        shares = self.problem.dataset.view_weights()
        weights = [1.0, *(shares[graph.name] for graph in self.problem.graphs.views)]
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
        number = previous.number + 1
        labels = previous.labels.get()[selected]
        weights = self.problem.recipe.curriculum.learned_mass / np.bincount(labels)[labels]
        training = self._seeds()
        if self.problem.prior_weights is not None:  # from here on, a guess teaches only if its row is admitted
            weak = np.flatnonzero((self.problem.prior_weights > 0) & (previous.labels.get() >= 0))
            training.labels[weak] = previous.labels.get()[weak]
            training.weights[weak] *= self.problem.recipe.priors.unadmitted_weight
        training.labels[selected] = labels
        training.weights[selected] = np.clip(weights, training.weights[selected], 1)
        admitted = previous.admitted.get().copy()
        admitted[selected[admitted[selected] < 0]] = number
        current = self._round(number, training, admitted, writer)
        return structs.replace(current, opinions=self._opinions(curriculum, writer) if current.finished else [])

    def _seeds(self) -> TrainingLabels:
        return self.validation.training(self.problem)

    def _round(self, number: int, training: TrainingLabels, admitted: np.ndarray, writer: ArrayWriter) -> Round:
        final = number == len(self.shares) or not self.candidates.any()
        fusion, inductive_model = self.validation.fusion, None
        with self.work.scratch() as scratch:
            geometry = self.ensemble.geometry(training if number else None, scratch)
            (models,) = self.ensemble.fit([training], geometry, scratch, fusion.weights)
            scores, bias = fuse_scores(self.work, self.problem, models, fusion, self.class_shares, final, writer)
            if final and self.ensemble.seed_features is not None:
                inductive_model = InductiveModel.of(models, fusion, bias, geometry.metric, writer)
        current = Round.of(self.work, number, scores, admitted, models.cg_iterations, writer)
        return structs.replace(current, finished=final, inductive_model=inductive_model)

    def _opinions(self, curriculum: Curriculum, writer: ArrayWriter) -> list[Ref]:
        def spread(rows: slice, refs: tuple[Ref, Ref]) -> Ref:
            candidates, recommendations = (ref.get() for ref in refs)
            weights = np.zeros((rows.stop - rows.start, recommendations.shape[1]), np.float32)
            weights[candidates - rows.start] = recommendations
            return writer.put(normalised(weights))

        return self.work.map(spread, spans(self.problem.dataset.bounds), curriculum.recommendations)
