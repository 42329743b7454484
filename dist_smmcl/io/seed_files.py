"""Reads the labelled rows of one seeds file, before they are matched with the collection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.edits import EVIDENCE, find_edits, statuses
from dist_smmcl.io.failures import reading
from dist_smmcl.io.formats.containers import VectorTable, is_label_key
from dist_smmcl.io.formats.image_folders import ImageTable
from dist_smmcl.io.formats.opening import open_table
from dist_smmcl.io.formats.sheets import Sheet
from dist_smmcl.io.formats.tables import Table
from dist_smmcl.io.ids import as_ids, is_index_column, is_key_name
from dist_smmcl.io.keys import column_called, find_key, is_told, refuse_other_key
from dist_smmcl.io.markers import as_number, find_markers, refuse_doubtful_marker, usual_markers
from dist_smmcl.io.quoting import listed, quoted
from dist_smmcl.io.roles import LABEL_COLUMNS, describe_key
from dist_smmcl.io.specs import BY_NUMBER, BY_POSITION, NO_ID, Spec

_MOST_RIVALS = 20
_YES = r"(?i)^\s*(true|1|1\.0|yes|y|x)\s*$"
_NO = r"(?i)^\s*(false|0|0\.0|no|n|)\s*$"


@dataclass(frozen=True)
class Entries:
    """The labelled rows of a file, with ids; or, if it has none, with positions."""

    origin: str
    keys: pa.Array | np.ndarray
    labels: pa.Array
    audit: np.ndarray
    place: Callable[[int], str]
    bad: list[str]
    notes: list[str]
    key: str | None = None
    """The id column."""
    rivals: dict[str, pa.Array] = field(default_factory=dict)
    """Other columns that may be the ids, if the user has not said which is."""
    is_order_told: bool = False
    description: tuple[str, ...] = ()

    @property
    def is_by_position(self) -> bool:
        return isinstance(self.keys, np.ndarray)


def read_files(
    arguments: Sequence[str], size: int | None, id_column: str = "", unlabelled: Sequence[str] = ()
) -> list[Entries]:
    """Read each seeds file, and each that a pattern matches."""
    specs = [spec for argument in arguments for spec in Spec.parse(argument).expanded()]
    return [read_entries(spec, size, id_column, unlabelled) for spec in specs]


def read_entries(spec: Spec, size: int | None, id_column: str = "", unlabelled: Sequence[str] = ()) -> Entries:
    """Read a seeds file for a collection of `size` rows, if that is known.

    `unlabelled` are the labels that mean none. If there are any, no others are looked for.
    """
    with reading(spec.origin):
        table = open_table(spec)
        source = _source(spec, table, size, id_column)
        sheet, label, key = source.sheet, source.label, source.key
        bad: list[str] = []
        notes: list[str] = []
        labelled = ~arrow.is_blank(sheet.text(label))
        markers: list[str] = []
        if _is_output(sheet):
            labelled &= _typed_by_user(sheet, label, labelled, bad, notes)
        else:
            if (column := sheet.find("confidence")) and not spec.chosen(source.names):
                raise InputError(
                    f"{spec.origin}: has the column {column!r} but no status, so its labels may be guesses. Keep the "
                    f"column 'status' of an earlier output; or, if every label is a seed, add '#{label}' to the path."
                )
            markers = _markers(source, size, unlabelled, notes)
        labelled &= ~_is_among(sheet.text(label), [*markers, *unlabelled])
        audit = _audit_marks(sheet, labelled, bad)
        sheet = sheet.keep(labelled)

        keys: pa.Array | np.ndarray = np.flatnonzero(labelled) if key is None else as_ids(sheet.columns[key])
        if key is None and BY_NUMBER in spec.flags:
            keys = arrow.to_text(arrow.from_numpy(keys))
        return Entries(
            spec.origin,
            keys,
            sheet.text(label),
            audit[labelled],
            sheet.place,
            bad,
            notes,
            key,
            {name: as_ids(sheet.columns[name]) for name in source.rivals},
            BY_POSITION in spec.flags,
            _described(spec, source, len(sheet), [*markers, *filter(None, unlabelled)], table.notes),
        )


@dataclass(frozen=True)
class _Source:
    """The columns of a seeds file that matter, and what they were taken for."""

    sheet: Sheet
    label: str
    key: str | None
    names: list[str]
    """All that the file has."""
    rivals: Sequence[str] = ()
    is_numeric_vector: bool = False


def _source(spec: Spec, table: Table, size: int | None, id_column: str) -> _Source:
    if table.is_text and len(table.names) == 1:
        source = _Source(_one_label_per_line(table.sheet(table.names), size, spec.header), "label", None, table.names)
        _check_length(source.sheet, size)
        return source
    if isinstance(table, VectorTable):
        names, label = list(table.arrays), _label_vector(spec, table)
        table = table.of_length(max(table.arrays[label].shape))
        key = find_key(replace(spec, selector=()), table, id_column)
        key = None if key in spec.excluded(names) else key
    else:
        names, label = table.names, _label_column(spec, table)
        key = find_key(spec, table, id_column)
    key = None if key == label else key
    special = [column for name in ("audit", "confidence", *EVIDENCE) if (column := column_called(name, table.names))]
    others = [name for name in table.names if name not in {label, key, *special, *spec.excluded(names)}]
    others = [name for name in others if not table.types[name].num_fields]

    rivals = []
    if key is None and not spec.flags & {NO_ID, BY_POSITION, BY_NUMBER}:
        _refuse_unused_columns(spec, table, label, others)
    elif key is not None and not is_told(spec, key, id_column):
        is_weak = is_index_column(key) and len(others) <= _MOST_RIVALS
        rivals = [name for name in others if is_weak or (is_key_name(name) and name not in ("index", "level_0"))]
        rivals = [name for name in rivals if not is_index_column(name)]
    sheet = table.sheet(list(dict.fromkeys([label, *([] if key is None else [key]), *special, *rivals])))
    if key is None:
        _check_length(sheet, size)
    is_numeric_vector = isinstance(table, VectorTable) and table.arrays[label].dtype.kind in "if"
    if is_numeric_vector and not (whole := arrow.matches(sheet.text(label), r"^(-?\d+|)$")).all():
        row = int(whole.argmin())
        value = sheet.text(label)[row].as_py()
        raise InputError(f"{sheet.place(row)}: {value} is not a class. Use whole numbers or text.")
    if isinstance(table, ImageTable):
        names = list(sheet.columns)
    return _Source(sheet, label, key, names, rivals, is_numeric_vector)


def _label_column(spec: Spec, table: Table) -> str:
    names = table.names
    found = spec.chosen(names) or [name for usual in LABEL_COLUMNS for name in names if name.casefold() == usual][:1]
    found = found or [name for name in names if name != table.index and not is_index_column(name)]
    if len(found) != 1:
        raise InputError(
            f"{spec.origin}: a seeds table needs a header with the columns id,label, but its columns are "
            f"{listed(names)}. Add or correct the header, or name the one label column after '#'."
        )
    if (kind := table.types[found[0]]).num_fields:
        raise InputError(
            f"{spec.origin}: column {quoted(found[0])} holds {str(kind)[:60]}, but a row has one label, not a list or "
            "a record of them. Keep one class for each row."
        )
    return found[0]


def _label_vector(spec: Spec, table: VectorTable) -> str:
    arrays = table.arrays
    keys = spec.chosen(list(arrays)) or [key for key in arrays if is_label_key(key) or len(arrays) == 1]
    if len(keys) != 1:
        raise InputError(f"{spec.origin}: name the array of labels after '#', one of {listed(keys or list(arrays))}.")
    if keys[0] not in table.types:
        origin, shape = f"{spec.origin}#{keys[0]}".removesuffix("#"), arrays[keys[0]].shape
        raise InputError(f"{origin}: has shape {shape}. Labels must be a vector, with one class for each row.")
    return keys[0]


def _refuse_unused_columns(spec: Spec, table: Table, label: str, others: list[str]) -> None:
    """Labels without ids go by position, which is in doubt if some other column may be the ids."""
    if isinstance(table, VectorTable):
        others = [name for name in others if table.arrays[name].dtype.kind in "iu"]
    elif others and not spec.selector:
        raise InputError(
            f"{spec.origin}: has no 'id' column, only {listed(table.names)}. Name the column of ids with --id; or, "
            f"if the table has one line for each row in order, add '#{label}' to the path."
        )
    refuse_other_key(table, None, others)


def _markers(source: _Source, size: int | None, unlabelled: Sequence[str], notes: list[str]) -> list[str]:
    """Return the labels that mean none although the user has not named them."""
    if unlabelled:
        return []
    sheet = source.sheet
    found = pc.value_counts(sheet.text(source.label))
    counts = dict(zip(found.field("values").to_pylist(), found.field("counts").to_pylist(), strict=True))
    counts = {name: count for name, count in counts.items() if name.strip()}
    markers = ["-1"] if source.is_numeric_vector and counts.pop("-1", 0) else []
    if size is not None:
        markers += find_markers(counts, len(sheet), size)
        counts = {name: count for name, count in counts.items() if name not in markers}
        refuse_doubtful_marker(sheet.origin, counts, len(sheet), size)
        if len(sheet) >= size and len(counts) > 2 and (kept := usual_markers(list(counts))):
            notes.append(
                f"{sheet.origin}: {kept[0]!r} is a class. If it means unlabelled, give --unlabelled={kept[0]}."
            )
    return markers


def _is_among(labels: pa.Array, values: Sequence[str]) -> np.ndarray:
    """A number is found in any notation, as pandas and NumPy write whole ones with decimals."""
    if not values:
        return np.zeros(len(labels), bool)
    words, numbers = {value.strip() for value in values}, set(map(as_number, values)) - {None}
    found = [name for name in labels.unique().to_pylist() if name.strip() in words or as_number(name) in numbers]
    return arrow.to_numpy(pc.is_in(labels, value_set=arrow.from_strings(found)))


def _audit_marks(sheet: Sheet, labelled: np.ndarray, bad: list[str]) -> np.ndarray:
    """Return the mask of audit rows, and take those whose mark is unreadable out of `labelled`."""
    if not (column := sheet.find("audit")):
        return np.zeros(len(sheet), bool)
    marks = sheet.text(column)
    audit = arrow.matches(marks, _YES)
    for row in np.flatnonzero(labelled & ~audit & ~arrow.matches(marks, _NO)).tolist():
        bad.append(f"{sheet.place(row)}: audit is {quoted(marks[row].as_py())}. Write true or false, or nothing.")
        labelled[row] = False
    return audit


def _described(spec: Spec, source: _Source, count: int, markers: list[str], notes: Sequence[str]) -> tuple[str, ...]:
    named = f" from {quoted(source.label)}" if len(source.names) > 1 else ""
    line = f"{spec.origin}: {count:,} labels{named}, {describe_key(source.key)}"
    lines = [line + (f", unlabelled if {listed(markers, 3)}" if markers else ""), *(f"  {note}" for note in notes)]
    used = {source.label, source.key, source.sheet.find("audit")}
    others = [name for name in source.names if name not in used]
    if others and len(source.names) > 1 and not _is_output(source.sheet):
        lines.append(f"  not read for seeds: {listed(others, 4)} (name a label column after '#', or ids with --id)")
    return tuple(lines)


def _one_label_per_line(sheet: Sheet, size: int | None, header: bool | None) -> Sheet:
    """A lone column may have any header or none, which only the number of lines can tell."""
    (name,) = sheet.columns
    cells, place = sheet.text(name), sheet.place
    if name.casefold() not in LABEL_COLUMNS and size is not None and header is None:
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


def _check_length(sheet: Sheet, size: int | None) -> None:
    if size is not None and len(sheet) != size:
        raise InputError(
            f"{sheet.origin}: has {len(sheet):,} labels and no ids, but the views have {size:,} rows. "
            "Give one label for each row (empty if unlabelled), or a table with the columns id,label."
        )


def _is_output(sheet: Sheet) -> bool:
    """Whether the table has the statuses of an earlier run's output."""
    if not sheet.find("status"):
        return False
    own = "^(inferred|unreached|seed|corrected)$" if sheet.find("confidence") else "^(inferred|unreached)$"
    return bool(arrow.matches(statuses(sheet).unique(), own).any())


def _typed_by_user(sheet: Sheet, label: str, labelled: np.ndarray, bad: list[str], notes: list[str]) -> np.ndarray:
    """Return a mask that leaves out an earlier run's guesses, but for those that were changed or confirmed."""
    status, edits = statuses(sheet), find_edits(sheet, label)
    inferred = arrow.matches(status, "^inferred$")
    # An unreached row is written without a label, so one that has a label got it from the user.
    typed = arrow.matches(status, "^(seed|corrected|unreached|)$") | edits.relabelled
    for row in np.flatnonzero(labelled & ~typed & (~inferred | edits.doubtful)).tolist():
        remark = ", but the run has no such class" if inferred[row] else ""
        bad.append(
            f"{sheet.place(row)}: status is {quoted(status[row].as_py())}{remark}. "
            "Write 'seed' if the label is to be used."
        )
    if corrected := (inferred & typed & labelled).sum():
        notes.append(f"{sheet.origin}: {corrected:,} 'inferred' rows have a changed label, and are taken as seeds.")
    if guesses := (inferred & ~typed).sum():
        notes.append(
            f"{sheet.origin}: rows with the status 'inferred' ({guesses:,}) are not taken as seeds. "
            "To confirm one, change its status to 'seed'."
        )
    return typed
