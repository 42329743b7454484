"""Tables of a few rows for a person to read, with columns of the user's choice beside each id."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dist_smmcl.io import arrow
from dist_smmcl.io.shown import read_shown
from dist_smmcl.runs.rows import RowIds

# A table that is filled in comes back as seeds, where these names have a meaning.
_RESERVED = {"id", "label", "labels", "class", "audit", "status", "confidence"}


def listing(rows: RowIds, chosen: np.ndarray, show: Sequence[str], columns: dict[str, Any]) -> pa.Table:
    """Return the ids of the `chosen` rows, the columns that `show` names, and then `columns`."""
    table = {"id": rows.ids_of(chosen)}
    for argument in show:
        for name, column in read_shown(argument, table["id"], chosen, len(rows.positions)).items():
            while name.casefold() in _RESERVED or name in table or name in columns:
                name = f"shown_{name}"
            table[name] = column
    return pa.Table.from_batches([arrow.record_batch(table | columns)])
