"""Which rows an audit can speak for: it is a sample of the rows that there were when it was drawn."""

import numpy as np

from dist_smmcl.config.recipe import AppendRecipe
from dist_smmcl.dataset.matching import match_datasets
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.jobs.versions import Start, key_of


def audited_rows(start: Start, dataset: Dataset, audit: np.ndarray, recipe: AppendRecipe) -> np.ndarray | None:
    """Return a mask of rows in the user's order, or None for all. `audit` has the audit's row numbers."""
    latest, version = start.latest, start.version
    if latest is None or version is None or not len(audit):
        return None
    if version.arrivals is None and key_of(version.dataset) == dataset.key:  # all rows came together
        return None

    def are_fair(found: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return found >= np.maximum(recipe.fair_audit * len(audit) * rows / dataset.size, 1)

    arrivals = version.arrivals_of(dataset)
    sizes = np.bincount(arrivals)
    audited = are_fair(np.bincount(arrivals[audit], minlength=len(sizes)), sizes)[arrivals]

    match = match_datasets(latest.dataset, dataset)
    positions = latest.dataset.positions()[match.earlier]
    was_audit = (match.earlier[audit] >= 0) & np.isin(positions[audit], latest.audit.get())
    if was_audit.any():
        audited |= match.same if latest.audited is None else match.same & latest.audited.get()[positions]
    # New audit rows were drawn from the latest run's rows, unless the small batches, taken together, say otherwise.
    if was_audit.mean() <= 1 - recipe.fair_audit:
        small = match.same & (len(audit) * sizes / dataset.size < recipe.telling_audit)[arrivals]
        if len(audit) * small.mean() < recipe.telling_audit or are_fair(small[audit].sum(), small.sum()):
            audited |= small
    return None if audited.all() else audited
