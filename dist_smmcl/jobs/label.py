"""The job that the estimator, the command line and job files all run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.engine import Engine
from dist_smmcl.cluster.plan import Plan, Shape, block_count, make_plan
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.curriculum.methods import build_problem, method_of, run_method
from dist_smmcl.dataset.change import Change
from dist_smmcl.dataset.ingest import ingest, reduction_settings, sample_rows, widest
from dist_smmcl.dataset.joining import Joining
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.dataset.reduction import reduced_width
from dist_smmcl.dataset.update import apply_change, catch_up
from dist_smmcl.dataset.view_selection import select_views
from dist_smmcl.encoders.fitting import as_planned, refuse_other_models, with_encoding
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, Seeds
from dist_smmcl.jobs.audit import audited_rows
from dist_smmcl.jobs.guesses import GuessSource, judged, priors_of
from dist_smmcl.jobs.output import Output
from dist_smmcl.jobs.publish import publish, unchanged_run
from dist_smmcl.jobs.seed_checks import check_seeds_follow_rows
from dist_smmcl.jobs.versions import Start
from dist_smmcl.learners.prior_learner import PriorLearner, add_weak_seeds
from dist_smmcl.learners.priors import held_bytes
from dist_smmcl.learners.problem import without
from dist_smmcl.learners.trust import pooled
from dist_smmcl.runs.diff import Gate
from dist_smmcl.runs.finalize import Known, finalize_run
from dist_smmcl.runs.record import Run
from dist_smmcl.store import digest, fingerprint

TABLE_COLUMNS = 11
"""Numbers for each row of the output, beside the views' weights."""

Data = Collection | Dataset | Change
"""The user's views, the rows of a store, or both: a store's rows with a change to them."""


def plan_job(
    data: Data, classes: int, settings: Settings, engine: Engine, shard_rows: bool = False, sources: int = 0
) -> Plan:
    """Return the memory plan for a job with so many `sources` of guesses, or refuse one that cannot fit."""
    rows = data.rows if isinstance(data, Change) else data
    blocks = block_count(data.size, settings.block_rows)
    if isinstance(data, Collection):
        data = as_planned(data, settings)
        views = len(data.views)
        width = sum(
            min(view.shape[1], reduced_width(view.sparse, settings)) for view in data.views if not view.is_graph
        )
        sampled = sample_rows(data, blocks, settings) * widest(data)
        edges = sum(view.read(0, data.size)[0].size for view in data.views if view.is_graph)
    else:
        stored = data.dataset if isinstance(data, Change) else data
        blocks = blocks if isinstance(data, Change) else len(stored.segments[0].sizes)
        views, width, sampled = len(stored.view_weights()), sum(each.width for each in stored.reductions), 0
        edges = sum(len(each.data.get()) for graph in stored.given for each in graph.weights)
    method, columns = method_of(settings), classes * (2 if edges else 1)
    if method.per_view:
        probes = min(settings.probes, data.size)
        columns = max(classes * views, 2 * probes) + views * probes // 2  # each view keeps its Ritz vectors
    itemsize = 8 if method.singular else np.dtype(settings.dtype).itemsize
    shape = Shape(data.size, blocks, width, sampled, columns, views + 1, settings.n_neighbors, edges, itemsize)
    shape = replace(shape, held=held_bytes(data.size, classes, sources))
    if isinstance(rows, Collection):
        shape = with_encoding(shape, settings, rows)
    return make_plan(shape, engine.capacity, shard_rows)


def plan_review(run: Run, engine: Engine) -> Plan:
    """Return the memory plan for further work on a finished run."""
    if isinstance(run.dataset, Dataset):
        return plan_job(run.dataset, len(run.classes), run.settings, engine)
    return plan_table(run, engine)


def plan_table(run: Run, engine: Engine) -> Plan:
    """Return the memory plan for writing a run's table."""
    columns = TABLE_COLUMNS + len(run.dataset.view_weights())
    return make_plan(
        Shape(run.dataset.size, len(run.scores), 0, 0, 4 * columns, 0, 0, 0, 4, solves=False), engine.capacity
    )


def label(
    work: Workspace,
    data: Data,
    seeds: Seeds,
    settings: Settings,
    class_shares: Mapping[Any, float] | None = None,
    gate: Gate | None = None,
    guesses: Sequence[GuessSource] = (),
    output: Output | None = None,
) -> Run:
    """Label every row, reusing what the store has committed, and publish the run there if the `gate` lets it.

    The classes of `seeds` include those of the `guesses`.
    """
    check_job(data, seeds, settings, gate, guesses)
    work.description = describe_input(data, seeds, guesses)
    force = gate is not None and gate.force
    start = Start.of(work.store, None if isinstance(data, Collection) else _stored(data))
    dataset = dataset_of(work, data, start, settings, force)
    if start.latest is not None and not force and not isinstance(data, Change):
        check_seeds_follow_rows(start.latest, dataset, seeds)
    names = [str(name) for name in seeds.classes.tolist()]
    sources = priors_of(work, guesses, data, dataset, settings)
    if sources:
        seeds, sources = judged(work, sources, seeds, dataset, settings)
    priors = pooled(sources, names, settings.recipe.priors)
    labels = np.full(data.size, -1, np.int16)
    labels[seeds.rows] = seeds.codes
    training, prior_weights = without(labels, seeds.rows[seeds.audit]), None
    if priors is not None:
        keys = dataset.random_keys(settings.random_state).get()[dataset.positions()]
        training, prior_weights = add_weak_seeds(training, priors, keys, settings.recipe.priors)
    if len(taught := np.unique(training[training >= 0])) < 2:
        raise InputError("the guesses have only one class for these rows. Give seeds of another with --labels.")
    shares = None if class_shares is None else _shares(class_shares, [names[code] for code in taught])

    audited = audited_rows(start, dataset, seeds.rows[seeds.audit], settings.recipe.append)
    priors_key = fingerprint([source.fingerprint() for source in sources])
    key = fingerprint(
        dataset.key,
        settings,
        names,
        digest(seeds.rows, seeds.codes, seeds.audit),
        priors_key,
        shares is not None and digest(shares),
        audited is not None and digest(audited),
    )
    if (latest := unchanged_run(work, key)) is not None:
        return publish(work, latest, dataset, start, gate, output)

    labels, training = dataset.by_position(labels), dataset.by_position(training)
    audit = np.zeros(data.size, bool)
    audit[seeds.rows[seeds.audit]] = True
    audit = np.flatnonzero(dataset.by_position(audit))
    known = Known(names, labels, audit, taught, None if audited is None else dataset.by_position(audited))
    training[training >= 0] = known.renumbered(training[training >= 0])
    prior_weights = None if prior_weights is None else dataset.by_position(prior_weights)
    selected, deciders = select_views(
        work,
        dataset,
        _choosers(training, prior_weights),
        settings,
        _joining(start.latest, settings),
        choose=method_of(settings).chooses,
    )
    with work.scratch() as scratch:
        learner = None
        if priors is not None:
            key_of_pool = fingerprint(priors_key, names, digest(taught))
            learner = PriorLearner.of(key_of_pool, priors.at(dataset.rows()), taught, dataset.bounds, scratch)
            del priors
        problem = build_problem(work, selected, settings, training, len(taught), shares, prior_weights, learner)
        finalize = partial(finalize_run, work, key, problem, run_method(work, problem), known, deciders, sources)
        run = work.stage("result", key, Run, finalize)
        del problem, finalize  # and with them the graphs, if those are in memory
    if shares is not None:
        run = structs.replace(
            run, class_shares=dict(zip((names[code] for code in taught), shares.tolist(), strict=True))
        )
    return publish(work, run, dataset, start, gate, output)


def describe_input(data: Data, seeds: Seeds, guesses: Sequence[GuessSource] = ()) -> list[str]:
    rows = data.rows if isinstance(data, Change) else data
    lines = [*(rows.description if isinstance(rows, Collection) else ()), *seeds.description]
    return lines + [line for source in guesses for line in source.description]


def check_job(
    data: Data, seeds: Seeds, settings: Settings, gate: Gate | None, guesses: Sequence[GuessSource] = ()
) -> None:
    """Refuse a job that is bound to fail."""
    if guesses and not method_of(settings).takes_priors:
        raise InputError(
            f"{settings.method_name!r} cannot use priors, as it never overrules a label that it was taught. Use the "
            "default method and preset; or give all rows as --view, without --guesses, --classes and --source."
        )
    if gate is not None and gate.max_accuracy_drop is not None and not seeds.audit.any():
        raise InputError("`max_accuracy_drop` needs an audit among the seeds. Draw one with `suggest --audit 300`.")
    stored = data.dataset if isinstance(data, Change) else data
    if isinstance(stored, Dataset):
        refuse_other_models(stored.inputs, settings)
    if isinstance(stored, Dataset) and stored.settings != reduction_settings(settings):
        fixed = ", ".join(f"{name} {value}" for name, value in stored.settings.items())
        raise InputError(
            f"the stored views were reduced with {fixed}. Repeat that preset and those settings, or give --view again."
        )


def _joining(run: Run | None, settings: Settings) -> Joining | None:
    """Return how a run joined its views, if it had these settings."""
    return run.featured.joining if run is not None and run.featured and run.settings == settings else None


def _stored(data: Dataset | Change) -> Dataset:
    return data.dataset if isinstance(data, Change) else data.ingested or data


def dataset_of(work: Workspace, data: Data, start: Start, settings: Settings, force: bool = False) -> Dataset:
    """Return the rows as ingested, from what the store has of them."""
    if isinstance(data, Change):
        return apply_change(work, data, settings, force)
    if isinstance(data, Dataset):
        return _stored(data)
    stored = [each.dataset for each in (start.latest, start.version) if each is not None]
    if datasets := [_stored(each) for each in stored if isinstance(each, Dataset)]:
        return catch_up(work, datasets, data, settings)
    return ingest(work, data, settings)


def _choosers(training: np.ndarray, prior_weights: np.ndarray | None) -> np.ndarray:
    """Return the labels that views are chosen by: the real seeds, unless they lack a class."""
    if prior_weights is None:
        return training
    real = np.where(prior_weights > 0, np.int16(-1), training)
    return real if np.isin(training[training >= 0], real).all() else training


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
