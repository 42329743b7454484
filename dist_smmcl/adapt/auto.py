"""The `auto` preset: find out how the domains differ, and adapt only to that. It is fitted on their samples."""

from contextlib import closing
from functools import partial

import numpy as np

from dist_smmcl.adapt.calibration import inverse_temperature_for
from dist_smmcl.adapt.domain import Domain, Drawn, draw_evenly
from dist_smmcl.adapt.kernel import KernelFeatures
from dist_smmcl.adapt.logistic import with_logistic
from dist_smmcl.adapt.model import Adaptation
from dist_smmcl.adapt.ridge import fit_supervised
from dist_smmcl.adapt.scaling import fit_scalings
from dist_smmcl.adapt.self_training import SelfTraining
from dist_smmcl.adapt.shift import Clusters, Gap, target_shares
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.adaptation_recipe import AdaptationRecipe, SelfTrainingRecipe
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.reduction import Reduction
from dist_smmcl.linalg.affine import Affine
from dist_smmcl.linalg.crew import Crew
from dist_smmcl.store import ArrayWriter


def fit_auto(
    work: Workspace, source: Domain, labels: np.ndarray, target: Domain, settings: Settings, writer: ArrayWriter
) -> Adaptation:
    """`labels` has a class or −1 for each source row."""
    fit, threads = (
        partial(_fit, source.drawn, labels[source.drawn.rows], target.drawn, settings, writer),
        work.plan.threads,
    )

    def with_crew() -> Adaptation:
        with closing(Crew(threads)) as crew:
            return fit(crew)

    return work.call(with_crew)


def _fit(
    source: Drawn, labels: np.ndarray, target: Drawn, settings: Settings, writer: ArrayWriter, crew: Crew
) -> Adaptation:
    recipe = settings.recipe.adaptation
    rng = np.random.default_rng(settings.random_state)
    shared, own = fit_scalings(source, target, settings, writer, robust=True)
    known, unaligned, aligned = source.scaled(shared), target.scaled(shared), target.scaled(own)
    plain_kernel, own_kernel = (KernelFeatures.fit(known, rows, recipe, rng) for rows in (unaligned, aligned))
    some, others = (
        draw_evenly(labels, recipe.shift.gap_rows, rng),
        rng.permutation(len(aligned))[: recipe.shift.gap_rows],
    )

    def gap(kernel: KernelFeatures, rows: np.ndarray) -> Gap:
        return Gap.between(kernel(known[some]), labels[some], kernel(rows[others]))

    def model(scaling: list[Reduction], kernel: KernelFeatures, classifier: Affine, approach: str) -> Adaptation:
        landmarks, weights, bias = map(writer.put, (kernel.landmarks, classifier.weights, classifier.bias))
        return Adaptation(target.names, scaling, landmarks, weights, bias, 1.0, approach)

    reason = "the domains look alike"
    if gap(plain_kernel, unaligned).calls_for(gap(own_kernel, aligned), recipe.shift):
        aligned, mean = own_kernel.beside(aligned)
        if (adapted := _adapted(own_kernel.beside(known)[0], labels, aligned, recipe, rng, crew)) is not None:
            return model(own, own_kernel, own_kernel.folded(adapted[0], mean), adapted[1])
        reason = "they seem to differ too much for the domains to be aligned"

    known, mean = plain_kernel.beside(known)
    supervised = with_logistic(partial(fit_supervised, known, labels, recipe), known, labels, recipe, rng, crew)
    shares = target_shares(supervised(plain_kernel.beside(unaligned, mean)[0]), np.bincount(labels), recipe.shift)
    classifier = plain_kernel.folded(supervised.plus(np.log(shares)), mean)
    return model(shared, plain_kernel, classifier, f"only to the class shares, as {reason}")


def _adapted(
    source: np.ndarray,
    labels: np.ndarray,
    target: np.ndarray,
    recipe: AdaptationRecipe,
    rng: np.random.Generator,
    crew: Crew,
) -> tuple[Affine, str] | None:
    """Return log-probabilities for a target that is standardised on its own, and how they were found.

    Return None if that standardisation is likely to do more harm than good.
    """
    supervised, held_out = fitted = fit_supervised(source, labels, recipe)
    if labels.max() < recipe.shift.few_classes:
        clusters = Clusters.find(held_out, labels, supervised(target), recipe)
        if clusters.prove_other_shares(recipe.shift):
            return clusters.free.classifier.after(supervised), "aligned, allowing for very different class shares"
        if clusters.suggest_other_shares(recipe.shift):
            return None

    training = SelfTraining(source, labels, target, recipe)
    free, carried = crew.map(lambda number: training.run(with_transport=number == 1), 2)
    best = carried if carried.source_loss < free.source_loss else free
    scores, voice = best.classifier(target), recipe.self_training.source_voice
    if _gained_little(
        supervised(target).argmax(1), scores.argmax(1), np.bincount(labels) / len(labels), recipe.self_training
    ):
        supervised, voice = with_logistic(lambda: fitted, source, labels, recipe, rng, crew), 1.0
    judge = supervised.plus(np.log(np.bincount(labels)))
    judged = judge(target)
    both = Affine.mixed([inverse_temperature_for(scores, judged), voice], [best.classifier, judge])
    approach = f"aligned, then self-trained {'with' if best is carried else 'without'} transport"
    return Affine.mixed([inverse_temperature_for(both(target), judged)], [both]), approach


def _gained_little(before: np.ndarray, after: np.ndarray, shares: np.ndarray, recipe: SelfTrainingRecipe) -> bool:
    """Whether self-training changed few labels, or let some classes swallow others, judging by the source's shares."""
    uneven = [
        np.abs(np.bincount(each, minlength=len(shares)) / len(each) - shares).sum() / 2 for each in (before, after)
    ]
    return bool((before == after).mean() > recipe.mild_agreement or uneven[1] > uneven[0] + recipe.most_drift)
