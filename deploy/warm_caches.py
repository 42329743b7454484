"""Fill Numba's cache while the image is built, so that no pod spends its first minute compiling."""

import sys

import numpy as np

from dist_smmcl import SMMCL
from dist_smmcl.linalg.tsne import tsne


def kernels() -> None:
    """Label a collection that is large enough to be cut into blocks and searched by cells."""
    rng = np.random.default_rng(0)
    truth = np.arange(8000) % 4
    views = [rng.normal(size=(4, width))[truth] + rng.normal(size=(len(truth), width)) for width in (8, 5)]
    SMMCL().fit(views, np.where(np.arange(len(truth)) < 40, truth, -1))
    tsne(views[0][:50].astype(np.float32))  # for reports


def pynndescent() -> None:
    from pynndescent import NNDescent

    NNDescent(np.random.default_rng(0).random((2000, 8), np.float32), n_neighbors=30, random_state=0, n_jobs=1)


{"kernels": kernels, "pynndescent": pynndescent}[sys.argv[1]]()
