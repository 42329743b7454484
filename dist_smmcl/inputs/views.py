"""What the job sees of the user's data: views that are read by row blocks, joined into one collection."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse


class Reader(Protocol):
    """A matrix read by row blocks. A reader of a file pickles to a few bytes, so that workers do the reading."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def read(self, start: int, stop: int) -> np.ndarray | sparse.csr_array:
        """Return rows `start:stop` in any real numeric type. The caller must not write to them."""

    def part(self, start: int, stop: int) -> "Reader":
        """Return a reader of rows `start:stop` that carries no other rows when it is pickled."""


@dataclass(frozen=True)
class View:
    """One description of the rows: features, or (if `is_graph`) a square sparse matrix of edge weights."""

    name: str
    origin: str
    """The file or argument that messages name, without credentials."""
    reader: Reader
    is_graph: bool = False
    rows: np.ndarray | None = None
    """The collection row of each of the reader's rows. None when the two are numbered alike."""

    def read(self, start: int, stop: int) -> tuple[np.ndarray | sparse.csr_array, np.ndarray]:
        """Return validated rows `start:stop`, and a mask of those that have this view."""
        raise NotImplementedError

    def part(self, start: int, stop: int) -> "View":
        """Return the view of rows `start:stop` alone, to send to a task. Its messages keep the file's row numbers."""
        raise NotImplementedError
