"""Class names as a source of guesses: a row's scores are the cosines of its text with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.encoders.record import PieceReader
from dist_smmcl.encoders.sentences import SentenceEncoder
from dist_smmcl.errors import InputError
from dist_smmcl.io.class_names import ClassNames
from dist_smmcl.io.guesses import ScoreKind, guessed_scores
from dist_smmcl.jobs.guesses import Data, score_priors
from dist_smmcl.learners.priors import Priors
from dist_smmcl.store import ArrayWriter, Ref

_TASK_ROWS, _TASK_VALUES = 2**15, 2**22


@dataclass(frozen=True)
class NamedClasses:
    names: ClassNames
    name = "class names"

    @property
    def classes(self) -> np.ndarray:
        return self.names.classes

    @property
    def description(self) -> list[str]:
        return [self.names.description]

    def priors(self, work: Workspace, data: Data, dataset: Dataset, settings: Settings) -> Priors:
        with work.scratch() as scratch:
            read = class_name_scores(work, dataset, self.names.texts, scratch)
            guesses = guessed_scores(self.name, self.names.origin, self.classes, np.arange(dataset.size), read)
            return score_priors(work, replace(guesses, kind=ScoreKind.SIMILARITIES), dataset, settings)


def class_name_scores(
    work: Workspace, dataset: Dataset, texts: Sequence[str], writer: ArrayWriter
) -> Callable[[int, int], np.ndarray]:
    """Write the cosines of each row's sentence embedding with those of the `texts`, and return how to read some rows.

    Rows are in the user's order. One with text in several files has the mean of their cosines, and one without has NaN.
    """
    if not all(text.strip() for text in texts):
        raise InputError("a class has no name. Give each one a name or a description.")
    readers, embeddings = [], []
    for encoding in (encoding for each in dataset.inputs for encoding in each.encodings):
        if isinstance(encoding.encoder, SentenceEncoder):
            readers.append(encoding.reader())
            embeddings.append(writer.put(encoding.encoder.embed(texts)))
    if not readers:
        raise InputError(
            "class names are compared with the rows' text by a model, but no view has both. Give a table with a column "
            "of text (to have one read as such, add '#COLUMN:text' to the path), and leave out `--text-model none`."
        )

    def compare(parts: list[PieceReader]) -> Ref:
        cosines = np.stack(
            [part.read(0, part.shape[0]) @ own.get().T for part, own in zip(parts, embeddings, strict=True)]
        )
        counts = (~np.isnan(cosines[:, :, :1])).sum(0, dtype=np.float32)
        return writer.put(np.nansum(cosines, 0) / np.where(counts > 0, counts, np.float32(np.nan)))

    step = min(_TASK_ROWS, _TASK_VALUES // len(texts))
    with work.timed("class names"):
        starts = range(0, dataset.size, step)
        written = work.map(compare, [[each.part(start, start + step) for each in readers] for start in starts])

    def read(start: int, stop: int) -> np.ndarray:
        firsts = range(start - start % step, stop, step)
        return np.concatenate([written[first // step].get()[max(start - first, 0) : stop - first] for first in firsts])

    return read
