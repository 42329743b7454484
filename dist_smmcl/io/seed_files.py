"""Reads the labelled rows of one seeds file, before they are matched with the collection."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.containers import id_key, is_label_key, is_vector, load_text, open_arrays
from dist_smmcl.io.formats.sheets import Sheet, read_sheet
from dist_smmcl.io.ids import as_ids, id_column
from dist_smmcl.io.locations import Spec, listed, reading

_LABEL_COLUMNS = ("label", "labels", "class")
_YES = r"(?i)^\s*(true|1|1\.0|yes|y|x)\s*$"
_NO = r"(?i)^\s*(false|0|0\.0|no|n|)\s*$"


@dataclass(frozen=True)
class Entries:
    """The labelled rows of a file, with ids; or, if it has none, with positions."""

    keys: pa.Array | np.ndarray
    labels: pa.Array
    audit: np.ndarray
    place: Callable[[int], str]
    bad: list[str]
    notes: list[str]


def read_entries(argument: str, size: int | None) -> Entries:
    """Read a seeds file for a collection of `size` rows, if that is known."""
    spec = Spec.parse(argument)
    with reading(spec.origin):
        sheet, label = _open(spec, size)
        key = _id_column(spec, list(sheet.columns), label)
        if key is None:
            _check_positional(spec, sheet, label, size)
        labelled = ~arrow.is_blank(sheet.text(label))
        bad: list[str] = []
        notes: list[str] = []
        labelled &= _typed_by_user(sheet, labelled, bad, notes)
        audit = np.zeros(len(sheet), bool)
        if column := sheet.find("audit"):
            marks = sheet.text(column)
            audit = arrow.matches(marks, _YES)
            for row in np.flatnonzero(labelled & ~audit & ~arrow.matches(marks, _NO)).tolist():
                bad.append(f"{sheet.place(row)}: audit is {marks[row].as_py()!r}. Write true or false, or nothing.")
                labelled[row] = False
        sheet = sheet.keep(labelled)
        keys = np.flatnonzero(labelled) if key is None else as_ids(sheet.columns[key])
        return Entries(keys, sheet.text(label), audit[labelled], sheet.place, bad, notes)


def _open(spec: Spec, size: int | None) -> tuple[Sheet, str]:
    """Return the file as a table, and the name of its label column."""
    match spec.location.format():
        case "parquet":
            from dist_smmcl.io.formats.parquet import open_parquet

            table = open_parquet(spec.location)
            names = table.names
            label = _label_column(spec, names)
            return table.sheet([name for name in names if not table.kind(name).num_fields]), label
        case "text" | "xlsx":
            sheet = read_sheet(spec.location)
            if len(sheet.columns) == 1:
                return _one_label_per_line(sheet, size), "label"
            return sheet, _label_column(spec, list(sheet.columns))
        case _:
            return _open_vectors(spec), "label"


def _label_column(spec: Spec, names: list[str]) -> str:
    found = spec.chosen(names) or [name for usual in _LABEL_COLUMNS for name in names if name.casefold() == usual][:1]
    if len(found or names) != 1:
        raise InputError(
            f"{spec.origin}: a seeds table needs a header with the columns id,label, but its columns are "
            f"{listed(names)}. Add or correct the header, or name the one label column after '#'."
        )
    return (found or names)[0]


def _id_column(spec: Spec, names: list[str], label: str) -> str | None:
    excluded = spec.excluded(names)
    key = id_column([name for name in names if name not in excluded])
    return None if key == label else key


def _one_label_per_line(sheet: Sheet, size: int | None) -> Sheet:
    """A lone column may have any header or none, which only the number of lines can tell."""
    (name,) = sheet.columns
    cells, place = sheet.text(name), sheet.place
    if name.casefold() not in _LABEL_COLUMNS and size is not None:
        if sheet.has_header:
            cells = pa.concat_arrays([arrow.from_strings([name]), cells])
        first = cells[0].as_py()
        recurs = bool(pc.any(pc.equal(cells[1:], cells[0])).as_py())
        has_header = len(cells) > size and bool(first) and (first == "0" or not recurs)
        if len(cells) == size and sheet.has_header and not recurs:
            raise InputError(
                f"{sheet.origin}, line 1: {first!r} is either a class of one row, or a header above too few labels "
                f"for the {size:,} rows. Make the first line 'label', with one line for each row below it."
            )
        cells = cells[int(has_header) :]

        def place(row: int) -> str:
            return f"{sheet.origin}, line {row + has_header + 1}"

    if size is not None and len(cells) > size and arrow.is_blank(cells[size:]).all():
        cells = cells[:size]
    return Sheet(sheet.origin, {"label": cells}, True, place)


def _open_vectors(spec: Spec) -> Sheet:
    arrays = open_arrays(spec.location)
    keys = spec.chosen(list(arrays)) or [key for key in arrays if is_label_key(key) or len(arrays) == 1]
    if len(keys) != 1:
        raise InputError(f"{spec.origin}: name the array of labels after '#', one of {listed(keys or list(arrays))}.")
    origin, array = f"{spec.origin}#{keys[0]}".removesuffix("#"), arrays[keys[0]]
    if not is_vector(array):
        raise InputError(f"{origin}: has shape {array.shape}. Labels must be a vector, with one class for each row.")
    labels = load_text(array)
    if array.dtype.kind in "if":
        if not (whole := arrow.matches(labels, r"^(-?\d+|[\d.]+e\+\d+|)$")).all():
            row = int(whole.argmin())
            raise InputError(f"{origin}, row {row}: {labels[row].as_py()} is not a class. Use whole numbers or text.")
        labels = pc.replace_substring_regex(labels, "^-1$", "")
    columns = {"label": labels}
    for name, key in (("id", id_key(arrays)), ("status", "status"), ("audit", "audit")):
        if key in arrays:
            columns[name] = load_text(arrays[key])
            if len(columns[name]) != len(labels):
                raise InputError(f"{origin}: its length is not that of {key!r}. Save them with the same rows.")
    return Sheet(origin, columns, True, lambda row: f"{origin}, row {row} (counting from 0)")


def _check_positional(spec: Spec, sheet: Sheet, label: str, size: int | None) -> None:
    others = [name for name in sheet.columns if name != label and name.casefold() not in ("audit", "status")]
    if others and not spec.selector:
        raise InputError(
            f"{sheet.origin}: has no 'id' column, only {listed(list(sheet.columns))}. Call the column of ids 'id'; or, "
            f"if the table has one line for each row in order, add '#{label}' to the path."
        )
    if size is not None and len(sheet) != size:
        raise InputError(
            f"{sheet.origin}: has {len(sheet):,} labels and no ids, but the views have {size:,} rows. "
            "Give one label for each row (empty if unlabelled), or a table with the columns id,label."
        )


def _typed_by_user(sheet: Sheet, labelled: np.ndarray, bad: list[str], notes: list[str]) -> np.ndarray:
    """Return a mask that leaves out the guesses, if the table is an earlier run's output."""
    column = sheet.find("status")
    status = pc.utf8_lower(pc.utf8_trim_whitespace(sheet.text(column))) if column else None
    if status is None or not arrow.matches(status, "^(inferred|unreached)$").any():
        return np.ones(len(sheet), bool)
    inferred = arrow.matches(status, "^inferred$")
    # An unreached row is written without a label, so one that has a label got it from the user.
    typed = arrow.matches(status, "^(seed|corrected|unreached|)$")
    for row in np.flatnonzero(labelled & ~typed & ~inferred).tolist():
        bad.append(f"{sheet.place(row)}: status is {status[row].as_py()!r}. Write 'seed' if the label is to be used.")
    if inferred.any():
        notes.append(
            f"{sheet.origin}: rows with the status 'inferred' ({inferred.sum():,}) are not taken as seeds. "
            "To confirm or correct one, also change its status to 'seed'."
        )
    return typed
