"""The `paper` preset: GSL's rounds of pseudo-labels, with every sum over rows taken block by block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dist_smmcl.adapt.calibration import inverse_temperature_for
from dist_smmcl.adapt.domain import BlockReader, Domain, draw_evenly
from dist_smmcl.adapt.model import Adaptation, chunks
from dist_smmcl.adapt.ridge import fit_supervised
from dist_smmcl.adapt.scaling import fit_scalings
from dist_smmcl.adapt.subspace import Subspaces, label_pull, relaxed_pull
from dist_smmcl.cluster.blocks import spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.adaptation_recipe import SubspaceRecipe
from dist_smmcl.config.settings import Settings
from dist_smmcl.linalg.affine import Affine
from dist_smmcl.linalg.logistic import fit_logistic
from dist_smmcl.store import ArrayWriter, Ref


@dataclass(frozen=True)
class Block:
    """Scaled rows, and their labels or pseudo-labels."""

    rows: Ref
    labels: np.ndarray

    def total(self, term: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """Sum a function of rows and labels over the block, in float64."""
        rows = self.rows.get()
        total = term(rows[:0], self.labels[:0]).astype(float)
        for chunk in chunks(len(rows)):
            total += term(rows[chunk], self.labels[chunk])
        return total


def fit_paper(
    work: Workspace, source: Domain, labels: np.ndarray, target: Domain, settings: Settings, writer: ArrayWriter
) -> Adaptation:
    """`labels` has a class or −1 for each source row."""
    recipe = settings.recipe.adaptation.subspace
    drawn, classes = (source.drawn, target.drawn), int(labels.max()) + 1
    scalings = work.call(partial(fit_scalings, *drawn, settings, writer, robust=False))
    sampled = labels[drawn[0].rows]
    some = draw_evenly(sampled, recipe.logistic_rows, np.random.default_rng(settings.random_state))
    first = work.call(
        lambda: fit_logistic(
            drawn[0].scaled(scalings[0])[some], sampled[some], recipe.logistic_penalty, recipe.logistic_steps
        )
    )

    with work.scratch() as scratch:

        def keep(read: BlockReader, known: np.ndarray | None) -> Block:
            rows, present = read()
            guessed = _likeliest(rows, first) if known is None else known
            kept = present & (guessed >= 0)
            return Block(scratch.put(rows if kept.all() else rows[kept]), guessed[kept])

        sources = work.map(
            keep, source.readers(work, scalings[0], scratch), [labels[rows] for rows in spans(source.bounds)]
        )
        targets = work.map(partial(keep, known=None), target.readers(work, scalings[1], scratch))
        projection = guided_projection(work, sources, targets, classes, recipe)

    def calibrate() -> float:
        known, rows = (each.scaled(scaling) for each, scaling in zip(drawn, scalings, strict=True))
        mean = known.mean(0)
        judged = fit_supervised(known - mean, sampled, settings.recipe.adaptation)[0](rows - mean) + np.log(
            np.bincount(sampled)
        )
        return inverse_temperature_for(rows @ projection, judged)

    arrays = np.zeros((0, len(projection))), projection, np.zeros(classes)
    landmarks, weights, bias = map(writer.put, arrays)
    inverse_temperature = work.call(calibrate)
    return Adaptation(
        target.drawn.names, scalings[1], landmarks, weights, bias, inverse_temperature, "guided subspace learning"
    )


def guided_projection(
    work: Workspace, source: Sequence[Block], target: Sequence[Block], classes: int, recipe: SubspaceRecipe
) -> np.ndarray:
    """Return P_t after all rounds, each of which ends by labelling the target by argmax P_tᵀx."""

    def total(blocks: Sequence[Block], term: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        return np.sum(work.map(lambda block: block.total(term), blocks), axis=0)

    def relaxed(projection: np.ndarray) -> np.ndarray:
        return total(
            [*source, *target], lambda rows, own: relaxed_pull(rows, own, projection.astype(rows.dtype, copy=False))
        )

    pull = partial(label_pull, classes=classes)
    source_pull = total(source, pull)
    subspaces = Subspaces(total(source, _gram), total(target, _gram), source_pull, recipe)
    projection = subspaces.solve(source_pull + total(target, pull), relaxed)
    for _ in range(recipe.rounds - 1):
        labels = work.map(partial(_relabelled, projection=projection), target)
        target = [replace(block, labels=new) for block, new in zip(target, labels, strict=True)]
        projection = subspaces.solve(source_pull + total(target, pull), relaxed)
    return projection


def _gram(rows: np.ndarray, _: np.ndarray) -> np.ndarray:
    rows = rows.astype(float, copy=False)
    return rows.T @ rows


def _relabelled(block: Block, projection: np.ndarray) -> np.ndarray:
    return _likeliest(block.rows.get(), Affine.linear(projection))


def _likeliest(rows: np.ndarray, classifier: Affine) -> np.ndarray:
    labels = np.empty(len(rows), np.int16)
    for chunk in chunks(len(rows)):
        labels[chunk] = classifier(rows[chunk]).argmax(1)
    return labels
