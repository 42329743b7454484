"""The scaling of each view, for either domain: centred and standardised by that domain's own statistics."""

from math import ceil

import numpy as np
from msgspec import structs
from scipy import sparse

from dist_smmcl.adapt.domain import Drawn
from dist_smmcl.config.adaptation_recipe import AdaptationRecipe
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.reduction import Reduction, fit_reduction, is_like_text, prepare, reduced_width
from dist_smmcl.dataset.sample import Sample
from dist_smmcl.dataset.scan import WIDE
from dist_smmcl.io.values import Block
from dist_smmcl.store import ArrayWriter


def scaled_width(width: int, views: int, recipe: AdaptationRecipe) -> int:
    """Return the most columns that one of so many views has after scaling. More than two share the room of two."""
    share = min(2 / views, 1)
    return width if width <= share * recipe.kept_width else int(share * recipe.reduced_width)


def fit_scalings(
    source: Drawn, target: Drawn, settings: Settings, writer: ArrayWriter, *, robust: bool
) -> tuple[list[Reduction], list[Reduction]]:
    """Return the reductions of the source's views, and those of the target's.

    `robust` scaling takes square roots of counts, and has a floor under each column's spread.
    """
    recipe = settings.recipe.adaptation
    pairs = []
    for samples in zip(source.samples, target.samples, strict=True):
        sizes = [len(sample.rows) for sample in samples]
        chosen = [np.arange(0, size, ceil(size / recipe.statistics_rows)) for size in sizes]
        values = list(map(Sample.values, samples, chosen, strict=True))
        width = scaled_width(values[0].shape[1], len(source.samples), recipe)
        pair = (
            _standardised(values, robust, settings, writer)
            if width == values[0].shape[1]
            else _projected(values, width, settings, writer)
        )
        pairs.append(pair if len(samples[1].rows) >= recipe.fewest_rows else [pair[0], pair[0]])
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _standardised(domains: list[Block], robust: bool, settings: Settings, writer: ArrayWriter) -> list[Reduction]:
    """Z-scores; a wide view has unit rows before and after."""
    width, recipe = domains[0].shape[1], settings.recipe.adaptation
    root, unit = robust and all(values.min() >= 0 for values in domains), width > WIDE
    dense = [values if isinstance(values, np.ndarray) else values.toarray() for values in domains]
    prepared = [np.asarray(prepare(values, root, unit, np.dtype(float))) for values in dense]
    # A constant column keeps only rounding noise, which scaling must not blow up.
    spreads = [values.std(0) * (np.ptp(values, 0) > 0) for values in prepared]
    floor = recipe.spread_floor * (np.sqrt(np.mean(np.square(spreads), 0)) + unit * np.median(spreads[0])) * robust
    reductions = []
    for values, spread in zip(prepared, spreads, strict=True):
        factors = np.divide(1, spread + floor, out=np.zeros(width), where=spread + floor > 0)
        factors /= np.linalg.norm(factors * spread) or 1
        mean = writer.put(values.mean(0))
        reductions.append(Reduction(width, width, root, unit, mean, writer.put(factors.astype(settings.dtype))))
    return reductions


def _projected(domains: list[Block], width: int, settings: Settings, writer: ArrayWriter) -> list[Reduction]:
    """One projection on the principal directions of both domains together, about each domain's own mean."""
    any_sparse = any(sparse.issparse(values) for values in domains)
    pooled = sparse.vstack(list(map(sparse.csr_array, domains)), "csr") if any_sparse else np.vstack(domains)
    like_text = is_like_text(pooled, settings.recipe.scaling)
    dimensions = width // reduced_width(like_text, structs.replace(settings, dimensions=1))
    shared = fit_reduction(pooled, structs.replace(settings, scaling="auto", dimensions=dimensions), writer)
    used = slice(None) if shared.columns is None else shared.columns.get()
    means = [prepare(values, shared.root, shared.unit, np.dtype(float)).mean(0)[used] for values in domains]
    return [structs.replace(shared, mean=writer.put(mean)) for mean in means]
