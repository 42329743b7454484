"""What every encoder is: a record that is kept with the data set, and maps cells to features row by row."""

from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.io.cells import cell_digests
from dist_smmcl.io.kinds import Kind
from dist_smmcl.io.values import Block
from dist_smmcl.linalg.row_digests import mix


class Output(NamedTuple):
    values: Block
    """Of float32. A row with nothing to encode is NaN, or zero if it is sparse."""
    thumbnails: list[bytes] | None = None


class Encoder(Struct, frozen=True, tag_field="kind"):
    key: str
    """Encoders with the same key give the same features for the same cells."""
    columns: dict[str, Kind]
    width: int

    sparse: ClassVar[bool] = False
    fewest_rows: ClassVar[int] = 8192
    """In a task, for it to be worth its overhead."""

    def encode(self, cells: pa.Table) -> Output:
        """Return the features of some rows of `columns`, as `Cells.converted` gives them."""
        raise NotImplementedError

    def row_keys(self, work: Workspace, cells: pa.Table) -> np.ndarray:
        """Return a digest of all that each row's features depend on."""
        return table_digests(cells)


def table_digests(cells: pa.Table) -> np.ndarray:
    """Return a 64-bit digest of each row."""
    digests = np.zeros(len(cells), np.uint64)
    for column in cells.columns:
        digests = mix(digests + np.uint64(1)) + cell_digests(column.combine_chunks())
    return mix(digests)
