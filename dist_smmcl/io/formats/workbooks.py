"""An xlsx workbook as a table of text, as its user sees it."""

from itertools import chain
from typing import Any

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.formulas import unprotect
from dist_smmcl.io.formats.layout import SAMPLE_LINES, find_start, settle_header
from dist_smmcl.io.formats.sheets import Sheet, column_places, empty_file
from dist_smmcl.io.formats.tables import TextTable
from dist_smmcl.io.locations import Location


def open_workbook(location: Location, header: bool | None = None) -> TextTable:
    import openpyxl

    with location.open() as file:
        book = openpyxl.load_workbook(file, data_only=True)
        formulas = openpyxl.load_workbook(file)
    for page in book.worksheets:
        for cell in chain.from_iterable(page.iter_rows()):
            # A formula's result is saved by spreadsheets, but not by scripts.
            if cell.value is None and cell.data_type == "n" and formulas[page.title][cell.coordinate].data_type == "f":
                raise InputError(
                    f"{location.origin}, cell {cell.coordinate}: is a formula that was never calculated. "
                    "Open and save the file in a spreadsheet, or store the cell as text."
                )
    pages = [[[_shown(cell) for cell in row] for row in page.iter_rows()] for page in book.worksheets]
    pages = [rows for rows in pages if any(map(any, rows))]
    if not pages:
        raise empty_file(location.origin)
    tables = [rows for rows in pages if any(cell.strip().casefold() == "id" for row in rows[:10] for cell in row)]
    if len(tables or pages) > 1:
        raise InputError(f"{location.origin}: several sheets hold a table. Save the one to use in a file of its own.")
    rows = (tables or pages)[0]
    used = [number for number in range(len(rows[0])) if any(row[number] for row in rows)]
    rows = [[row[number] for number in used] for row in rows]
    start, has_header = find_start(rows[:SAMPLE_LINES])
    has_header = settle_header(location.origin, rows[start:SAMPLE_LINES], has_header, header)
    first = start + has_header
    columns = [unprotect(arrow.from_strings(row[number] for row in rows[first:])) for number in range(len(used))]
    places = column_places(location.origin, rows[start] if has_header else None, columns)
    named = {name: columns[number] for name, number in places.items()}
    return TextTable(Sheet(location.origin, named, has_header, lambda row: f"{location.origin}, row {first + row + 1}"))


def _shown(cell: Any) -> str:
    """Return a cell's value as text. The number 7 in the format `000` is `007`, as the user sees it."""
    if isinstance(cell.value, int) and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)
