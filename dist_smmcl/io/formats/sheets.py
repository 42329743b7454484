"""Rows of a table that have been read, and the names of their columns."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import pyarrow as pa

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.formulas import unprotect

type Place = Callable[[int], str]


@dataclass(frozen=True)
class Sheet:
    """Columns by name. Without a header they are called `1`, `2` and so on."""

    origin: str
    columns: dict[str, arrow.Column]
    has_header: bool
    place: Place
    """Names a row as the user would look for it."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def find(self, *names: str) -> str | None:
        """Return the first of `names` that is a column, in whichever case it was typed."""
        return next((column for name in names for column in self.columns if column.casefold() == name), None)

    def text(self, name: str) -> pa.Array:
        return arrow.to_text(self.columns[name])

    def select(self, names: Sequence[str]) -> Sheet:
        return replace(self, columns={name: self.columns[name] for name in names})

    def keep(self, mask: np.ndarray) -> Sheet:
        if mask.all():
            return self
        rows, place = np.flatnonzero(mask), self.place
        columns = {name: column.take(arrow.from_numpy(rows)) for name, column in self.columns.items()}
        return Sheet(self.origin, columns, self.has_header, lambda row: place(int(rows[row])))

    def blank_rows(self) -> np.ndarray:
        blank = np.ones(len(self), bool)
        for name in self.columns:
            if blank.any():
                blank &= arrow.is_blank(self.text(name))
        return blank

    def without_blank_rows(self) -> Sheet:
        return self.keep(~self.blank_rows())


def concatenated(sheets: Sequence[Sheet]) -> Sheet:
    """Return the rows of sheets that have the same columns. A column whose types differ becomes text."""
    if len(sheets) == 1:
        return sheets[0]
    columns = {}
    for name in sheets[0].columns:
        pieces = [arrow.whole(sheet.columns[name]) for sheet in sheets]
        if len({piece.type for piece in pieces}) > 1:
            pieces = [arrow.to_text(piece) for piece in pieces]
        columns[name] = pa.concat_arrays(pieces)
    starts, places = [0, *accumulate(map(len, sheets))], [sheet.place for sheet in sheets]

    def place(row: int) -> str:
        number = bisect_right(starts, row) - 1
        return places[number](row - starts[number])

    return replace(sheets[0], columns=columns, place=place)


def column_places(origin: str, header: Sequence[str] | None, columns: Sequence[arrow.Column]) -> dict[str, int]:
    """Return the number of each column of text by its name. One with neither a name nor values is none."""
    names = [name.strip().strip('"') for name in header] if header else [""] * len(columns)
    names[0] = names[0].removeprefix("# ")  # As `numpy.savetxt` writes a header.
    names = unprotect(arrow.from_strings(names)).to_pylist()
    named = []
    for number, (name, column) in enumerate(zip(names, columns, strict=True)):
        if name or len(columns) == 1 or not arrow.is_blank(column).all():
            is_index = header and number == 0
            named.append((name if name or is_index else str(number + 1), number))
    if not named:
        raise empty_file(origin)
    refuse_repeats(origin, [name for name, _ in named])
    return dict(named)


def refuse_repeats(origin: str, names: Sequence[str]) -> None:
    keys = (name.casefold() if name.casefold() in ("id", "label") else name for name in names)
    for name, count in Counter(keys).items():
        if count > 1:
            raise InputError(f"{origin}: {count} columns are called {name!r}. Rename or remove all but one.")


def empty_file(origin: str) -> InputError:
    return InputError(f"{origin}: the file is empty. Check that it was saved completely.")
