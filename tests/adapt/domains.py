"""Small pairs of domains."""

import numpy as np

from tests.cases import blobs


def shifted(rows=800, classes=4, widths=(8, 5), noise=0.8, shift=2.0):
    """Return the source's views and labels, then the target's, whose columns have other gains and offsets."""
    views, truth = blobs(rows, classes, widths, noise)
    rng, half = np.random.default_rng(1), rows // 2
    target = [
        view[half:] * np.exp(0.2 * shift * rng.normal(size=view.shape[1])) + shift * rng.normal(size=view.shape[1])
        for view in views
    ]
    return [view[:half] for view in views], truth[:half], target, truth[half:]
