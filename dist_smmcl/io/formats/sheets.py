"""CSV, TSV and xlsx files as tables of text, exactly as typed."""

import csv
import gzip
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.formulas import unprotect
from dist_smmcl.io.formats.layout import find_delimiter, find_start
from dist_smmcl.io.locations import Location

_SAMPLE_LINES = 40


@dataclass(frozen=True)
class Sheet:
    """Columns by name. Without a header they are called `1`, `2` and so on."""

    origin: str
    columns: dict[str, arrow.Column]
    has_header: bool
    place: Callable[[int], str]
    """Names a row as the user would look for it."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def find(self, *names: str) -> str | None:
        """Return the first of `names` that is a column, in whichever case it was typed."""
        return next((column for name in names for column in self.columns if column.casefold() == name), None)

    def text(self, name: str) -> pa.Array:
        return arrow.to_text(self.columns[name])

    def keep(self, mask: np.ndarray) -> Sheet:
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        columns = {name: column.take(arrow.from_numpy(rows)) for name, column in self.columns.items()}
        return Sheet(self.origin, columns, self.has_header, lambda row: self.place(int(rows[row])))

    def without_blank_rows(self) -> Sheet:
        blank = np.ones(len(self), bool)
        for name in self.columns:
            if blank.any():
                blank &= arrow.is_blank(self.text(name))
        return self.keep(~blank)


def read_sheet(location: Location) -> Sheet:
    return _read_xlsx(location) if location.format() == "xlsx" else _read_delimited(location)


def _read_delimited(location: Location) -> Sheet:
    with _open_text(location) as text:
        lines = list(islice(text, _SAMPLE_LINES))
    if not "".join(lines).strip():
        raise _empty(location)
    if "\0" in lines[0]:
        raise InputError(f"{location.origin}: this is not UTF-8 text. Save the file as 'CSV UTF-8'.")
    csv.field_size_limit(2**31 - 1)  # To a wrong delimiter, a wide table's whole line is one cell.
    delimiter = find_delimiter(lines)
    rows = list(csv.reader(lines, delimiter=delimiter))
    start, has_header = find_start(rows)
    width = len(rows[start])
    if width == 1 and rows[start][0].strip().casefold() != "label":  # Blank lines above may be rows without a value.
        start, has_header = 0, has_header and start == 0

    if not has_header:
        for line, row in enumerate(rows[:start], 1):
            if "".join(row).strip() and not row[0].startswith(("#", "sep=")):
                raise InputError(
                    f"{location.origin}, line {line}: is not a header for the {width} columns below it. Give every "
                    "column a name, and use a decimal point if commas separate the cells."
                )

    def records() -> Iterator[tuple[int, list[str]]]:
        """Parse the file again, slowly, for the line numbers that only messages need."""
        with _open_text(location) as text:
            reader = csv.reader(text, delimiter=delimiter)
            for row in islice(reader, start + has_header, None):
                if width == 1 or len(row) > 1 or "".join(row).strip():
                    yield reader.line_num, row

    keys = [str(number) for number in range(width)]
    with _open_text(location) as text:
        for _ in islice(csv.reader(text, delimiter=delimiter), start + has_header):
            pass
        # An Arrow thread that still holds a Python object when the interpreter exits aborts the process.
        # So the bytes go into Arrow's own memory, and the parser, which calls back, runs on this thread.
        body, quotes = pa.BufferOutputStream(), 0
        while piece := text.read(2**22):
            body.write(piece.encode())
            quotes += piece.count('"')
        if not body.tell():
            body.write(b"\n")
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.getvalue()),
            pyarrow.csv.ReadOptions(column_names=keys, block_size=2**24, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=width > 1,
                invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
        )
    except pa.ArrowInvalid:
        for line, row in records():
            if row and len(row) != width:
                raise InputError(
                    f"{location.origin}, line {line}: has {len(row)} cells where the table has {width}. Complete or "
                    f"remove the line, and put quotes around text that contains {delimiter!r}. Is the file truncated?"
                ) from None
        raise
    line_numbers = cache(lambda: [line for line, _ in records()])

    def place(row: int) -> str:
        return f"{location.origin}, line {line_numbers()[row]}"

    if quotes % 2 and len(table) and arrow.matches(table.columns[-1][-1:], r"[\r\n]").any():
        raise InputError(f"{location.origin}: a quote is never closed, in row {len(table)} of the table. Remove it.")
    columns = [unprotect(column) for column in table.columns]
    if has_header and any(name != name.strip() for name in rows[start]):  # Typed as `id, label`.
        columns = [pc.utf8_trim(pc.utf8_trim_whitespace(column), '"') for column in columns]
    return _named(location, rows[start] if has_header else None, columns, place)


@contextmanager
def _open_text(location: Location) -> Iterator[IO[str]]:
    with location.open() as file:
        stream: Any = gzip.open(file) if location.file_name.lower().endswith(".gz") else file  # noqa: SIM115
        yield io.TextIOWrapper(stream, "utf-8-sig", newline="")


def _read_xlsx(location: Location) -> Sheet:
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
        raise _empty(location)
    tables = [rows for rows in pages if any(cell.strip().casefold() == "id" for row in rows[:10] for cell in row)]
    if len(tables or pages) > 1:
        raise InputError(f"{location.origin}: several sheets hold a table. Save the one to use in a file of its own.")
    rows = (tables or pages)[0]
    used = [number for number in range(len(rows[0])) if any(row[number] for row in rows)]
    rows = [[row[number] for number in used] for row in rows]
    start, has_header = find_start(rows[:_SAMPLE_LINES])
    first = start + has_header
    columns = [unprotect(arrow.from_strings(row[number] for row in rows[first:])) for number in range(len(used))]
    header = rows[start] if has_header else None
    return _named(location, header, columns, lambda row: f"{location.origin}, row {first + row + 1}")


def _shown(cell: Any) -> str:
    """Return a cell's value as text. The number 7 in the format `000` is `007`, as the user sees it."""
    if isinstance(cell.value, int) and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)


def _named(
    location: Location, header: Sequence[str] | None, columns: list[arrow.Column], place: Callable[[int], str]
) -> Sheet:
    names = [name.strip().strip('"') for name in header] if header else [""] * len(columns)
    names[0] = names[0].removeprefix("# ")  # As `numpy.savetxt` writes a header.
    named = []
    for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        if name or len(columns) == 1 or not arrow.is_blank(column).all():
            is_index = header and number == 1
            named.append((name if name or is_index else str(number), column))
    if not named:
        raise _empty(location)
    keys = (name.casefold() if name.casefold() in ("id", "label") else name for name, _ in named)
    for name, count in Counter(keys).items():
        if count > 1:
            raise InputError(f"{location.origin}: {count} columns are called {name!r}. Rename or remove all but one.")
    return Sheet(location.origin, dict(named), header is not None, place)


def _empty(location: Location) -> InputError:
    return InputError(f"{location.origin}: the file is empty. Check that it was saved completely.")
