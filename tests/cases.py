"""Data and helpers that tests share."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from scipy import sparse

from dist_smmcl import Graph
from dist_smmcl.cluster.engine import open_engine
from dist_smmcl.config.settings import make_settings
from dist_smmcl.curriculum.methods import build_problem
from dist_smmcl.dataset.ingest import ingest
from dist_smmcl.io import as_collection
from dist_smmcl.jobs import label as job
from dist_smmcl.jobs.workspace import open_workspace

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "dist_smmcl"]
THOROUGH = bool(os.environ.get("DIST_SMMCL_THOROUGH"))
"""Repeats the slowest tests over more draws and data sets, against the same bounds."""


def shared_path(name):
    if "DIST_SMMCL_DATA" not in os.environ:
        pytest.skip("DIST_SMMCL_DATA does not point to the real data sets")
    return Path(os.environ["DIST_SMMCL_DATA"], name)


def real_views(name):
    with np.load(shared_path(f"data/views/{name}.npz")) as data:
        views = [data[key] for key in sorted(data) if key[4:].isdigit()]
        return views, np.unique(data["y"], return_inverse=True)[1]


def blobs(rows=600, classes=4, widths=(8, 5), noise=1.0, seed=0):
    """Return views of Gaussian classes, and the truth."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(rows) % classes
    return [
        rng.normal(size=(classes, width))[truth] + noise * rng.normal(size=(rows, width)) for width in widths
    ], truth


def communities(truth):
    """Return a random graph whose edges mostly stay within a class."""
    chances = np.where(truth[:, None] == truth, 0.02, 0.0002)
    return Graph(sparse.csr_array(np.random.default_rng(0).random(chances.shape) < chances))


def seeded(truth, per_class, seed=0):
    """Return `y`, with `per_class` seeds in each class, or that share of it."""
    rng, y = np.random.default_rng(seed), np.full(len(truth), -1)
    for label in np.unique(truth):
        rows = np.flatnonzero(truth == label)
        y[rng.choice(rows, per_class if per_class >= 1 else max(round(per_class * len(rows)), 1), replace=False)] = (
            label
        )
    return y


def accuracy(labels, truth, y):
    return (np.asarray(labels) == truth)[y < 0].mean()


def write_inputs(folder, views, y):
    """Save views and seeds, and return the options that name them."""
    options = []
    for number, view in enumerate(views):
        np.save(folder / f"view{number}.npy", view)
        options += ["--view", str(folder / f"view{number}.npy")]
    return [*options, "--labels", write_seeds(folder / "seeds.csv", y)]


def write_seeds(path, y):
    pd.DataFrame({"id": np.flatnonzero(y >= 0), "label": y[y >= 0]}).to_csv(path, index=False)
    return str(path)


def run_command(*arguments):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def ingested(views, settings):
    """Yield a workspace and the data set of these views."""
    collection = as_collection(views)
    with (
        open_engine() as engine,
        open_workspace(engine, job.plan_job(collection, 2, settings, engine), None) as work,
    ):
        yield work, ingest(work, collection, settings)


@contextmanager
def posed(views, y, **settings):
    """Yield a workspace and the problem of these views and seeds, in several blocks and at full precision."""
    settings = make_settings(**{"dtype": "float64", "tolerance": 1e-10, "block_rows": 70} | settings)
    with ingested(views, settings) as (work, dataset):
        yield work, build_problem(work, dataset, settings, y[dataset.rows()].astype(np.int16), y.max() + 1)


def whole(blocks):
    """Return the dense array whose row blocks these references hold."""
    parts = [block.get() for block in blocks]
    return sparse.vstack(parts).toarray() if sparse.issparse(parts[0]) else np.concatenate(parts)


def local_cluster(workers, **options):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit="4GiB",
        **options,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


def serve():
    """Print the address of a cluster, and keep it up for two minutes."""
    with local_cluster(1) as cluster:
        print(cluster.scheduler_address, flush=True)
        time.sleep(120)
