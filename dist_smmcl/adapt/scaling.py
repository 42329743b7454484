"""The scaling of each view, for either domain: centred and standardised by that domain's own statistics."""

from math import ceil

import numpy as np
from msgspec import structs
from scipy import sparse

from dist_smmcl.adapt.domain import Drawn
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.reduction import SPARSE_SHARE, Reduction, fit_reduction, prepare, reduced_width
from dist_smmcl.dataset.scan import WIDE, Sample
from dist_smmcl.io.values import Block
from dist_smmcl.store import ArrayWriter

KEPT_WIDTH, REDUCED_WIDTH = 2048, 1024
"""A view with more columns than the first is reduced to the second. More than two views share twice these."""
STATISTICS_ROWS = 10_000
FEWEST_ROWS = 10
"""A target with fewer rows has no statistics worth the name, and is scaled like the source."""
SPREAD_FLOOR = 0.1


def scaled_width(width: int, views: int) -> int:
    """Return the most columns that one of so many views has after scaling."""
    share = min(2 / views, 1)
    return width if width <= share * KEPT_WIDTH else int(share * REDUCED_WIDTH)


def fit_scalings(
    source: Drawn, target: Drawn, settings: Settings, writer: ArrayWriter
) -> tuple[list[Reduction], list[Reduction]]:
    """Return the reductions of the source's views, and those of the target's."""
    pairs = []
    for samples in zip(source.samples, target.samples, strict=True):
        values = [_some_rows(sample) for sample in samples]
        width = scaled_width(values[0].shape[1], len(source.samples))
        pair = (
            _standardised(values, settings, writer)
            if width == values[0].shape[1]
            else _projected(values, width, settings, writer)
        )
        pairs.append(pair if len(samples[1].rows) >= FEWEST_ROWS else [pair[0], pair[0]])
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _standardised(domains: list[Block], settings: Settings, writer: ArrayWriter) -> list[Reduction]:
    """Square roots of counts (`auto` only), then z-scores; a wide view has unit rows before and after."""
    width, auto = domains[0].shape[1], settings.preset == "auto"
    root, unit = auto and all(values.min() >= 0 for values in domains), width > WIDE
    dense = [values if isinstance(values, np.ndarray) else values.toarray() for values in domains]
    prepared = [np.asarray(prepare(values, root, unit, np.dtype(float))) for values in dense]
    # A constant column keeps only rounding noise, which scaling must not blow up.
    spreads = [values.std(0) * (np.ptp(values, 0) > 0) for values in prepared]
    # The floor tames columns that are nearly constant in one domain, such as rare words.
    floor = SPREAD_FLOOR * (np.sqrt(np.mean(np.square(spreads), 0)) + unit * np.median(spreads[0])) * auto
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
    like_text = (pooled != 0).sum() <= SPARSE_SHARE * pooled.shape[0] * pooled.shape[1]
    dimensions = width // reduced_width(like_text, Settings(dimensions=1))
    shared = fit_reduction(pooled, structs.replace(settings, scaling="auto", dimensions=dimensions), writer)
    used = slice(None) if shared.columns is None else shared.columns.get()
    means = [prepare(values, shared.root, shared.unit, np.dtype(float)).mean(0)[used] for values in domains]
    return [structs.replace(shared, mean=writer.put(mean)) for mean in means]


def _some_rows(sample: Sample) -> Block:
    return sample.values(ceil(len(sample.rows) / STATISTICS_ROWS))
