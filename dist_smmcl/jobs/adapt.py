"""The job that labels a target collection from a labelled source. `GSL` and `dist-smmcl adapt` both run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from msgspec import Struct, structs

from dist_smmcl.adapt.auto import fit_auto
from dist_smmcl.adapt.domain import BlockReader, Domain, draw_evenly, read_domain
from dist_smmcl.adapt.model import Adaptation
from dist_smmcl.adapt.paper import fit_paper
from dist_smmcl.adapt.scaling import scaled_width
from dist_smmcl.cluster.blocks import stored
from dist_smmcl.cluster.engine import Engine
from dist_smmcl.cluster.plan import Plan, Shape, block_count, make_plan
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.adaptation_recipe import AdaptationRecipe
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.ingest import SAMPLE_VALUES, widest
from dist_smmcl.dataset.record import RowIndex, id_arrays
from dist_smmcl.encoders.fitting import as_planned, with_encoding
from dist_smmcl.encoders.record import Input
from dist_smmcl.encoders.stage import encode_alike, encoder_keys, inputs_of, only_encoders
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, Seeds
from dist_smmcl.io.batches import matched
from dist_smmcl.jobs.output import Output
from dist_smmcl.jobs.publish import publish, unchanged_run
from dist_smmcl.jobs.versions import Start
from dist_smmcl.learners.scores import Scores, kept_classes, labels_of
from dist_smmcl.runs.record import Run, Status
from dist_smmcl.store import ArrayWriter, Vector, digest, fingerprint

SETTINGS = ("preset", "dtype", "block_rows", "random_state", "recipe")
"""The fields of `Settings` that GSL reads, beside those that name its encoders' models."""
_PRESETS = {"auto": fit_auto, "paper": fit_paper}


class Labelled(Struct, frozen=True):
    """The target's class probabilities, by blocks of rows in the user's order."""

    key: str
    model: Adaptation
    bounds: list[int]
    scores: list[Scores]


@dataclass(frozen=True)
class _Shape(Shape):
    def solve_task(self, shards: int) -> int:
        """GSL's systems are columns × columns, so no task holds a vector per row."""
        return 0


def plan_adaptation(source: Collection, target: Collection, classes: int, settings: Settings, engine: Engine) -> Plan:
    """Return the memory plan, or refuse a job that cannot fit."""
    recipe = settings.recipe.adaptation
    raw = source, target
    source, target = as_planned(source, settings), as_planned(target, settings)
    width = sum(scaled_width(view.shape[1], len(source.views), recipe) for view in source.views)
    drawn = sum(_sample_sizes(source, target, classes, recipe))
    sampled = drawn * max(widest(source), widest(target), (width + recipe.landmarks) // 2 + 2 * classes)
    largest, itemsize = max(source.size, target.size), np.dtype(settings.dtype).itemsize
    shape = _Shape(largest, block_count(largest, settings.block_rows), width, sampled, classes, 0, 0, 0, itemsize)
    return make_plan(with_encoding(shape, settings, *raw), engine.capacity)


def adapt(
    work: Workspace,
    source: Collection,
    seeds: Seeds,
    target: Collection,
    settings: Settings,
    output: Output | None = None,
) -> Run:
    """Label every target row, reusing what the store has committed, and publish the run there."""
    start = Start.of(work.store)
    work.description = [*source.description, *seeds.description, *target.description]
    labelled = label_target(work, source, seeds, target, settings)
    names, ids = [str(name) for name in seeds.classes.tolist()], id_arrays(target.ids)
    key = fingerprint(labelled.key, names, digest(*ids))

    def finalize_run(writer: ArrayWriter) -> Run:
        def by_reach(reached: np.generic, unreached: int) -> Vector:
            values = labels_of(labelled.scores).map(lambda labels: np.where(labels >= 0, reached, unreached))
            return stored(work, values, writer)

        return Run(
            key=key,
            settings=settings,
            dataset=RowIndex(np.diff(labelled.bounds).tolist(), list(map(writer.put, ids))),
            classes=names,
            scores=labelled.scores,
            status=by_reach(np.int8(Status.INFERRED), int(Status.UNREACHED)),
            rounds=by_reach(np.int32(1), -1),
            support=by_reach(np.float32(1), 0),
            audit=writer.put(np.zeros(0, np.int64)),
            view_weights=[],
            graphs={},
            history=[],
            estimate=None,
            seconds=work.seconds,
            adaptation=labelled.model,
        )

    run = unchanged_run(work, key) or work.stage("result", key, Run, finalize_run)
    return publish(work, run, run.dataset, start, output=output)


def predict_target(
    work: Workspace,
    source: Collection,
    seeds: Seeds,
    target: Collection,
    settings: Settings,
    earlier: Sequence[Input] = (),
) -> list[Scores]:
    """Return the target's scores, by blocks of rows in the user's order. Graphs are left out.

    No text or image is embedded again that the `earlier` inputs have.
    """
    source, target = (
        replace(each, views=[view for view in each.views if not view.is_graph]) for each in (source, target)
    )
    return label_target(work, source, seeds, target, settings, earlier).scores


def label_target(
    work: Workspace,
    source: Collection,
    seeds: Seeds,
    target: Collection,
    settings: Settings,
    earlier: Sequence[Input] = (),
) -> Labelled:
    """Fit the model and apply it to the target, as two stages. Raw tables are encoded as the source suggests."""
    source, target = encode_alike(work, source, _checked(source, target), settings, earlier)
    inputs, classes, rng = inputs_of(target), len(seeds.classes), np.random.default_rng(settings.random_state)
    labels = np.full(source.size, -1, np.int16)
    labels[seeds.rows] = seeds.codes
    counts = _sample_sizes(source, target, classes, settings.recipe.adaptation)
    samples = seeds.rows[draw_evenly(seeds.codes, counts[0], rng)], np.sort(rng.choice(target.size, counts[1], False))
    with work.scratch() as scratch:
        with work.timed("read"):
            known, unknown = (
                read_domain(work, each, sample, block_count(each.size, settings.block_rows), scratch)
                for each, sample in zip((source, target), samples, strict=True)
            )
        if len(empty := np.setdiff1d(np.arange(classes), labels[known.drawn.rows])):
            raise InputError(
                f"the source rows of the class {seeds.classes.tolist()[empty[0]]!r} are empty or zero in every view. "
                "Give them features, or remove their labels."
            )
        key = fingerprint(known.key, unknown.key, digest(labels), [getattr(settings, name) for name in SETTINGS])
        key = fingerprint(key, encoder_keys(inputs)) if inputs else key
        fit = partial(_fit, work, known, labels, unknown, inputs, settings)
        model = work.stage("adaptation", key, Adaptation, fit)
        work.notes.append(f"Adaptation: {model.approach}")

        def apply(writer: ArrayWriter) -> Labelled:
            score = partial(_score_block, model, kept_classes(target.size, classes), writer)
            return Labelled(
                key, model, unknown.bounds, work.map(score, unknown.readers(work, model.reductions, scratch))
            )

        return work.stage("scores", key, Labelled, apply)


def _checked(source: Collection, target: Collection) -> Collection:
    """Return the target with its views in the order of the source's, or refuse views that do not pair up."""
    for view in (*source.views, *target.views):
        if view.is_graph:
            raise InputError(
                f"{view.origin} is a graph, and edges say nothing about another domain's rows. Leave it out, or mark "
                "it as features if it is not a graph."
            )
    if not source.views:
        raise InputError("the source has no view of features. Give the same views of the source and the target.")
    names, widths = [view.name for view in source.views], [view.shape[1] for view in source.views]
    return matched(target, names, widths, [view.columns for view in source.views], "GSL")


def _sample_sizes(source: Collection, target: Collection, classes: int, recipe: AdaptationRecipe) -> list[int]:
    return [
        min(each.size, max(min(wanted, SAMPLE_VALUES // widest(each)), recipe.rows_per_class * classes))
        for each, wanted in ((source, recipe.source_rows), (target, recipe.target_rows))
    ]


def _fit(
    work: Workspace,
    source: Domain,
    labels: np.ndarray,
    target: Domain,
    inputs: list[Input],
    settings: Settings,
    writer: ArrayWriter,
) -> Adaptation:
    model = _PRESETS[settings.preset](work, source, labels, target, settings, writer)
    columns = [list(each.view.columns) for each in target.scans]
    return structs.replace(model, column_names=columns, inputs=only_encoders(inputs, writer) if inputs else [])


def _score_block(model: Adaptation, kept: int, writer: ArrayWriter, read: BlockReader) -> Scores:
    features, present = read()
    return Scores.of(model.probabilities_of(model.scores(features), present).astype(np.float32), kept, writer)
