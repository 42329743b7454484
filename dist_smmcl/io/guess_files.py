"""Guesses from tables: `id,label` with or without a `confidence`, or a column of scores for each class."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.failures import reading
from dist_smmcl.io.formats.containers import VectorTable
from dist_smmcl.io.formats.matrices import is_numeric, matrix_of
from dist_smmcl.io.formats.opening import open_table
from dist_smmcl.io.formats.tables import Table
from dist_smmcl.io.guesses import Guesses, guessed_labels, guessed_scores
from dist_smmcl.io.ids import find_rows, is_index_column, unique_ids, unknown_id
from dist_smmcl.io.keys import column_called, find_key, refuse_other_key
from dist_smmcl.io.markers import find_markers
from dist_smmcl.io.quoting import listed, quoted
from dist_smmcl.io.roles import LABEL_COLUMNS, describe_key
from dist_smmcl.io.specs import BY_POSITION, NO_ID, Spec

_LABEL_COLUMNS = (*LABEL_COLUMNS, "guess", "prediction")
_CONFIDENCE_COLUMNS = ("confidence", "probability", "score")


def read_guesses(
    arguments: Sequence[str],
    size: int,
    ids: pa.Array | None,
    id_column: str = "",
    unlabelled: Sequence[str] = (),
    no_order: str = "",
    retired: pa.Array | None = None,
) -> list[Guesses]:
    """Read one source from each argument, for a collection of `size` rows.

    `unlabelled` are the labels that mean none, and `no_order` says why rows cannot be matched without ids, if so.
    Guesses for the `retired` ids, of rows that have left the collection, are passed over.
    """
    sources: dict[str, Guesses] = {}
    for spec in map(Spec.parse, arguments):
        name = spec.name or spec.location.file_name.partition(".")[0] or "guesses"
        if name in sources:
            raise InputError(f"two sources of guesses are called {name!r}. Name each, as in --guesses NAME=FILE.")
        with reading(spec.origin):
            table = open_table(spec)
            if isinstance(table, VectorTable) and len(table.types) < len(table.arrays) and not spec.selector:
                raise InputError(
                    f"{spec.origin}: has a matrix, whose columns name no classes. Save scores as a table with a "
                    "column for each class; or name an array of labels after '#'."
                )
            key = find_key(spec, table, id_column)
            rows = _rows(spec, table, key, size, ids, no_order, retired)
            sources[name] = _read(name, spec, table, key, rows, size, unlabelled)
    return list(sources.values())


def _read(
    name: str, spec: Spec, table: Table, key: str | None, rows: np.ndarray, size: int, unlabelled: Sequence[str]
) -> Guesses:
    chosen, excluded = spec.chosen(table.names), spec.excluded(table.names)
    names = [each for each in chosen or table.names if each not in {key, *excluded} and not is_index_column(each)]
    stated = _first_called(_CONFIDENCE_COLUMNS, names)
    others = [each for each in names if each != stated]
    label = _first_called(_LABEL_COLUMNS, names) or (others[0] if len(others) == 1 else None)
    if label is None:
        return _scores(name, table, key, names, rows)

    sheet, rows = table.sheet([label, *filter(None, [stated])]).keep(rows >= 0), rows[rows >= 0]
    encoded = sheet.text(label).dictionary_encode()
    words, codes = encoded.dictionary.to_pylist(), arrow.to_numpy(encoded.indices)
    counts = {word: int(count) for word, count in zip(words, np.bincount(codes), strict=True) if word.strip()}
    markers = list(unlabelled) or find_markers(counts, len(rows), size) + ["-1"] * isinstance(table, VectorTable)
    classes = sorted(counts.keys() - set(markers))
    if any("." in word and word.replace(".", "", 1).isdecimal() and float(word) % 1 for word in classes):
        raise InputError(
            f"{spec.origin}: column {quoted(label)} holds fractions, which are no classes. Give a column `label`, or "
            "a column of scores for each of at least two classes."
        )
    numbers = {word: number for number, word in enumerate(classes)}
    placed, confidence = np.full(size, -1, np.int32), None
    placed[rows] = np.array([numbers.get(word, -1) for word in words], np.int32)[codes]
    if stated is not None:
        confidence = np.full(size, np.nan, np.float32)
        confidence[rows] = matrix_of(sheet.select([stated]), 1)[:, 0]
    remark = f", from {listed(list(sheet.columns))}, {describe_key(key)}"
    if found := [marker for marker in markers if marker in counts]:
        remark += f", none if {listed(found, 3)}"
    if unread := [each for each in names if each not in sheet.columns]:
        remark += f"; not read: {listed(unread, 4)}"
    return guessed_labels(name, spec.origin, np.array(classes, object), placed, confidence, remark)


def _scores(name: str, table: Table, key: str | None, names: list[str], rows: np.ndarray) -> Guesses:
    remedy = "Give the columns id,label; or a column of scores for each class, with the class as its name."
    if not table.has_header or len(names) < 2:
        raise InputError(f"{table.origin}: has no header that names a label or classes. {remedy}")
    if not table.is_text and (odd := [each for each in names if not is_numeric(table.types[each])]):
        raise InputError(f"{table.origin}: has no column 'label', and {quoted(odd[0])} is not a score. {remedy}")
    reader = table.reader(names, len(names))

    def read(start: int, stop: int) -> np.ndarray:
        return np.where(rows[start:stop, None] >= 0, np.asarray(reader.read(start, stop), np.float32), np.nan)

    remark = f" ({listed(names, 3)}), {describe_key(key)}"
    return guessed_scores(name, table.origin, np.array(names, object), rows, read, remark)


def _rows(
    spec: Spec, table: Table, key: str | None, size: int, ids: pa.Array | None, no_order: str, retired: pa.Array | None
) -> np.ndarray:
    """Return the collection's row for each of the table's, or -1 for one that is blank or retired."""
    if key is None:
        if not spec.flags & {NO_ID, BY_POSITION}:
            refuse_other_key(table, None, table.names)
            if no_order:
                raise InputError(f"{spec.origin}: has no ids, and {no_order}. Give it a column of ids.")
        if (count := sum(map(len, table.batches((spec.chosen(table.names) or table.names)[:1])))) != size:
            raise InputError(
                f"{spec.origin}: has {count:,} rows and no ids, but the views have {size:,}. Give a header and one "
                "line for each row, or a column of ids."
            )
        return np.arange(size)
    sheet = table.sheet([key])
    if (blank := sheet.blank_rows()).any():
        blank = np.concatenate([batch.blank_rows() for batch in table.batches(table.names)])
    sheet, placed = sheet.keep(~blank), np.full(len(blank), -1)
    keys = unique_ids(sheet.columns[key], sheet.place)
    rows = find_rows(keys, size, ids)
    unknown = rows < 0
    if unknown.any() and retired is not None and len(retired):
        unknown &= find_rows(keys, len(retired), retired) < 0
    if unknown.any():
        entry = int(unknown.argmax())
        complaint = unknown_id(keys[entry].as_py(), size, ids)
        raise InputError(f"{sheet.place(entry)}: {complaint}. Correct or remove the row.")
    placed[~blank] = rows
    return placed


def _first_called(usual: Sequence[str], names: Sequence[str]) -> str | None:
    return next(filter(None, (column_called(wanted, names) for wanted in usual)), None)
