"""Labels for new rows from a finished run: a vote of their nearest rows, fused with the run's models."""

from collections.abc import Iterator
from math import isqrt

import numpy as np
import pyarrow as pa

from dist_smmcl.cluster.blocks import by_block, spans
from dist_smmcl.dataset.ingest import reduce_whole
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.encoders.stage import replay
from dist_smmcl.graph.distances import measure_edges
from dist_smmcl.graph.neighbours import affordable_probes
from dist_smmcl.graph.visits import probe_cells
from dist_smmcl.graph.weights import gaussian_edges
from dist_smmcl.io import Collection, arrow
from dist_smmcl.learners.scores import normalised, spread
from dist_smmcl.learners.support import closeness, mean_distance
from dist_smmcl.linalg.nearest import Nearest
from dist_smmcl.linalg.nystrom import PLAIN
from dist_smmcl.linalg.top import top_columns
from dist_smmcl.runs.export import TOP_CLASSES, label_columns
from dist_smmcl.runs.record import STATUSES, Run, Status

CHUNK_VALUES = 1 << 24


def predict_probabilities(run: Run, rows: Collection) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield probabilities (rows, classes) and support, in chunks. A row with no labelled neighbour is zero."""
    if run.adaptation is not None:
        probabilities = run.adaptation.probabilities(rows)
        yield probabilities, probabilities.any(1).astype(np.float32)
        return
    dataset, recipe = run.dataset, run.settings.recipe
    assert isinstance(dataset, Dataset)
    views = replay(None, dataset.inputs, dataset.matched(rows)).views
    reduced, masks = zip(
        *(reduce_whole(*each, rows.size) for each in zip(views, dataset.reductions, strict=True)), strict=True
    )
    present = np.stack(masks, 1)

    for chunk in spans(
        [*range(0, rows.size, CHUNK_VALUES // max(len(run.classes), recipe.ridge.landmarks)), rows.size]
    ):
        # In float32, a matrix product's rounding would make a row's result depend on the rest of its batch.
        points = dataset.joining.apply([view[chunk].astype(float) for view in reduced], present[chunk])
        neighbours, weights, plain = _neighbours(run, dataset, points)
        weights *= present[chunk].any(1, keepdims=True)
        probabilities = _vote(run, neighbours, weights)
        support = (normalised(weights) * run.support.get()[neighbours]).sum(1)
        if (model := run.inductive_model) is not None:
            probabilities = model.probabilities(points, probabilities)
            if run.calibration is not None:
                support *= closeness(plain, run.calibration.far)
                probabilities = run.calibration(probabilities, support, len(run.classes))
        yield probabilities, support.astype(np.float32)


def prediction_chunks(run: Run, rows: Collection) -> Iterator[pa.RecordBatch]:
    """Yield `id,label,confidence,status,support` and the runners-up."""
    names, statuses, start = arrow.from_strings(run.classes), arrow.from_strings(STATUSES), 0
    for probabilities, support in predict_probabilities(run, rows):
        chunk = slice(start, start := start + len(probabilities))
        first, others = label_columns(*top_columns(probabilities, min(TOP_CLASSES, len(names))), names)
        status = np.where(probabilities.any(1), Status.INFERRED, Status.UNREACHED)
        ids = np.arange(chunk.start, chunk.stop) if rows.ids is None else rows.ids[chunk]
        yield arrow.record_batch(
            {"id": ids, **first, "status": arrow.named(status, statuses), "support": support, **others}
        )


def _neighbours(run: Run, dataset: Dataset, points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the nearest rows and their edges' weights under the run's last metric, and a mean plain distance."""
    index, count, recipe = dataset.index(), run.settings.n_neighbors, run.settings.recipe.graph
    metric = PLAIN if run.inductive_model is None else run.inductive_model.metric.get()
    candidates = count if metric.projection is None else recipe.candidates_per_neighbour * count
    found = Nearest(points.astype(run.settings.dtype), candidates)
    finer = max(len(index.centroids.get()) // isqrt(dataset.size), 1)
    probe_cells(found, index, max(affordable_probes(index, dataset.size, recipe), finer * recipe.fewest_probes))
    own, squared = metric.embedded(points), np.full(found.ids.shape, np.inf)
    for block, start, edges in zip(
        dataset.features, dataset.bounds, by_block(found.ids.ravel(), dataset.bounds), strict=False
    ):
        if len(edges):
            needed, place = np.unique(found.ids.ravel()[edges] - start, return_inverse=True)
            theirs = metric.embedded(block.get()[needed].astype(float))
            measure_edges(own, theirs, edges, place, [slice(0, own.shape[1])], squared[None])
    return *gaussian_edges(found.ids, squared, count, recipe.decay), mean_distance(found.squared, count)


def _vote(run: Run, neighbours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    votes, bounds = np.zeros((len(weights), len(run.classes)), np.float32), run.dataset.bounds
    for scores, start, edges in zip(run.scores, bounds, by_block(neighbours.ravel(), bounds), strict=False):
        if len(edges):
            classes, probabilities = scores.classes.get(), scores.probabilities.get()
            for rank in range(neighbours.shape[1]):
                rows = edges[edges % neighbours.shape[1] == rank] // neighbours.shape[1]
                own = neighbours[rows, rank] - start
                votes[rows] += weights[rows, rank, None] * spread(classes[own], probabilities[own], votes.shape[1])
    return normalised(votes)
