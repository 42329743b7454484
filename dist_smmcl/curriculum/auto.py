"""The parts of `preset="auto"`. Every round labels all rows afresh, so a learned row can be revised."""

from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import spans, stored, summed, take
from dist_smmcl.curriculum.admission import easiest_shares
from dist_smmcl.curriculum.loop import Assessment, Curriculum, Round, Selection, Summary
from dist_smmcl.curriculum.rank_teacher import assess
from dist_smmcl.learners.ensemble import Ensemble
from dist_smmcl.learners.fold_models import FoldModels
from dist_smmcl.learners.imitation import with_stand_ins
from dist_smmcl.learners.inductive import InductiveModel
from dist_smmcl.learners.problem import class_counts
from dist_smmcl.learners.protocol import Learned, TrainingLabels
from dist_smmcl.learners.scores import normalised
from dist_smmcl.learners.scoring import fuse_scores
from dist_smmcl.learners.validation import Validation
from dist_smmcl.store import ArrayWriter, Ref, Vector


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
        self.candidates = self.problem.candidates()

    def begin(self, writer: ArrayWriter) -> Round:
        seeds = TrainingLabels.of_seeds(self.problem.real_seeds()).seed_vector(self.problem.dataset.bounds)
        admitted = stored(self.work, seeds.map(lambda seeds: np.minimum(seeds, 0, dtype=np.int32)), writer)
        if self.fold_models is None or not self.candidates.any():
            return self._round(0, self._seeds(), admitted, writer)
        with self.fold_models as fold_models:
            fusion = self.validation.fusion
            models = fold_models.stand_in(fusion.weights)
            scores, _ = fuse_scores(self.work, self.problem, models, fusion, self.class_shares, False, writer)
            return Round(0, False, scores, admitted, [], Summary(cg_iterations=models.cg_iterations))

    def teach(self, previous: Round, writer: ArrayWriter) -> list[Assessment]:
        """The joint graph has a teacher, and so has each view."""
        shares = self.problem.dataset.view_weights()
        weights = [1.0, *(shares[graph.name] for graph in self.problem.graphs.views)]
        return assess(self.work, self.problem, weights, previous, self.candidates, writer)

    def select(self, previous: Round, curriculum: Curriculum, writer: ArrayWriter) -> Selection:
        """Each class admits its easiest share."""
        return easiest_shares(self.work, self.problem, previous, curriculum, self.shares[previous.number], writer)

    def learn(self, previous: Round, curriculum: Curriculum, selected: Selection, writer: ArrayWriter) -> Round:
        number = previous.number + 1

        def admit(admitted: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            return np.where(chosen & (admitted < 0), number, admitted)

        admitted = stored(self.work, previous.admitted.map(admit, selected.chosen), writer)
        with self.work.scratch() as scratch:
            current = self._round(number, self._taught(previous, selected, scratch), admitted, writer)
        return structs.replace(current, opinions=self._opinions(curriculum, writer) if current.finished else [])

    def _seeds(self) -> TrainingLabels:
        return self.validation.training(self.problem)

    def _taught(self, previous: Round, selected: Selection, writer: ArrayWriter) -> TrainingLabels:
        """Return the seeds and the selected rows. From here on, a guess teaches only if its row is admitted."""
        work, problem, training = self.work, self.problem, self._seeds()
        chosen = selected.chosen.map(lambda chosen, labels: np.where(chosen, labels, np.int16(-1)), previous.labels)
        learned = stored(work, chosen, writer)
        counts = summed(work, learned.map(partial(class_counts, classes=problem.classes)))
        weights = np.minimum(problem.recipe.curriculum.learned_mass / np.maximum(counts, 1), 1)
        if problem.prior_weights is not None:
            weak = np.flatnonzero(problem.prior_weights[training.rows] > 0)
            both = previous.labels.map(lambda *both: np.column_stack(both), learned)
            labels, admitted = take(work, both.block, problem.dataset.bounds, training.rows[weak]).T
            weak, labels, admitted = weak[labels >= 0], labels[labels >= 0], admitted[labels >= 0]
            unadmitted = training.weights[weak] * problem.recipe.priors.unadmitted_weight
            training.labels[weak] = labels
            training.weights[weak] = np.maximum(unadmitted, weights[labels] * (admitted >= 0))
            counts -= class_counts(admitted, problem.classes)
        return replace(training, learned=Learned(learned, counts, weights))

    def _round(self, number: int, training: TrainingLabels, admitted: Vector, writer: ArrayWriter) -> Round:
        final = number == len(self.shares) or not self.candidates.any()
        fusion, inductive_model = self.validation.fusion, None
        with self.work.scratch() as scratch:
            geometry = self.ensemble.geometry(training if number else None, scratch)
            (models,) = self.ensemble.fit([training], geometry, scratch, fusion.weights)
            models = models if final else with_stand_ins(self.ensemble, models)
            scores, bias = fuse_scores(self.work, self.problem, models, fusion, self.class_shares, final, writer)
            if final and self.ensemble.seed_features is not None:
                inductive_model = InductiveModel.of(models, fusion, bias, geometry.metric, writer)
        return Round(number, final, scores, admitted, [], Summary(cg_iterations=models.cg_iterations), inductive_model)

    def _opinions(self, curriculum: Curriculum, writer: ArrayWriter) -> list[Ref]:
        def spread(rows: slice, *refs: Ref) -> Ref:
            candidates, recommendations = (ref.get() for ref in refs)
            weights = np.zeros((rows.stop - rows.start, recommendations.shape[1]), np.float32)
            weights[candidates - rows.start] = recommendations
            return writer.put(normalised(weights))

        blocks = curriculum.candidates.blocks, curriculum.recommendations.blocks
        return self.work.map(spread, spans(self.problem.dataset.bounds), *blocks)
