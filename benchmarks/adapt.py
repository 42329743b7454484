"""GSL's accuracy on the paper's 18 tasks, beside its Table 1, no adaptation, and skada's CORAL, SA and OT.

The folder holds office_caltech_surf.npz, msrc_voc.npz and pie_jpeg.npz, with the keys DOMAIN_X and DOMAIN_y.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize, scale

from dist_smmcl import GSL


class Task(NamedTuple):
    file: str
    source: str
    target: str
    published: float = np.nan

    def load(self, folder: Path) -> list[np.ndarray]:
        """Return the source's rows and labels, then the target's."""
        with np.load(folder / f"{self.file}.npz") as data:
            return [data[f"{domain}_{key}"] for domain in (self.source, self.target) for key in "Xy"]


_OFFICE_DOMAINS = {"C": "caltech", "A": "amazon", "W": "webcam", "D": "dslr"}
_OFFICE_FIGURES = {
    "C": {"A": 56.68, "W": 47.12, "D": 49.04},
    "A": {"C": 45.24, "W": 39.32, "D": 43.95},
    "W": {"C": 32.24, "A": 38.94, "D": 85.99},
    "D": {"C": 31.70, "A": 36.95, "W": 79.32},
}
TASKS = {
    f"{source}→{target}": Task("office_caltech_surf", _OFFICE_DOMAINS[source], _OFFICE_DOMAINS[target], figure)
    for source, figures in _OFFICE_FIGURES.items()
    for target, figure in figures.items()
} | {
    "MSRC→VOC": Task("msrc_voc", "msrc", "voc", 41.76),
    "VOC→MSRC": Task("msrc_voc", "voc", "msrc", 61.54),
    "PIE1→PIE4": Task("pie_jpeg", "pie05", "pie27", 84.77),
    "PIE4→PIE1": Task("pie_jpeg", "pie27", "pie05", 83.85),
    "PIE4→PIE5": Task("pie_jpeg", "pie27", "pie29", 71.75),
    "PIE5→PIE4": Task("pie_jpeg", "pie29", "pie27", 63.17),
}
OFFICE, ALL = "Office-Caltech mean", "mean of all"
ADAPTERS = {"CORAL": "CORALAdapter", "SA": "SubspaceAlignmentAdapter", "OT": "OTMappingAdapter"}
METHODS = ("paper", "auto", "logistic", *ADAPTERS)


def score_gsl(preset: str, source, labels, target, truth) -> dict[str, float]:
    """Return accuracy in percent, and how well confidence ranks the rows (AUC) and is calibrated (ECE)."""
    model = GSL(preset).fit(source, labels, X_target=target)
    right, confidence = model.predict(target) == truth, model.confidence_
    gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), right - confidence)
    return {
        preset: 100 * right.mean(),
        f"{preset} AUC": roc_auc_score(right, confidence) if 0 < right.mean() < 1 else np.nan,
        f"{preset} ECE": np.abs(gaps).sum() / len(right),
    }


def score_peer(method: str, source, labels, target, truth) -> dict[str, float]:
    """Logistic regression after the authors' scaling of each domain, and after one of skada's adapters if named."""
    source, target = (normalize(scale(normalize(rows.astype(float), "l1"))) for rows in (source, target))
    classifier = LogisticRegression(alpha=1 / 10, max_iter=1000)
    if method == "logistic":
        return {method: 100 * classifier.fit(source, labels).score(target, truth)}
    import skada

    options = {
        "SA": {"n_components": min(100, *source.shape, len(target)), "random_state": 0},
        "OT": {"max_iter": 10**8},  # the default stops short of the optimum on PIE
    }.get(method, {})
    pipeline = skada.make_da_pipeline(getattr(skada, ADAPTERS[method])(**options), classifier)
    domains = np.repeat([1, -2], [len(source), len(target)])
    pipeline.fit(np.vstack([source, target]), np.append(labels, np.full(len(target), -1)), sample_domain=domains)
    return {method: 100 * (pipeline.predict(target, sample_domain=domains[len(source) :]) == truth).mean()}


def accuracy_table(folder: Path, methods: Sequence[str] = METHODS) -> pd.DataFrame:
    """Return a row per task and two of means. `published` is GSL's column of the paper's Table 1."""
    rows = {}
    for name, task in TASKS.items():
        data, rows[name] = task.load(folder), {"published": task.published}
        for method in methods:
            rows[name] |= (score_gsl if method in ("paper", "auto") else score_peer)(method, *data)
    table = pd.DataFrame(rows).T
    table.loc[OFFICE], table.loc[ALL] = table[:12].mean(), table.mean()
    return table


def show(table: pd.DataFrame) -> None:
    """Print accuracies to one decimal, and then the figures on confidence to two."""
    on_confidence = table.columns.str.contains("AUC|ECE")
    print(table.loc[:, ~on_confidence].round(1).join(table.loc[:, on_confidence].round(2)).to_string())


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    show(accuracy_table(**vars(parser.parse_args(arguments))))


if __name__ == "__main__":
    main()
