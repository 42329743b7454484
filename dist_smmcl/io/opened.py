"""What one file contributes to a collection, before rows are matched across files."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from dist_smmcl.io.specs import Spec
from dist_smmcl.io.views import View


@dataclass(frozen=True)
class OpenedView:
    """A view in its file's own row order."""

    view: View
    ids: pa.Array | None = None
    may_be_graph: bool = True
    empty_tail: int = 0
    """How many of the last rows are empty. They lack the view, or else a spreadsheet left them behind."""
    spare_keys: dict[str, pa.Array] = field(default_factory=dict)
    """In a file without ids, the columns that could serve as such."""


@dataclass(frozen=True)
class EdgeList:
    """A graph whose ends are still ids."""

    name: str
    origin: str
    origins: pa.Array
    targets: pa.Array
    weights: np.ndarray
    place: Callable[[int], str]


@dataclass(frozen=True)
class OpenedFile:
    views: list[OpenedView | EdgeList]
    spec: Spec
    """The argument that opens the file in the same way without any option."""
    key: str | None
    """The id column."""
    remarks: list[str]
    """Lines for the description, such as what was left out."""
