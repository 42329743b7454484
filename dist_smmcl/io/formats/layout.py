"""Finds the delimiter and the header among the first rows of a table that a person saved."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from dist_smmcl.errors import InputError
from dist_smmcl.io.ids import is_key_name

Rows = Sequence[Sequence[str]]
SAMPLE_LINES = 40

# A comma comes late because it may be a decimal mark.
_DELIMITERS = "\t;|,"
_KNOWN_NAMES = {"id", "label", "class", "source", "target"}
_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?|[+-]?inf|nan|na|true|false", re.IGNORECASE)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def find_delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter that reveals a familiar header, or else that splits most lines alike."""
    splits = {delimiter: list(csv.reader(lines, delimiter=delimiter)) for delimiter in _DELIMITERS}
    for delimiter, rows in splits.items():
        if any(len(row) > 1 and _is_familiar(row) for row in rows):
            return delimiter
    for delimiter, rows in splits.items():
        if _usual_width(rows) > 1:
            return delimiter
    cells = lines[-1].split()
    return " " if len(cells) > 1 and all(map(is_number, cells)) else ","


def find_start(rows: Rows) -> tuple[int, bool]:
    """Return the number of rows above the table (titles and blanks), and whether its first row is a header."""
    width = _usual_width(rows)
    for number, row in enumerate(rows):
        if len(row) > 1 and _is_familiar(row):
            return number, True
        if len(row) == width and all(row) and any(map(is_number, row)):
            break
    for number, row in enumerate(rows):
        filled = [cell for cell in row if cell.strip()]
        numbers = sum(map(is_number, filled))
        is_title = len(row) != width or (width > 1 and not "".join(row[1:]).strip())
        if not filled or (is_title and 2 * numbers <= len(filled)):
            continue
        # pandas and R leave the corner above their row index empty.
        is_corner = not row[0].strip() and not any(_is_decimal(below[0]) for below in rows[number:] if below)
        if 2 * numbers < len(filled) or is_corner:
            return number, True
        while number and len(rows[number - 1]) == width and not "".join(rows[number - 1]).strip():
            number -= 1  # With no header above them, rows of empty cells are rows that lack the view.
        return number, False
    return next(number for number, row in enumerate(rows) if row), False


def lacks_corner(header: Sequence[str], below: Rows, delimiter: str) -> bool:
    """Whether a header has no cell above the names of the rows, as R writes it."""
    below = [row for row in below if row]
    if not header or not below or any(len(row) != len(header) + 1 for row in below[:-1] or below):
        return False
    if not all(header) or header[0].startswith(("#", "sep=")) or not any(row[-1].strip() for row in below):
        return False
    if len(header) == 1 and not _is_familiar(header):  # It may be a title.
        return False
    # Unless numbers have points, the extra cell may come from a decimal comma.
    return delimiter != "," or any(_is_decimal(cell) for row in below for cell in row)


def settle_header(origin: str, rows: Rows, has_header: bool, told: bool | None) -> bool:
    """Return whether the first of `rows` is a header, looking closer at one that is mostly numbers."""
    if told is not None:
        return told
    first, below = rows[0], [row for row in rows[1:] if len(row) == len(rows[0]) and all(row)]
    if has_header or not below or not first:
        return has_header
    if len(first) > 1 and _is_name(first[0]) and (is_key_name(first[0]) or all(is_number(row[0]) for row in below)):
        return not any(is_key_name(row[0]) for row in below)
    skipped = int(_is_name(first[0]))
    cells, below = list(first[skipped:]), [row[skipped:] for row in below]
    if cells and cells == [str(number) for number in range(len(cells))]:  # pandas, above unnamed columns
        return len(cells) > 2 or "." in "".join(below[0])
    is_whole = len(set(cells)) == len(cells) > 2 and all(cell.isdecimal() for cell in cells)
    if (is_whole and all(2 * sum(map(_is_decimal, row)) > len(row) for row in below) and len(below) > 2) or (
        _is_scale(cells) and not any(map(_is_scale, below))
    ):
        raise InputError(
            f"{origin}: its first line ({', '.join(first[:3])}, ...) is either a header, such as of wavelengths or "
            "years, or the first row. Add '#header' or '#no-header' to the path."
        )
    return False


def _is_name(cell: str) -> bool:
    return bool(cell.strip()) and not is_number(cell)


def _is_scale(cells: Sequence[str]) -> bool:
    """Whether numbers rise or fall throughout, for longer or more evenly than chance explains."""
    try:
        steps = [after - before for before, after in pairwise(float(cell.replace(",", ".")) for cell in cells)]
    except ValueError:
        return False
    if len(steps) < 3 or not (all(step > 0 for step in steps) or all(step < 0 for step in steps)):
        return False
    return len(steps) > 6 or max(steps) - min(steps) < 0.01 * abs(steps[0])


def _is_decimal(cell: str) -> bool:
    return is_number(cell) and not set(cell).isdisjoint(".,")


def _is_familiar(row: Sequence[str]) -> bool:
    return any(cell.strip().casefold() in _KNOWN_NAMES for cell in row)


def _usual_width(rows: Rows) -> int:
    widths = Counter(len(row) for row in rows if row)
    return max(widths, key=lambda width: (widths[width], width), default=0)
