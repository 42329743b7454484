"""The peers that speed is measured against, on a folder in the layout of make_data.py. Prints the accuracy as JSON.

`faiss` is the fastest graph pipeline that we know in other libraries: an inverted file of 8-bit codes finds ten
neighbours, and ten steps of label spreading follow. `probe` is a logistic regression on the seeds, with no graph.
Both centre each view, reduce a wide one by PCA, and join the views' unit rows.
"""

import argparse
import json
import os
from concurrent.futures import ThreadPoolExecutor
from math import isqrt
from pathlib import Path

import numpy as np
from scipy import sparse

NEIGHBOURS = 10
COMPARED_ROWS = 5000
STEPS, DAMPING = 10, 0.9
COMPONENTS = 128
CHUNK_ROWS, CHUNK_CLASSES = 4096, 32


def embedded(path: Path) -> np.ndarray:
    view = np.load(path, mmap_mode="r")
    sample = view[:: max(len(view) // 10_000, 1)].astype(np.float32)
    centre = sample.mean(0)
    if view.shape[1] <= 2 * COMPONENTS:
        points = np.subtract(view, centre, dtype=np.float32)
    else:
        from sklearn.utils.extmath import randomized_svd

        *_, directions = randomized_svd(sample - centre, COMPONENTS, n_iter=2, random_state=0)
        points = np.empty((len(view), len(directions)), np.float32)
        for start in range(0, len(view), CHUNK_ROWS):
            points[start : start + CHUNK_ROWS] = view[start : start + CHUNK_ROWS] @ directions.T
        points -= directions @ centre
    points /= np.sqrt(np.einsum("ij,ij->i", points, points) + 1e-24)[:, None]
    return points


def walk_matrix(points: np.ndarray) -> sparse.csr_array:
    import faiss

    size, cells = len(points), isqrt(len(points))
    index = faiss.index_factory(points.shape[1], f"IVF{cells},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter = 10
    index.nprobe = max(COMPARED_ROWS * cells // size, 4)
    index.train(points[:: max(size // (40 * cells), 1)])
    index.add(points)
    products, neighbours = index.search(points, 1 + NEIGHBOURS)
    products, neighbours = products[:, 1:].ravel(), neighbours[:, 1:].ravel()  # the first is the row itself
    strengths = (products.clip(0) * (neighbours >= 0)) ** 3
    directed = sparse.csr_array(
        (strengths, neighbours.clip(0), np.arange(0, len(strengths) + 1, NEIGHBOURS)), (size, size)
    )
    weights = directed + directed.T
    roots = sparse.diags_array(np.sqrt(DAMPING / (weights.sum(1) + 1e-12)))
    return sparse.csr_array(roots @ weights @ roots, dtype=np.float32)


def spreading(points: np.ndarray, seeds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    walk, sizes = walk_matrix(points), np.bincount(labels)

    def best_among(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        among = np.isin(labels, classes)
        sources, masses = (seeds[among], labels[among] - classes[0]), 1 / sizes[labels[among]]
        scores = np.zeros((len(points), len(classes)), np.float32)
        scores[sources] = masses
        for _ in range(STEPS):
            scores = walk @ scores
            scores[sources] += masses
        return scores.max(1), classes[scores.argmax(1)]

    groups = np.split(np.arange(len(sizes)), range(CHUNK_CLASSES, len(sizes), CHUNK_CLASSES))
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        scores, classes = (np.stack(each) for each in zip(*pool.map(best_among, groups), strict=True))
    return np.take_along_axis(classes, scores.argmax(0)[None], 0)[0]


def probe(points: np.ndarray, seeds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(alpha=0.1, tol=1e-3).fit(points[seeds], labels)
    return np.hstack([model.predict(chunk) for chunk in np.split(points, range(CHUNK_ROWS, len(points), CHUNK_ROWS))])


PEERS = {"faiss": spreading, "probe": probe}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("peer", nargs="?", choices=PEERS, default="faiss")
    arguments = parser.parse_args()
    joined = np.hstack([embedded(path) for path in sorted(arguments.folder.glob("view*.npy"))])
    rows, classes = np.loadtxt(arguments.folder / "seeds.csv", int, delimiter=",", skiprows=1, unpack=True)
    right = PEERS[arguments.peer](joined, rows, classes) == np.load(arguments.folder / "truth.npy")
    print(json.dumps({"accuracy": 100 * np.delete(right, rows).mean()}))
