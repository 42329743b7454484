"""The ids that `--remove` names."""

import pyarrow as pa

from dist_smmcl.config.request import Request
from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.failures import reading
from dist_smmcl.io.formats.opening import open_table
from dist_smmcl.io.ids import as_ids, find_rows, is_index_column
from dist_smmcl.io.keys import find_key
from dist_smmcl.io.quoting import listed
from dist_smmcl.io.specs import Spec


def read_removals(request: Request, known: pa.Array | None) -> pa.Array:
    """Return the distinct ids in the files to remove. Each must be among the `known` ones, if those are given."""
    parts = [arrow.from_strings([])]
    for spec in (spec for argument in request.remove for spec in Spec.parse(argument).expanded()):
        with reading(spec.origin):
            ids, header = _read(spec, request.id)
        ids = ids.filter(arrow.from_numpy(~arrow.is_blank(ids)))
        if header is not None:
            first = arrow.from_strings([header])
            if known is None or find_rows(first, len(known), known)[0] >= 0:
                ids = pa.concat_arrays([first, ids])
        if known is not None and (unknown := find_rows(ids, len(known), known) < 0).any():
            raise InputError(
                f"{spec.origin}: {unknown.sum():,} of its ids were never in the collection, such as "
                f"{ids[int(unknown.argmax())].as_py()!r}. Ids are matched as text, and the collection's are like "
                f"{known[0].as_py()!r}. Correct them, or leave them out."
            )
        parts.append(ids)
    return pa.concat_arrays(parts).unique()


def _read(spec: Spec, id_column: str) -> tuple[pa.Array, str | None]:
    """Return a file's ids, and its header if that may be the first of them."""
    table = open_table(spec)
    # An index that pandas saved is taken only if it is named, or alone.
    others = [name for name in table.names if not is_index_column(name)] or table.names
    key = find_key(spec, table, id_column)
    found = spec.chosen(table.names) or ([key] if key is not None and (key in others or spec.key) else others)
    if len(found) != 1:
        raise InputError(f"{spec.origin}: name the column of ids after '#', one of {listed(table.names)}.")
    (name,) = found
    is_bare = (
        table.is_text
        and table.has_header
        and table.names == [name]
        and name.casefold() not in ("id", id_column.casefold())
    )
    return as_ids(table.sheet([name]).columns[name]), name.strip() if is_bare else None
