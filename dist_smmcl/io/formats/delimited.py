"""CSV and TSV files as tables of text, exactly as typed, parsed a block of lines at a time."""

import csv
import gzip
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.formulas import unprotect
from dist_smmcl.io.formats.layout import SAMPLE_LINES, find_delimiter, find_start, lacks_corner, settle_header
from dist_smmcl.io.formats.sheets import Sheet, column_places, empty_file
from dist_smmcl.io.formats.tables import Table
from dist_smmcl.io.locations import Location

_BLOCK_CHARACTERS = 2**24


class DelimitedTable(Table):
    is_text = True

    def __init__(self, location: Location, header: bool | None = None) -> None:
        self.origin, self._location = location.origin, location
        with self._open() as text:
            lines = list(islice(text, SAMPLE_LINES))
        if not "".join(lines).strip():
            raise empty_file(self.origin)
        if "\0" in lines[0]:
            raise InputError(f"{self.origin}: this is not UTF-8 text. Save the file as 'CSV UTF-8'.")
        csv.field_size_limit(2**31 - 1)  # To a wrong delimiter, a wide table's whole line is one cell.
        self._delimiter = find_delimiter(lines)
        names, self._first_line, self._width = self._layout(list(csv.reader(lines, delimiter=self._delimiter)), header)
        self.has_header = names is not None
        self._is_spaced = names is not None and any(name != name.strip() for name in names)  # Typed as `id, label`.

        blocks = self._blocks()
        self._first_block = self._parse(next(blocks), 0)
        self._is_short = next(blocks, None) is None
        self._places = column_places(self.origin, names, self._first_block.columns)
        self.types = dict.fromkeys(self._places, pa.large_string())

    def batches(self, names: Sequence[str]) -> Iterator[Sheet]:
        yield self._sheet(self._first_block, names, 0)
        if self._is_short:
            return
        start = len(self._first_block)
        for block in islice(self._blocks(), 1, None):
            table = self._parse(block, start)
            for number in set(range(self._width)) - set(self._places.values()):
                if not (blank := arrow.is_blank(table.column(number))).all():
                    place = self._place(start + int(blank.argmin()))
                    raise InputError(f"{place}: column {number + 1} has a value but no name. Name or remove it.")
            yield self._sheet(table, names, start)
            start += len(table)

    def _layout(self, rows: list[list[str]], header: bool | None) -> tuple[list[str] | None, int, int]:
        """Return the header if there is one, the number of lines above the first row, and the number of columns."""
        start, has_header = find_start(rows)
        width, line = len(rows[start]), start if has_header else start - 1
        if line >= 0 and header is not False and lacks_corner(rows[line], rows[line + 1 :], self._delimiter):
            return ["", *rows[line]], line + 1, len(rows[line]) + 1
        if (
            width == 1 and rows[start][0].strip().casefold() != "label"
        ):  # Blank lines above may be rows without a value.
            start, has_header = 0, has_header and start == 0
        has_header = settle_header(self.origin, rows[start:], has_header, header)
        if has_header:
            return rows[start], start + 1, width
        for line, row in enumerate(rows[:start], 1):
            if "".join(row).strip() and not row[0].startswith(("#", "sep=")):
                raise InputError(
                    f"{self.origin}, line {line}: is not a header for the {width} columns below it. Give every "
                    "column a name, and use a decimal point if commas separate the cells."
                )
        return None, start, width

    def _blocks(self) -> Iterator[str]:
        """Yield at least one block of whole lines. None ends between quotes."""
        with self._open() as text:
            for _ in islice(csv.reader(text, delimiter=self._delimiter), self._first_line):
                pass
            block = text.read(_BLOCK_CHARACTERS) or "\n"
            while block:
                pieces = [block, text.readline()]
                quotes = sum(piece.count('"') for piece in pieces)
                while quotes % 2 and pieces[-1]:
                    pieces.append(text.readline())
                    quotes += pieces[-1].count('"')
                yield "".join(pieces)
                block = text.read(_BLOCK_CHARACTERS)

    def _parse(self, block: str, start: int) -> pa.Table:
        # An Arrow thread that still holds a Python object when the interpreter exits aborts the process.
        # So the bytes go into Arrow's own memory, and the parser, which calls back, runs on this thread.
        body, keys = pa.BufferOutputStream(), [str(number) for number in range(self._width)]
        body.write(block.encode())
        size = min(body.tell() + 1, 2**30)
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(body.getvalue()),
                pyarrow.csv.ReadOptions(column_names=keys, block_size=size, use_threads=False),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=self._width > 1,
                    invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
            )
        except pa.ArrowInvalid:
            for line, cells in self._records():
                if cells and len(cells) != self._width:
                    raise InputError(
                        f"{self.origin}, line {line}: has {len(cells)} cells where the table has {self._width}. "
                        f"Complete or remove the line, and put quotes around text that contains {self._delimiter!r}. "
                        "Is the file truncated?"
                    ) from None
            raise
        if len(table) and arrow.matches(table.columns[-1][-1:], r"[\r\n]").any() and block.count('"') % 2:
            row = start + len(table)
            raise InputError(f"{self.origin}: a quote is never closed, in row {row} of the table. Remove it.")
        return table

    def _sheet(self, table: pa.Table, names: Sequence[str], start: int) -> Sheet:
        columns = {name: unprotect(table.column(self._places[name])) for name in names}
        if self._is_spaced:
            columns = {name: pc.utf8_trim(pc.utf8_trim_whitespace(text), '"') for name, text in columns.items()}
        return Sheet(self.origin, columns, self.has_header, lambda row: self._place(start + row))

    def _place(self, row: int) -> str:
        return f"{self.origin}, line {self._line_numbers[row]}"

    @cached_property
    def _line_numbers(self) -> list[int]:
        return [line for line, _ in self._records()]

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Parse the file again, slowly, for the line numbers that only messages need."""
        with self._open() as text:
            reader = csv.reader(text, delimiter=self._delimiter)
            for row in islice(reader, self._first_line, None):
                if self._width == 1 or len(row) > 1 or "".join(row).strip():
                    yield reader.line_num, row

    @contextmanager
    def _open(self) -> Iterator[IO[str]]:
        with self._location.open() as file:
            is_packed = self._location.file_name.lower().endswith(".gz")
            stream: Any = gzip.open(file) if is_packed else file  # noqa: SIM115
            yield io.TextIOWrapper(stream, "utf-8-sig", newline="")
