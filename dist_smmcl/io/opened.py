"""What one file contributes to a collection, before rows are matched across files."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dist_smmcl.io.views import View


@dataclass(frozen=True)
class OpenedView:
    """A view in its file's own row order."""

    view: View
    ids: pa.Array | None = None
    may_be_graph: bool = True
    empty_tail: int = 0
    """How many of the last rows are empty. They lack the view, or else a spreadsheet left them behind."""


@dataclass(frozen=True)
class EdgeList:
    """A graph whose ends are still ids."""

    name: str
    origin: str
    origins: pa.Array
    targets: pa.Array
    weights: np.ndarray
    place: Callable[[int], str]
