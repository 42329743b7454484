"""Time dask-ml's scaler, PCA and k-means on the views of a folder, beside the stages that do that work here."""

import sys
import time
from pathlib import Path

import dask.array as da
import numpy as np
from dask_ml.cluster import KMeans
from dask_ml.decomposition import PCA
from dask_ml.preprocessing import StandardScaler

from dist_smmcl import SMMCL


def reduced(view: np.ndarray) -> da.Array:
    scaled = StandardScaler().fit_transform(da.from_array(view, chunks=(8192, -1), name=False))
    pca = PCA(128, svd_solver="randomized", iterated_power=2, random_state=0).fit(scaled)
    return ((scaled - pca.mean_) @ pca.components_.T).persist()


if __name__ == "__main__":
    views = [np.load(path, mmap_mode="r") for path in sorted(Path(sys.argv[1]).glob("view*.npy"))]
    y = np.where(np.arange(len(views[0])) < 2, np.arange(len(views[0])), -1)
    run = SMMCL(method="lgc").fit(views, y).run_
    print(f"ours: reading, scaling, PCA, whitening and cells {run.seconds['read'] + run.seconds['dataset']:.1f} s")
    start = time.perf_counter()
    joined = da.hstack([reduced(view) for view in views]).rechunk({1: -1})
    print(f"dask-ml: scaling and PCA {time.perf_counter() - start:.1f} s")
    start = time.perf_counter()
    KMeans(len(run.dataset.centroids.get()), init="random", max_iter=5, random_state=0).fit(joined).labels_.compute()
    print(f"dask-ml: cells {time.perf_counter() - start:.1f} s")
