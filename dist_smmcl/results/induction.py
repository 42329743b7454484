"""Labels for new rows from a finished run: a weighted vote of their nearest rows in the joined views."""

import numpy as np

from dist_smmcl.cluster.blocks import by_block
from dist_smmcl.curriculum.scores import normalised, spread
from dist_smmcl.errors import InputError
from dist_smmcl.graph.neighbours import affordable_probes, probe_cells
from dist_smmcl.graph.survey import read_pieces
from dist_smmcl.graph.weights import gaussian_weights
from dist_smmcl.inputs import View
from dist_smmcl.linalg.nearest import Nearest
from dist_smmcl.results.run import Run


def predict_probabilities(run: Run, views: list[View]) -> np.ndarray:
    """Return (rows, classes) for the run's feature views, in their order. A row with no labelled neighbour is zero."""
    dataset, index = run.dataset, run.dataset.index()
    if not views or len(views) != len(dataset.reductions):
        raise InputError(
            f"got {len(views)} views of features, but the run has {len(dataset.reductions)}. Give the same ones."
        )
    reduced, present = [], []
    for view, reduction in zip(views, dataset.reductions, strict=True):
        if view.shape[1] != reduction.input_width:
            raise InputError(
                f"{view.origin} has {view.shape[1]} features, "
                f"but SMMCL is expecting {reduction.input_width} features as input."
            )
        values, has = zip(*((reduction.apply(values), has) for values, has in read_pieces(view)), strict=True)
        reduced.append(np.concatenate(values))
        present.append(np.concatenate(has))

    found = Nearest(dataset.joining.apply(reduced, np.stack(present, 1)), run.settings.n_neighbors)
    probe_cells(found, index, affordable_probes(index, dataset.size))
    weights = gaussian_weights(found.squared) * np.any(present, 0)[:, None]
    votes = np.zeros((len(weights), len(run.classes)), np.float32)
    for ids, column in zip(found.ids.T, weights.T, strict=True):
        for scores, start, rows in zip(run.scores, dataset.bounds, by_block(ids, dataset.bounds), strict=False):
            own = ids[rows] - start
            votes[rows] += column[rows, None] * spread(
                scores.classes.get()[own], scores.probabilities.get()[own], len(run.classes)
            )
    return normalised(votes)
