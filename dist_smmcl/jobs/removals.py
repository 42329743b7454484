"""The ids that `--remove` names."""

from collections.abc import Sequence

import pyarrow as pa

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.containers import id_key, load_text, open_arrays
from dist_smmcl.io.formats.sheets import read_sheet
from dist_smmcl.io.ids import as_ids, find_rows, id_column, is_index_column
from dist_smmcl.io.locations import Spec, listed, reading


def read_removals(arguments: Sequence[str], known: pa.Array | None) -> pa.Array:
    """Return the distinct ids in these files. Each must be among the `known` ones, if those are given."""
    parts = [arrow.from_strings([])]
    for spec in map(Spec.parse, arguments):
        with reading(spec.origin):
            ids, header = _read(spec)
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


def _read(spec: Spec) -> tuple[pa.Array, str | None]:
    """Return a file's ids, and its header if that may be the first of them."""
    match spec.location.format():
        case "parquet":
            from dist_smmcl.io.formats.parquet import open_parquet

            table = open_parquet(spec.location)
            name = _chosen(spec, table.names, id_column(table.names))
            return as_ids(table.sheet([name]).columns[name]), None
        case "text" | "xlsx":
            sheet = read_sheet(spec.location)
            names = list(sheet.columns)
            name = _chosen(spec, names, id_column(names))
            is_bare = sheet.has_header and len(names) == 1 and name.casefold() != "id"
            return as_ids(sheet.columns[name]), name.strip() if is_bare else None
        case _:
            arrays = open_arrays(spec.location)
            return as_ids(load_text(arrays[_chosen(spec, list(arrays), id_key(arrays))])), None


def _chosen(spec: Spec, names: list[str], key: str | None) -> str:
    """Return the column of ids. An index that pandas saved is taken only if it is named, or alone."""
    others = [name for name in names if not is_index_column(name)] or names
    found = spec.chosen(names) or ([key] if key in others else others)
    if len(found) != 1:
        raise InputError(f"{spec.origin}: name the column of ids after '#', one of {listed(names)}.")
    return str(found[0])
