"""The default on tables as z-scores and one-hot columns, beside the best of six peers, picked by the true labels.

The folder has Parquet files with a column `label`. At 3 seeds per class the figure is balanced accuracy. The peers'
figures are kept in peers.json there, and measured only where they are missing.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from benchmarks.suite import REGIMES, draws
from dist_smmcl import SMMCL


def load(path: Path) -> tuple[np.ndarray, np.ndarray]:
    frame = pd.read_parquet(path)
    truth = np.unique(frame.pop("label").to_numpy(str), return_inverse=True)[1]
    numbers = frame.select_dtypes("number").astype(float)
    numbers = numbers.fillna(numbers.median())
    frame[numbers.columns] = (numbers - numbers.mean()) / numbers.std().clip(lower=1e-9)
    return pd.get_dummies(frame).to_numpy(float), truth


def score(label: Callable[[np.ndarray], np.ndarray], truth: np.ndarray, amount: float) -> float:
    metric = balanced_accuracy_score if amount >= 1 else accuracy_score
    return 100 * np.mean([metric(truth[y < 0], label(y)[y < 0]) for y in draws(truth, amount)])


def best_peer(points: np.ndarray, truth: np.ndarray, amount: float) -> float:
    from graphlearning import ssl, weightmatrix

    distinct = points + np.random.default_rng(0).normal(0, 1e-4, points.shape)
    distances, neighbours = NearestNeighbors(n_neighbors=11).fit(distinct).kneighbors(distinct)
    walk = ssl.randomwalk(weightmatrix.knn(None, 10, knn_data=(neighbours, distances + 1e-9)))
    forests = RandomForestClassifier(random_state=0), ExtraTreesClassifier(random_state=0)
    boosting = HistGradientBoostingClassifier(max_iter=60, min_samples_leaf=5, random_state=0)
    scores = [score(lambda y: walk.fit_predict(np.flatnonzero(y >= 0), y[y >= 0]), truth, amount)]
    for model in LogisticRegression(max_iter=200), SVC(C=10), *forests, boosting:
        scores.append(score(lambda y, model=model: model.fit(points[y >= 0], y[y >= 0]).predict(points), truth, amount))
    return max(scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    record = parser.parse_args().data / "peers.json"
    peers, leads = json.loads(record.read_text()) if record.exists() else {}, []
    for path in sorted(record.parent.glob("*.parquet")):
        points, truth = load(path)
        if path.stem not in peers:
            peers[path.stem] = {regime: best_peer(points, truth, amount) for regime, amount in REGIMES.items()}
            record.write_text(json.dumps(peers, indent=1))
        ours = [
            score(lambda y, points=points: SMMCL().fit(points, y).transduction_, truth, each)
            for each in REGIMES.values()
        ]
        leads.append(np.subtract(ours, [peers[path.stem][regime] for regime in REGIMES]))
        print(f"{path.stem:20}", np.round(ours, 1), "lead", leads[-1].round(1), flush=True)
    print("mean lead", np.mean(leads, 0).round(2), "worst", np.min(leads, 0).round(2))
