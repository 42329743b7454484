"""Finds the delimiter and the header among the first rows of a table that a person saved."""

import csv
import re
from collections import Counter
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]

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


def _is_decimal(cell: str) -> bool:
    return is_number(cell) and not set(cell).isdisjoint(".,")


def _is_familiar(row: Sequence[str]) -> bool:
    return any(cell.strip().casefold() in _KNOWN_NAMES for cell in row)


def _usual_width(rows: Rows) -> int:
    widths = Counter(len(row) for row in rows if row)
    return max(widths, key=lambda width: (widths[width], width), default=0)
