"""The fastest pipeline we found in other libraries: PCA, pynndescent, and GraphLearning's Laplace learning.

Takes a folder in the layout of make_data.py, and prints its accuracy and its seconds by stage as JSON.
"""

import json
import sys
import time
from pathlib import Path

import graphlearning
import numpy as np
from pynndescent import NNDescent
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize


def embedded(path: Path) -> np.ndarray:
    features = np.load(path).astype(np.float32, copy=False)
    features -= features.mean(0)
    if features.shape[1] > 256:
        sample = features[np.random.default_rng(0).permutation(len(features))[:10_000]]
        features = features @ PCA(128, svd_solver="randomized", random_state=0).fit(sample).components_.T
    return normalize(features, copy=False)


if __name__ == "__main__":
    folder, times = Path(sys.argv[1]), [time.perf_counter()]
    search = NNDescent(
        np.hstack([embedded(path) for path in sorted(folder.glob("view*.npy"))]), n_neighbors=15, random_state=0
    )
    neighbours, distances = search.neighbor_graph
    graph = graphlearning.weightmatrix.knn(None, 10, knn_data=(neighbours, np.maximum(distances, 1e-9, dtype=float)))
    times.append(time.perf_counter())
    rows, labels = np.loadtxt(folder / "seeds.csv", int, delimiter=",", skiprows=1, unpack=True)
    predicted = graphlearning.ssl.laplace(graph, tau=1e-8, tol=1e-3).fit_predict(rows, labels)
    times.append(time.perf_counter())
    accuracy = 100 * np.delete(predicted == np.load(folder / "truth.npy"), rows).mean()
    print(json.dumps({"accuracy": accuracy} | dict(zip(("graph_s", "propagate_s"), np.diff(times), strict=True))))
