"""The cross-validation before the curriculum starts: it chooses learners, weights and shares, and doubts seeds."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from msgspec import Struct, structs
from scipy import sparse

from dist_smmcl.cluster.blocks import by_block
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import Recipe
from dist_smmcl.learners.ensemble import Ensemble, Models
from dist_smmcl.learners.fold_models import FoldModels
from dist_smmcl.learners.fusion import Fusion, choose_fusion, class_bias, fit_fusion, top_likelihoods
from dist_smmcl.learners.gaps import finds_gaps
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.protocol import TrainingLabels
from dist_smmcl.learners.scores import FEWEST_KEPT
from dist_smmcl.learners.shares import ShareTest
from dist_smmcl.linalg.class_shares import ShareCorrection
from dist_smmcl.linalg.top import top_columns
from dist_smmcl.store import ArrayWriter, Ref


class Validation(Struct, frozen=True):
    fusion: Fusion
    withheld: Ref
    """Positions, fold after fold. The arrays below follow them."""
    scores: dict[str, Ref]
    """Each learner's, also of those that the fusion leaves out."""
    trust: Ref
    """The weight of each seed: low if learners that are usually right found its label unlikely."""
    shares: list[float] | None = None
    """The collection's class shares, if the seeds show what they are."""

    def training(self, problem: Problem, seeds: np.ndarray | None = None) -> TrainingLabels:
        """Return the problem's seeds, or some of them, each weighted by its trust."""
        training = TrainingLabels.of_seeds(problem.seeds if seeds is None else seeds, problem.prior_weights)
        _, ours, judged = np.intersect1d(training.rows, self.withheld.get(), assume_unique=True, return_indices=True)
        training.weights[ours] *= self.trust.get()[judged]
        return replace(training, shares=problem.shares if self.shares is None else np.array(self.shares))

    def without(self, problem: Problem, rows: np.ndarray) -> Validation:
        """Return it with the learners and weights that the other seeds would have chosen."""
        withheld = self.withheld.get()
        kept = ~np.isin(withheld, rows)
        if len(self.fusion.weights) == 1 or not kept.any():  # there were no weights to choose
            return self
        scores = {name: each.get()[kept] for name, each in self.scores.items()}
        return structs.replace(self, fusion=choose_fusion(scores, problem.seeds[withheld[kept]], problem.recipe))


def validate(models: FoldModels, writer: ArrayWriter) -> Validation:
    """Score the learners on seeds that they were not shown."""
    ensemble, folds = models.ensemble, models.folds
    problem, work, recipe = ensemble.problem, ensemble.work, ensemble.problem.recipe
    if not folds:
        nothing = dict.fromkeys(ensemble.learners, np.zeros((0, problem.classes)))
        fusion = _or_harmonic(ensemble, choose_fusion(nothing, np.zeros(0, int), recipe), nothing, np.zeros(0, int))
        return Validation(fusion, writer.put(np.zeros(0, int)), {}, writer.put(np.zeros(0)))
    sample = problem.sample(recipe.fusion.share_rows)
    parts = [sample[(problem.keys[sample] * 1e6).astype(int) % len(folds) == fold] for fold in range(len(folds))]
    both = [np.union1d(*each) for each in zip(parts, folds, strict=True)]  # so that each block is read once
    scored = np.concatenate(score_rows(work, models.fitted(), both, problem.seeds, _by_row))
    is_withheld = np.concatenate([np.isin(*each) for each in zip(both, folds, strict=True)])

    def by_name(scores: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(ensemble.learners, np.ascontiguousarray(scores.swapaxes(0, 1)), strict=True))

    scores = by_name(scored[is_withheld])
    withheld = np.concatenate(folds)
    labels = problem.seeds[withheld]
    fusion = _or_harmonic(ensemble, choose_fusion(scores, labels, recipe), scores, labels)
    probabilities, shares = fusion.probabilities(scores), None
    if problem.shares is None and len(sample) and len(fusion.weights) > 1:
        of_sample = fusion.probabilities(by_name(scored[~is_withheld]))
        shares = _tested_shares(problem, probabilities, labels, of_sample, np.concatenate(parts), fusion)
    return Validation(
        fusion=fusion,
        withheld=writer.put(withheld),
        scores={name: writer.put(each) for name, each in scores.items()},
        trust=writer.put(_trust(probabilities, labels, recipe)),
        shares=None if shares is None else shares.tolist(),
    )


def score_rows(
    work: Workspace,
    fitted: Sequence[Models],
    rows: Sequence[np.ndarray],
    seeds: np.ndarray,
    summarise: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> list[np.ndarray]:
    """Return `summarise(scores, labels)` for each model's ascending `rows`, in pieces that follow their order."""

    def score(models: Models, block: int, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        chunks = models.score(block, rows)
        return np.concatenate([summarise(scores, labels[rows.searchsorted(np.r_[own])]) for own, scores, _ in chunks])

    tasks = []
    for models, own in zip(fitted, rows, strict=True):
        for block, part in enumerate(by_block(own, models.bounds)):
            if len(part):
                tasks.append((models, block, own[part] - models.bounds[block], seeds[own[part]]))
    order = np.argsort([block for _, block, _, _ in tasks], kind="stable")  # so that a cache serves the other models
    scored = work.map(score, *zip(*(tasks[number] for number in order), strict=True)) if tasks else []
    return [scored[place] for place in np.argsort(order)]


def _by_row(scores: np.ndarray, _: np.ndarray) -> np.ndarray:
    return scores.swapaxes(0, 1)


def _or_harmonic(ensemble: Ensemble, fusion: Fusion, scores: dict[str, np.ndarray], labels: np.ndarray) -> Fusion:
    """Return harmonic propagation alone if it finds gaps between the classes, and no more withheld seeds say no."""
    if "harmonic" not in scores:
        return fusion
    alone = Fusion({"harmonic": 1.0}, 1.0)
    errors = [(each.probabilities(scores).argmax(1) != labels).sum() for each in (fusion, alone)]
    if errors[1] > errors[0] + (len(labels) < ensemble.problem.recipe.candidates.few_withheld) * len(labels) / 3:
        return fusion
    return fit_fusion(scores, labels, alone) if finds_gaps(ensemble) else fusion


def _trust(probabilities: np.ndarray, labels: np.ndarray, recipe: Recipe) -> np.ndarray:
    accuracy = (probabilities.argmax(1) == labels).mean()
    own = probabilities[np.arange(len(labels)), labels] + 1e-30
    doubt = recipe.fusion.suspicion * accuracy**3 / probabilities.shape[1]
    return np.maximum(own / (own + doubt), recipe.fusion.least_trust)


def _tested_shares(
    problem: Problem, withheld: np.ndarray, labels: np.ndarray, sampled: np.ndarray, rows: np.ndarray, fusion: Fusion
) -> np.ndarray | None:
    """`withheld` and `sampled` are the probabilities of seeds with these `labels`, and of random `rows`."""
    recipe, counts, copies = problem.recipe.fusion, problem.seed_counts(), problem.copies.counts(rows)
    classes, top = top_columns(np.log(sampled + 1e-30), min(FEWEST_KEPT, problem.classes))
    usual = class_bias(classes, top / fusion.inverse_temperature, copies, counts, None, recipe)
    sample = ShareCorrection(top_likelihoods(classes, top, problem.classes), counts / counts.sum(), copies)
    floor = np.sort(withheld, 1)[:, -classes.shape[1], None]
    own = labels[:, None] == np.arange(problem.classes)
    kept = sparse.csr_array(np.where((withheld >= floor) | own, withheld + 1e-6, 0))
    return ShareTest(kept, labels, sample).shares(usual * fusion.inverse_temperature, counts, recipe)
