"""Columns of typed numbers, with a decimal point or a decimal comma."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.sheets import Sheet

_MISSING = r"(?i)^(|na|n/a|#n/a|null|none)$"
_NUMBER = r"(?i)^[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"


def read_numbers(sheet: Sheet, names: Sequence[str]) -> np.ndarray:
    """Return columns as a float64 matrix, with NaN for empty cells."""
    matrix = np.empty((len(sheet), len(names)))
    untidy = {}
    for number, name in enumerate(names):
        try:
            matrix[:, number] = arrow.to_numpy(sheet.columns[name].cast(pa.float64()), np.nan)
        except pa.ArrowInvalid:
            untidy[number] = _tidied(sheet, name)
    _check_commas(sheet, names, untidy)
    for number, text in untidy.items():
        matrix[:, number] = arrow.to_numpy(pc.replace_substring(text, ",", ".").cast(pa.float64()))
    return matrix


def _tidied(sheet: Sheet, name: str) -> pa.Array:
    text = pc.replace_substring(pc.utf8_trim_whitespace(sheet.text(name)), "−", "-")
    text = pc.if_else(pc.match_substring_regex(text, _MISSING), arrow.from_strings(["nan"])[0], text)
    text = pc.replace_substring_regex(pc.replace_substring_regex(text, "(?i)^true$", "1"), "(?i)^false$", "0")
    if not (is_number := arrow.matches(text, _NUMBER)).all():
        row = int(is_number.argmin())
        raise InputError(
            f"{sheet.place(row)}, column {name!r}: {text[row].as_py()!r} is not a plain number. Correct it; or, if the "
            f"column is not a feature, call it 'id' or leave it out by adding '#-{name}' to the path."
        )
    return text


def _check_commas(sheet: Sheet, names: Sequence[str], untidy: dict[int, pa.Array]) -> None:
    """A comma is a decimal mark if no number has a point, and some comma cannot be separating thousands."""
    commas = {number: mask for number, text in untidy.items() if (mask := arrow.matches(text, ",")).any()}
    if not commas:
        return
    is_decimal = any((mask & ~arrow.matches(untidy[number], _THOUSANDS)).any() for number, mask in commas.items())
    if is_decimal and not any(arrow.matches(sheet.text(name), r"\.").any() for name in names):
        return
    number, mask = next(iter(commas.items()))
    row = int(mask.argmax())
    raise InputError(
        f"{sheet.place(row)}, column {names[number]!r}: the comma in {untidy[number][row].as_py()!r} could mark "
        "decimals or thousands. Save all numbers with a decimal point and no thousands separator."
    )
