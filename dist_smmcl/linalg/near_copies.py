"""Groups of points that are one point but for a little noise."""

import numpy as np
from scipy import sparse

from dist_smmcl.importing import IMPORTING


def first_of_group(ids: np.ndarray, squared: np.ndarray, limit: float) -> np.ndarray:
    """Return the number of the first point of each point's group.

    `ids` and `squared` have each point's near ones, or -1, and squared distances. Those within `limit` are linked.
    """
    linked = (ids >= 0) & (squared <= limit)
    if not linked.any():
        return np.arange(len(ids))
    with IMPORTING:
        from scipy.sparse.csgraph import connected_components

    links = sparse.coo_array((np.ones(linked.sum(), bool), (np.nonzero(linked)[0], ids[linked])), (len(ids), len(ids)))
    groups = connected_components(links, directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]
