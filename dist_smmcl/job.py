"""The job that the estimator, the command line and job files all run."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dist_smmcl.cluster.engine import Engine
from dist_smmcl.cluster.plan import Plan, Shape, block_count, make_plan
from dist_smmcl.cluster.workspace import Progress, Workspace
from dist_smmcl.curriculum.methods import pose, run_method
from dist_smmcl.curriculum.rehearsal import without
from dist_smmcl.errors import InputError
from dist_smmcl.graph.dataset import Dataset
from dist_smmcl.graph.ingest import ingest, reduction_settings, sample_rows, widest
from dist_smmcl.graph.reduction import reduced_width
from dist_smmcl.graph.vetting import vet_views
from dist_smmcl.inputs import Collection, Seeds
from dist_smmcl.results.run import Known, Run, conclude
from dist_smmcl.settings import Settings
from dist_smmcl.store import Store, cache, digest, fingerprint, store_failures


def plan_job(
    data: Collection | Dataset, classes: int, settings: Settings, engine: Engine, shard_rows: bool = False
) -> Plan:
    """Return the memory plan, or refuse a job that cannot fit."""
    if isinstance(data, Dataset):
        blocks, width, sampled = len(data.bounds) - 1, sum(each.width for each in data.reductions), 0
        views = len(data.view_weights())
        edges = sum(len(each.data.get()) for graph in data.given for each in graph.weights)
    else:
        blocks, views = block_count(data.size, settings.block_rows), len(data.views)
        width = sum(
            min(view.shape[1], reduced_width(view.sparse, settings)) for view in data.views if not view.is_graph
        )
        sampled = sample_rows(data, blocks) * widest(data)
        edges = sum(view.read(0, data.size)[0].size for view in data.views if view.is_graph)
    columns, itemsize = classes * (2 if edges else 1), np.dtype(settings.dtype).itemsize
    if settings.preset == "paper":
        columns = max(classes * views, 2 * min(settings.probes, data.size))
    if settings.preset == "paper" or settings.method == "poisson":
        itemsize = 8  # their singular systems are solved in float64
    shape = Shape(data.size, blocks, width, sampled, columns, views + 1, settings.n_neighbors, edges, itemsize)
    return make_plan(shape, engine.capacity, shard_rows)


@contextmanager
def open_workspace(
    engine: Engine, plan: Plan, location: str | Path | None, progress: Progress | None = None
) -> Iterator[Workspace]:
    """Yield a workspace on the store at `location`. With none, it works in memory, or else in a temporary store."""
    with ExitStack() as stack:
        if location is None and not plan.scratch_in_memory:
            location = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="dist-smmcl-", ignore_cleanup_errors=True)
            )
        stack.enter_context(store_failures(location))
        store = None if location is None else Store(location, create=True)
        cache.resize(0 if engine.client else plan.cache_bytes)
        work = Workspace(engine, plan, store, progress)
        if store is not None and engine.client is not None and "://" not in store.location:
            marker = Path(store.location, "zarr.json")
            if not all(engine.client.run(marker.exists).values()):
                raise InputError(
                    f"the workers cannot see {store.location}. Give a store on a shared folder or at a URL."
                )
        yield work


def label(
    work: Workspace,
    data: Collection | Dataset,
    seeds: Seeds,
    settings: Settings,
    class_shares: Mapping[Any, float] | None = None,
) -> Run:
    """Label every row, reusing what the store has committed, and publish the run there."""
    names, taught = [str(name) for name in seeds.classes.tolist()], np.unique(seeds.codes[~seeds.audit])
    shares = None if class_shares is None else _shares(class_shares, [names[code] for code in taught])
    dataset = data.unvetted or data if isinstance(data, Dataset) else ingest(work, data, settings)
    if dataset.settings != reduction_settings(settings):
        stored = ", ".join(f"{name} {value}" for name, value in dataset.settings.items())
        raise InputError(
            f"the stored views were reduced with {stored}. Repeat that preset and those settings, or give --view again."
        )

    key = fingerprint(
        dataset.key,
        settings,
        names,
        digest(seeds.rows, seeds.codes, seeds.audit),
        shares is not None and digest(shares),
    )
    if work.store is not None and work.store.runs() and (latest := work.store.run(Run)).key == key:
        work.reused.append("run")
        return latest

    positions, labels = dataset.positions()[seeds.rows], np.full(dataset.size, -1, np.int16)
    labels[positions] = seeds.codes
    known = Known(names, labels, positions[seeds.audit], taught)
    training = without(known.renumbered(), known.audit)
    problem = pose(
        work, vet_views(work, dataset, training, settings.random_state), settings, training, len(taught), shares
    )
    solved = run_method(work, problem)
    run = work.stage("result", key, Run, lambda shelf: conclude(work, key, problem, solved, known, shelf))
    if work.store is not None:
        work.store.publish(run)
    return run


def _shares(given: Mapping[Any, float], names: list[str]) -> np.ndarray:
    by_name = {str(name): share for name, share in given.items()}
    if missing := [name for name in names if name not in by_name]:
        raise InputError(
            f"class_shares has no share for the class {missing[0]!r}. Give one for every class that has a seed."
        )
    shares = np.array([by_name[name] for name in names], float)
    if not (np.isfinite(shares) & (shares > 0)).all():
        raise InputError("class_shares must be positive numbers: shares, or counts of rows.")
    return shares / shares.sum()
