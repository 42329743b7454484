"""The cross-validation before the curriculum starts: it fits the fusion, and finds doubtful seeds."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from dist_smmcl.cluster.blocks import by_block
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.learners.ensemble import Ensemble, Models
from dist_smmcl.learners.folds import Split, cross_validate, make_folds
from dist_smmcl.learners.fusion import Fusion, fit_fusion
from dist_smmcl.learners.inductive import AnyPredictor
from dist_smmcl.learners.protocol import FeatureModel, TrainingLabels
from dist_smmcl.store import ArrayWriter, Ref


class Validation(Struct, frozen=True):
    fusion: Fusion
    withheld: Ref
    """Positions, fold after fold. The arrays below follow them."""
    labels: Ref
    """As predicted."""
    confidence: Ref
    trust: Ref
    """The weight of each seed: low if learners that are usually right found its label unlikely."""
    alone: dict[str, Ref]
    """The labels that each learner predicted by itself."""
    predictors: dict[str, AnyPredictor]
    """The first fold's models of the features."""

    def training(self, seeds: np.ndarray, prior_weights: np.ndarray | None = None) -> TrainingLabels:
        training = TrainingLabels.of_seeds(seeds, prior_weights)
        training.weights[self.withheld.get()] *= self.trust.get()
        return training


def validate(ensemble: Ensemble, writer: ArrayWriter) -> Validation:
    """Score the learners on seeds that they were not shown."""
    problem, work, recipe = ensemble.problem, ensemble.work, ensemble.problem.recipe.fusion
    usual = Fusion({name: recipe.usual_weights()[name] for name in ensemble.learners}, 1.0)
    folds = make_folds(problem, recipe.folds)
    if not folds:
        rows, values = writer.put(np.zeros(0, int)), writer.put(np.zeros(0))
        return Validation(usual, rows, rows, values, values, {}, {})
    predictors: dict = {}

    def predict(splits: list[Split]) -> list[np.ndarray]:
        trainings = [TrainingLabels.of_seeds(split.seeds, problem.prior_weights) for split in splits]
        with work.scratch() as scratch:
            fitted = ensemble.fit(trainings, ensemble.geometry(None, scratch), scratch)
            for name, model in fitted[0].by_name.items():
                if isinstance(model, FeatureModel):
                    predictors[name] = model.predictor.written(writer)
            return score_withheld(work, fitted, splits, problem.seeds, lambda scores, _: scores.swapaxes(0, 1))

    scores = np.ascontiguousarray(cross_validate(problem, folds, predict).swapaxes(0, 1))
    by_name = dict(zip(ensemble.learners, scores, strict=True))
    withheld = np.concatenate(folds)
    labels = problem.seeds[withheld]
    fusion = fit_fusion(by_name, labels, usual) if recipe.fitted else usual
    probabilities = fusion.probabilities(by_name)
    accuracy = (probabilities.argmax(1) == labels).mean()
    own = probabilities[np.arange(len(labels)), labels] + 1e-30
    trust = np.maximum(own / (own + recipe.suspicion * accuracy**3 / problem.classes), recipe.least_trust)
    return Validation(
        fusion=fusion,
        withheld=writer.put(withheld),
        labels=writer.put(probabilities.argmax(1)),
        confidence=writer.put(probabilities.max(1)),
        trust=writer.put(trust),
        alone={name: writer.put(each.argmax(1)) for name, each in by_name.items()},
        predictors=predictors,
    )


def score_withheld(
    work: Workspace,
    fitted: Sequence[Models],
    splits: Sequence[Split],
    seeds: np.ndarray,
    summarise: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> list[np.ndarray]:
    """Return `summarise(scores, labels)` for the withheld seeds of each split, in pieces that follow their order."""

    def score(models: Models, block: int, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        pieces = [
            summarise(scores, labels[np.searchsorted(rows, np.asarray(own))])
            for own, scores, _ in models.score(block, rows)
        ]
        return np.concatenate(pieces)

    tasks = []
    for models, split in zip(fitted, splits, strict=True):
        for block, part in enumerate(by_block(split.withheld, models.bounds)):
            if len(rows := split.withheld[part]):
                tasks.append((models, block, rows - models.bounds[block], seeds[rows]))
    return work.map(score, *zip(*tasks, strict=True))
