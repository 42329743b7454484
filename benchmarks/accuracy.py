"""The default's accuracy beside the best of 12 peer pipelines, which is picked per case by the true labels.

The peers' figures are kept in peers.json in the data folder, and measured only where they are missing.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize, scale

from benchmarks.suite import REGIMES, accuracy, draws, load
from dist_smmcl import SMMCL

SCALINGS = {
    "zscore": scale,
    "centred-cosine": lambda view: normalize(view - view.mean(0)) if view.shape[1] > 10 else view,
    "cosine": lambda view: normalize(view) if view.shape[1] > 10 else view,
}


def peer_accuracies(views: list[np.ndarray], truth: np.ndarray) -> dict[str, dict[str, float]]:
    from graphlearning import ssl, weightmatrix

    results = {regime: defaultdict(list) for regime in REGIMES}
    for scaling, apply in SCALINGS.items():
        scaled = [scale(apply(view.astype(float)), with_std=False) for view in views]
        joined = np.hstack([view / np.sqrt(view.var(0).sum()) for view in scaled]).astype(np.float32)
        distances, neighbours = NearestNeighbors(n_neighbors=11).fit(joined).kneighbors(joined)
        graph = weightmatrix.knn(None, 10, knn_data=(neighbours, distances.astype(float) + 1e-9))
        models = ssl.laplace(graph, tau=1e-8), ssl.poisson(graph, solver="gradient_descent"), ssl.randomwalk(graph)
        for regime, amount in REGIMES.items():
            for y in draws(truth, amount):
                rows = np.flatnonzero(y >= 0)
                labels = [model.fit_predict(rows, y[rows]) for model in models]
                labels.append(LogisticRegression(alpha=1 / 30, max_iter=300).fit(joined[rows], y[rows]).predict(joined))
                for name, each in zip(("laplace", "poisson", "lgc", "logistic"), labels, strict=True):
                    results[regime][f"{name} {scaling}"].append(accuracy(each, truth, y))
    return {regime: {name: np.mean(each) for name, each in peers.items()} for regime, peers in results.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    record = parser.parse_args().data / "peers.json"
    peers, leads = json.loads(record.read_text()) if record.exists() else {}, []
    print("| Data set | " + " | ".join(f"{regime} | best peer | lead" for regime in REGIMES) + " |")
    for path in sorted(record.parent.glob("*.npz")):
        views, truth = load(path)
        if path.stem not in peers:
            peers[path.stem] = peer_accuracies(views, truth)
            record.write_text(json.dumps(peers, indent=1))
        cells = []
        for regime, amount in REGIMES.items():
            ours = np.mean([accuracy(SMMCL().fit(views, y).transduction_, truth, y) for y in draws(truth, amount)])
            best = max(peers[path.stem][regime].values())
            cells.append(f"{ours:.1f} | {best:.1f} | {ours - best:+.1f}")
            leads.append(ours - best)
        print(f"| {path.stem} | " + " | ".join(cells) + " |", flush=True)
    by_regime = np.reshape(leads, (-1, len(REGIMES)))
    print("mean lead", by_regime.mean(0).round(2), "worst", by_regime.min(0).round(2))
