"""Tells what a person typed into a table of labels from what a job wrote there.

Each row is written with a `check`: the first letter of its status and a digest of its label. It survives copying,
sorting, filtering and saving from a spreadsheet, and needs no store. A table without it shows only the edits that
contradict its other columns.
"""

import re
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_smmcl.io import arrow
from dist_smmcl.io.formats.sheets import Sheet

CHECK = "check"
EVIDENCE = ("status", CHECK, "round", "label_2", "label_3")
"""The columns, besides the label, that `find_edits` reads."""
_CHECK_FORM = r"^[siu][0-9a-f]{6}$"
_OWN_COLUMNS = re.compile(
    r"id|(label|confidence)(_\d)?|status|round|support|weight_.*|audit|guess|overruled|accepted|check"
)


@dataclass(frozen=True)
class Edits:
    """Masks of a table's rows."""

    relabelled: np.ndarray
    """The label is not the one that was written."""
    confirmed: np.ndarray
    """The status is not the one that was written."""
    doubtful: np.ndarray
    """The row has no check, and its label is one that the job is unlikely to have written."""


def is_labels_table(names: Collection[str]) -> bool:
    return {"label", "confidence", "status"} <= set(names)


def added_columns(names: Collection[str]) -> list[str]:
    return [name for name in names if name and not _OWN_COLUMNS.fullmatch(name)]


def with_check(table: pa.Table) -> pa.Table:
    """Return a table of labels with the column `check`."""
    digests, of_row = _by_value(table["label"], _digest)
    letters, letter_of_row = _by_value(table["status"], lambda status: status[:1])
    checks = arrow.from_strings(letter + digest for letter in letters for digest in digests)
    return table.append_column(CHECK, arrow.named(letter_of_row * len(digests) + of_row, checks))


def find_edits(sheet: Sheet, label: str) -> Edits:
    """Compare the labels and statuses of an earlier output with what it says was written."""
    labels, status = sheet.text(label), statuses(sheet)
    if not (column := sheet.find(CHECK)) or not arrow.matches(sheet.text(column)[:100], _CHECK_FORM).any():
        return _contradictions(sheet, labels, status)
    checks = pc.utf8_lower(pc.utf8_trim_whitespace(sheet.text(column)))
    digests, of_row = _by_value(labels, _digest)
    expected = arrow.from_strings(digests).take(arrow.from_numpy(of_row))
    return Edits(
        relabelled=arrow.to_numpy(pc.not_equal(pc.utf8_slice_codeunits(checks, 1), expected)),
        confirmed=arrow.to_numpy(pc.not_equal(*(pc.utf8_slice_codeunits(text, 0, 1) for text in (checks, status)))),
        doubtful=np.zeros(len(sheet), bool),
    )


def statuses(sheet: Sheet) -> pa.Array:
    names, of_row = _by_value(sheet.columns[sheet.find("status") or "status"], lambda name: name.strip().lower())
    return arrow.from_strings(names).take(arrow.from_numpy(of_row))


def _contradictions(sheet: Sheet, labels: pa.Array, status: pa.Array) -> Edits:
    is_seed, is_inferred, is_unreached = (
        arrow.matches(status, f"^{name}$") for name in ("seed", "inferred", "unreached")
    )
    is_blank = arrow.is_blank(labels)
    relabelled = is_blank != is_unreached
    confirmed = ~(is_seed | is_inferred | is_unreached)
    if column := sheet.find("round"):
        confirmed |= is_seed & ~arrow.matches(sheet.text(column), r"^0(\.0)?$")
    elif sheet.find("label_2"):  # `predict` writes no rounds, and no seeds.
        confirmed |= is_seed

    runners_up = [sheet.text(column) for name in ("label_2", "label_3") if (column := sheet.find(name))]
    for other in runners_up:
        relabelled |= ~is_blank & arrow.to_numpy(pc.equal(other, labels))
    doubtful = np.zeros(len(sheet), bool)
    seeded = labels.filter(arrow.from_numpy(is_seed)).unique()
    if runners_up and len(seeded) > 1:
        classes = pa.concat_arrays([seeded, *(other.unique() for other in runners_up)])
        doubtful = is_inferred & ~is_blank & ~arrow.to_numpy(pc.is_in(labels, value_set=classes))
    return Edits(relabelled, confirmed, doubtful)


def _by_value(column: arrow.Column, change: Callable[[str], str]) -> tuple[list[str], np.ndarray]:
    """Return a function of each distinct value of a column, and each row's place among them."""
    column = arrow.whole(column)
    encoded = column if pa.types.is_dictionary(column.type) else arrow.to_text(column).dictionary_encode()
    values = [*arrow.to_text(encoded.dictionary).to_pylist(), ""]
    return list(map(change, values)), arrow.to_numpy(encoded.indices.cast(pa.int64()), len(values) - 1)


def _digest(label: str) -> str:
    """Spreadsheets and pandas respell `007`, `1` and `true` when they save, which is no correction."""
    label = label.strip()
    with suppress(ValueError):
        label = repr(float(label))
    if label.casefold() in ("true", "false"):
        label = label.casefold()
    return f"{zlib.crc32(label.encode()) & 0xFFFFFF:06x}"
