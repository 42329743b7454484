"""Columns of typed numbers, with a decimal point or a decimal comma."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.sheets import Place, Sheet
from dist_smmcl.io.quoting import quoted

MISSING = r"(?i)^(|na|n/a|#n/a|null|none)$"
NUMBER = r"(?i)^[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"


class NotNumbers(InputError):
    """A table is not just complete numbers."""


class NumberParser:
    """Parses the batches of one table.

    A comma is a decimal mark if no number has a point, and some comma cannot be separating thousands.
    """

    def __init__(self) -> None:
        self._first_comma: Callable[[], str] | None = None
        self._has_decimal_comma = self._has_point = False

    def parse(self, sheet: Sheet, names: Sequence[str]) -> np.ndarray:
        """Return columns as a float64 matrix, with NaN for empty cells."""
        matrix = np.empty((len(sheet), len(names)))
        for number, name in enumerate(names):
            try:
                column = sheet.columns[name].cast(pa.float64())
            except pa.ArrowInvalid, pa.ArrowNotImplementedError:
                text = _tidied(sheet, name)
                self._note_commas(sheet.place, name, text)
                column = pc.replace_substring(text, ",", ".").cast(pa.float64())
            matrix[:, number] = arrow.to_numpy(column, np.nan)
            self._has_point = self._has_point or _has_point(sheet.text(name))
        return matrix

    def finish(self) -> None:
        """Refuse the table if its commas can be read in two ways."""
        if self._first_comma is not None and (self._has_point or not self._has_decimal_comma):
            raise InputError(
                f"{self._first_comma()} could mark decimals or thousands. "
                "Save all numbers with a decimal point and no thousands separator."
            )

    def _note_commas(self, place: Place, name: str, text: pa.Array) -> None:
        if (commas := arrow.matches(text, ",")).any():
            self._has_decimal_comma |= bool((commas & ~arrow.matches(text, _THOUSANDS)).any())
            if self._first_comma is None:
                row = int(commas.argmax())
                self._first_comma = lambda: f"{place(row)}, column {name!r}: the comma in {text[row].as_py()!r}"


def read_numbers(sheet: Sheet, names: Sequence[str]) -> np.ndarray:
    """Return columns as a float64 matrix, with NaN for empty cells."""
    parser = NumberParser()
    matrix = parser.parse(sheet, names)
    parser.finish()
    return matrix


def _has_point(text: pa.Array) -> bool:
    """Search the bytes of all cells at once, which is many times faster than cell by cell."""
    _, offsets, data = text.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[text.offset, text.offset + len(text)]]
    return data is not None and b"." in data[start:stop].to_pybytes()


def _tidied(sheet: Sheet, name: str) -> pa.Array:
    text = pc.replace_substring(pc.utf8_trim_whitespace(sheet.text(name)), "−", "-")
    text = pc.if_else(pc.match_substring_regex(text, MISSING), arrow.from_strings(["nan"])[0], text)
    text = pc.replace_substring_regex(pc.replace_substring_regex(text, "(?i)^true$", "1"), "(?i)^false$", "0")
    if not (is_number := arrow.matches(text, NUMBER)).all():
        row = int(is_number.argmin())
        raise NotNumbers(
            f"{sheet.place(row)}, column {name!r}: {quoted(text[row].as_py())} is not a plain number. Correct it; or "
            f"leave the column out by adding '#-{name}' to the path; or add '#{name}:category'; "
            f"or, if it names the rows, give --id {name}."
        )
    return text
