"""Thumbnails for the report of a run on images."""

from base64 import b64encode

import numpy as np

from dist_smmcl.dataset.record import Dataset
from dist_smmcl.encoders.images import ImageEncoder
from dist_smmcl.encoders.record import Encoding
from dist_smmcl.runs.record import Run
from dist_smmcl.runs.rows import Rows

PER_CLASS, MOST_PICTURES = 6, 1200
"""With many classes each gets fewer, so that the page stays at a few megabytes."""


def image_view(run: Run) -> Encoding | None:
    """Return the run's first view of images, if it has any."""
    inputs = run.dataset.inputs if isinstance(run.dataset, Dataset) else []
    encodings = (encoding for each in inputs for encoding in each.encodings)
    return next((encoding for encoding in encodings if isinstance(encoding.encoder, ImageEncoder)), None)


def class_examples(rows: Rows) -> dict[str, list[int]]:
    """Return some inferred rows of each of the largest classes, evenly spaced from the surest to the least sure."""
    inferred = np.arange(len(rows.labels))[rows.inferred]
    inferred = inferred[np.lexsort((-rows.confidence[inferred], rows.labels[inferred]))]
    counts = np.bincount(rows.labels[inferred], minlength=len(rows.run.classes))
    starts, each = np.cumsum(counts) - counts, int(np.clip(MOST_PICTURES // len(counts), 1, PER_CLASS))
    examples = {}
    for label in np.argsort(-counts, kind="stable")[:MOST_PICTURES]:
        ranks = np.linspace(0, counts[label] - 1, min(each, counts[label])).astype(int)
        examples[rows.run.classes[label]] = inferred[starts[label] + ranks].tolist()
    return examples


def pictures_by_id(images: Encoding, rows: Rows, chosen: np.ndarray) -> dict[str | int, str]:
    """Return the thumbnails of the `chosen` rows as data URLs."""
    pairs = zip(rows.ids_of(chosen).to_pylist(), images.thumbnails(chosen), strict=True)
    return {name: f"data:image/jpeg;base64,{b64encode(file).decode()}" for name, file in pairs if file}
