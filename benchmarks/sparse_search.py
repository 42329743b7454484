"""Compare searches of a sparse view: cells on its reduced form, and pynndescent or an inverted index on it as it is.

Each text is PARQUET#COLUMN, in a table with a `label` column, and becomes TF-IDF of words and word pairs. Prints each
search's CPU seconds, its recall of the exact neighbours by cosine, and the default's accuracy with its graph given
beside the view. Compilation is not timed.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from suite import REGIMES, accuracy, draws

from dist_smmcl import SMMCL, Features, Graph, Recipe
from dist_smmcl.cluster.engine import open_engine
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.census import census_of
from dist_smmcl.dataset.ingest import ingest
from dist_smmcl.graph.build import GraphBuilder
from dist_smmcl.graph.descent import descend
from dist_smmcl.graph.term_search import joined_terms, nearest_by_terms
from dist_smmcl.graph.weights import gaussian_edges
from dist_smmcl.io.in_memory import as_collection
from dist_smmcl.jobs.label import plan_job
from dist_smmcl.jobs.workspace import open_workspace
from dist_smmcl.linalg.top import top_columns

SETTINGS = Settings(recipe=Recipe().with_values({"graph.most_terms": 0}))  # only the graph that is given counts
COUNT, STEP = SETTINGS.n_neighbors, 500


def by_cells(view: sparse.csr_matrix) -> np.ndarray:
    collection = as_collection(Features(view))
    with open_engine() as engine, open_workspace(engine, plan_job(collection, 2, SETTINGS, engine), None) as work:
        dataset = ingest(work, collection, SETTINGS)
        found = GraphBuilder(work, dataset, SETTINGS).neighbours(None, COUNT)
    ids = np.concatenate([block.get() for block in found.ids])[
        census_of(work, dataset, 0).copies.originals_of(np.arange(dataset.size))
    ]
    return np.where(ids >= 0, dataset.rows()[ids], -1)[dataset.positions()]


def by_descent(view: sparse.csr_matrix) -> np.ndarray:
    ids, _ = descend(view, COUNT + 1, SETTINGS.random_state, "cosine")
    itself_last = np.argsort(ids == np.arange(len(ids))[:, None], axis=1, kind="stable")
    return np.take_along_axis(ids, itself_last[:, :COUNT], 1)


def by_index(view: sparse.csr_matrix) -> np.ndarray:
    rows = joined_terms([sparse.csr_array(view)], np.ones(1), SETTINGS.recipe.graph.term_products)
    return nearest_by_terms(rows, 0, rows.T.tocsr(), COUNT)[0]


def exact(view: sparse.csr_matrix) -> np.ndarray:
    found, columns = [], view.T.tocsr()
    for start in range(0, view.shape[0], STEP):
        cosines = (view[start : start + STEP] @ columns).toarray()
        np.fill_diagonal(cosines[:, start:], -1)
        found.append(top_columns(cosines, COUNT)[0])
    return np.concatenate(found)


def cosines_of(view: sparse.csr_matrix, ids: np.ndarray) -> np.ndarray:
    return np.where(ids >= 0, np.hstack([view.multiply(view[column]).sum(1).A for column in ids.T]), -np.inf)


def graph_of(ids: np.ndarray, cosines: np.ndarray) -> Graph:
    ids, weights = gaussian_edges(ids, np.maximum(2 - 2 * cosines, 0), ids.shape[1], SETTINGS.recipe.graph.decay)
    rows = np.nonzero(ids >= 0)[0]
    return Graph(sparse.csr_array((weights[ids >= 0], (rows, ids[ids >= 0])), (len(ids), len(ids))))


SEARCHES: dict[str, Callable[[sparse.csr_matrix], np.ndarray]] = {
    "exact": exact,
    "reduced, cells": by_cells,
    "pynndescent": by_descent,
    "inverted index": by_index,
}


def compare(texts: pd.Series, labels: pd.Series) -> pd.DataFrame:
    view = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, dtype=np.float32).fit_transform(texts)
    has_words = view.getnnz(1) > 0
    view, truth, rows = view[has_words], np.unique(labels[has_words], return_inverse=True)[1], {}
    print(f"{view.shape[0]:,} rows, {view.shape[1]:,} columns")
    for name, search in SEARCHES.items():
        search(view[:1000])
        start = time.process_time()
        ids = search(view)
        seconds, cosines = time.process_time() - start, cosines_of(view, ids)
        if search is exact:
            least = cosines.min(1, keepdims=True) - 1e-5  # either of two equally near rows counts
        rows[name] = {"CPU s": seconds, "recall %": 100 * (cosines >= least).mean()}
        if search is by_index:  # as the default builds it
            model, views = SMMCL(), [Features(view)]
        else:
            graphs = [] if search is by_cells else [graph_of(ids, cosines)]
            model, views = SMMCL(recipe=SETTINGS.recipe), [Features(view), *graphs]
        for regime, amount in REGIMES.items():
            y = next(draws(truth, amount))
            rows[name][regime] = accuracy(model.fit(views, y).transduction_, truth, y)
    return pd.DataFrame.from_dict(rows, orient="index")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="+")
    for text in parser.parse_args().texts:
        path, column = text.split("#")
        table = pd.read_parquet(path).dropna(subset=column)
        print(f"\n{Path(path).stem}, {column}: ", end="")
        print(compare(table[column], table["label"]).to_string(float_format="{:.1f}".format), flush=True)


if __name__ == "__main__":
    main()
