"""The cells of a table that is not just complete numbers. Encoders turn them into views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.matrices import is_numeric
from dist_smmcl.io.formats.numbers import NumberParser
from dist_smmcl.io.formats.sheets import Place, Sheet
from dist_smmcl.io.kinds import Kind, infer_kind, is_missing
from dist_smmcl.io.locations import Location
from dist_smmcl.io.quoting import listed, quoted, redact
from dist_smmcl.io.values import validate
from dist_smmcl.io.views import View
from dist_smmcl.linalg.row_digests import mix

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_LINES = {
    Kind.NUMBER: "numbers",
    Kind.CATEGORY: "categories",
    Kind.DATE: "dates",
    Kind.TEXT: "text",
    Kind.IMAGE: "images",
    Kind.EMPTY: "left out as empty",
    Kind.NAME: "left out as names of rows",
}


@dataclass(frozen=True)
class Cells:
    """Columns as they came, held whole. As a `Reader` it gives a digest of each cell, by which rows are compared."""

    columns: dict[str, pa.Array] = field(repr=False)
    kinds: dict[str, Kind]
    place: Place
    folder: Location | None = None
    """Where relative paths of images start, if not in the working folder."""
    sparse: bool = False

    @classmethod
    def of(cls, sheet: Sheet, told: Mapping[str, Kind], is_typed: bool, folder: Location | None = None) -> Cells:
        """Return a sheet's columns with the kinds that were `told`, or else inferred. A misfit cell is refused."""
        columns = {name: arrow.whole(column) for name, column in sheet.columns.items()}
        kinds = {name: told.get(name) or infer_kind(name, column, is_typed) for name, column in columns.items()}
        cells = cls(columns, kinds, sheet.place, folder)
        cells.converted({name: kind for name, kind in kinds.items() if kind in (Kind.NUMBER, Kind.DATE, Kind.IMAGE)})
        return cells

    @classmethod
    def of_numbers(cls, view: View) -> Cells:
        """Return a view of numbers as cells. A batch of a raw table may happen to have nothing else."""
        values, present = view.read(0, view.shape[0])
        matrix = values if isinstance(values, np.ndarray) else values.toarray()
        names = view.columns or [str(number) for number in range(matrix.shape[1])]
        columns = {name: arrow.unless(matrix[:, number], ~present) for number, name in enumerate(names)}
        return cls(columns, dict.fromkeys(names, Kind.NUMBER), lambda row: f"{view.origin}, row {row}")

    @property
    def shape(self) -> tuple[int, int]:
        return len(next(iter(self.columns.values()))), len(self.columns)

    def read(self, start: int, stop: int) -> np.ndarray:
        digests = [cell_digests(arrow.to_text(column[start:stop])) for column in self.columns.values()]
        return (np.column_stack(digests) >> 11) * 2.0**-53

    def part(self, start: int, stop: int) -> Cells:
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return replace(self, columns=columns, place=lambda row: self.place(start + row))

    def take(self, rows: np.ndarray) -> Cells:
        columns = {name: column.take(arrow.from_numpy(rows)) for name, column in self.columns.items()}
        return replace(self, columns=columns, place=lambda row: self.place(int(rows[row])))

    def renamed(self, names: Mapping[str, str]) -> Cells:
        """Return the columns that are the keys of `names`, in that order and under its values."""
        columns = {new: self.columns[old] for old, new in names.items()}
        return replace(self, columns=columns, kinds={new: self.kinds[old] for old, new in names.items()})

    def of_kind(self, *kinds: Kind) -> list[str]:
        return [name for name, own in self.kinds.items() if own in kinds]

    def describe(self) -> list[str]:
        return [f"{line}: {listed(names, 12)}" for kind, line in _LINES.items() if (names := self.of_kind(kind))]

    def converted(self, kinds: Mapping[str, Kind]) -> pa.Table:
        """Return columns in one form for each kind, whatever their format was.

        Numbers, and dates as seconds, are doubles with NaN in the gaps. The rest is text, which is empty there.
        """
        parser, columns = NumberParser(), {}
        for name, kind in kinds.items():
            match kind:
                case Kind.NUMBER:
                    columns[name] = arrow.from_numpy(self._numbers(name, parser))
                case Kind.DATE:
                    columns[name] = arrow.from_numpy(self._seconds(name))
                case Kind.CATEGORY:
                    columns[name] = _categories(self._text(name))
                case Kind.IMAGE:
                    columns[name] = self._paths(name)
                case _:
                    columns[name] = self._text(name)
        parser.finish()
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def _text(self, name: str) -> pa.Array:
        return pc.utf8_trim_whitespace(arrow.to_text(self.columns[name]))

    def _filled(self, name: str) -> pa.Array:
        """Return the text with nulls for the usual marks of a gap."""
        text = self._text(name)
        return text.take(arrow.unless(np.arange(len(text)), is_missing(text)))

    def _numbers(self, name: str, parser: NumberParser) -> np.ndarray:
        column = self.columns[name]
        if pa.types.is_duration(column.type):
            return _as_seconds(column)
        if is_numeric(column.type):
            values = arrow.to_numpy(column.cast(pa.float64(), safe=False), np.nan)[:, None]
        else:
            values = parser.parse(Sheet("", {name: self._filled(name)}, True, self.place), [name])
        validate(values, lambda row, _: f"{self.place(row)}, column {name!r}")
        return values[:, 0]

    def _seconds(self, name: str) -> np.ndarray:
        column = self.columns[name]
        if pa.types.is_timestamp(column.type):
            return _as_seconds(column)
        import pandas as pd

        text = self._filled(name)
        moments = pd.to_datetime(text.to_pandas(), errors="coerce", utc=True, format="ISO8601")
        if (bad := moments.isna().to_numpy() & arrow.to_numpy(text.is_valid())).any():
            row = int(bad.argmax())
            raise InputError(
                f"{self.place(row)}, column {name!r}: {quoted(text[row].as_py())} is not a date such as 2026-12-31. "
                f"Correct it, or add '#{name}:category' or '#-{name}' to the path."
            )
        return _as_seconds(arrow.whole(pa.array(moments)))

    def _paths(self, name: str) -> pa.Array:
        paths = self._text(name)
        if (is_url := arrow.matches(paths, "://")).any():
            row = int(is_url.argmax())
            raise InputError(
                f"{self.place(row)}, column {name!r}: {quoted(redact(paths[row].as_py()))} is a URL, and those in "
                f"cells are not fetched. Download the images and give their paths, or add '#-{name}' or "
                f"'#{name}:text' to the path."
            )
        names, folder = paths.to_pylist(), self.folder or Location.of(".")
        if not folder.is_local:
            return arrow.from_strings(path and folder.child(path).path for path in names)
        first = next(filter(None, names), "")
        start = Path.cwd() if not Path(folder.path, first).exists() and Path(first).exists() else Path(folder.path)
        return arrow.from_strings(path and str(start / path) for path in names)


def cells_of(view: View) -> Cells | None:
    """Return a view's cells, if it has yet to be encoded."""
    return view.reader if isinstance(view.reader, Cells) else None


def cell_digests(column: pa.Array) -> np.ndarray:
    """Return a 64-bit digest of each double or text."""
    if pa.types.is_floating(column.type):
        values = arrow.to_numpy(column)
        return mix(np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64))
    encoded = column.dictionary_encode()
    digests = [xxhash.xxh3_64_intdigest(text.encode()) for text in encoded.dictionary.to_pylist()]
    return np.array(digests, np.uint64)[arrow.to_numpy(encoded.indices)]


def has_gaps(matrix: np.ndarray) -> bool:
    """Whether some row has both numbers and NaN. One of nothing but NaN lacks the view."""
    if matrix.dtype.kind != "f":
        return False
    gaps = np.isnan(matrix)
    return bool(gaps.any() and (gaps.any(axis=1) & ~gaps.all(axis=1)).any())


def blank_rows(columns: Sequence[pa.Array]) -> np.ndarray:
    """Return a mask of the rows in which every cell is empty."""
    blank = np.ones(len(columns[0]), bool)
    for column in columns:
        if blank.any():
            blank &= arrow.is_blank(arrow.to_text(column))
    return blank


def _as_seconds(column: pa.Array) -> np.ndarray:
    return arrow.to_numpy(column.cast(pa.int64()).cast(pa.float64(), safe=False), np.nan) * _SECONDS[column.type.unit]


def _categories(text: pa.Array) -> pa.Array:
    """Spell numbers and truth values in one way, so that a batch in which they were parsed has the same categories."""
    encoded = text.dictionary_encode()
    names = encoded.dictionary
    for pattern, spelling in (r"^0*(\d+)(\.0*)?$", r"\1"), ("(?i)^true$", "1"), ("(?i)^false$", "0"):
        names = pc.replace_substring_regex(names, pattern, spelling)
    return names.take(encoded.indices)
