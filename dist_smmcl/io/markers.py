"""Which values of a column of labels mean that a row has none."""

import re
from collections.abc import Mapping

from dist_smmcl.errors import InputError

_USUAL_NUMBERS = (-1, -99, -100, -999, -9999, 255)
_USUAL_WORDS = re.compile(r"[?.-]|None|<NA>|\\N|(?i:n/?a|nan|null|unlabell?ed|unknown)")
_ERROR_CELL = re.compile(r"#(N/A|NV|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!|CALC!)")


def find_markers(counts: Mapping[str, int], lines: int, size: int) -> list[str]:
    """Return the labels that mean unlabelled, given how often each stands in a table of `lines` for `size` rows.

    A spreadsheet's error is never a class. A usual marker is none if it fills most of a column that lists every row,
    unless that would leave one class, as with labels of -1 and 1.
    """
    errors = [name for name in counts if _ERROR_CELL.fullmatch(name)]
    marker, others = _commonest_marker({name: count for name, count in counts.items() if name not in errors})
    if marker is not None and lines >= size and 2 * counts[marker] > lines and len(others) > 1:
        return [*errors, marker]
    return errors


def refuse_doubtful_marker(origin: str, counts: Mapping[str, int], lines: int, size: int) -> None:
    """Stop at a usual marker that is too rare to be sure of, and yet dwarfs every class."""
    marker, others = _commonest_marker(counts)
    if marker is None or len(others) < 2 or counts[marker] < max(3 * max(others), 20):
        return
    if 2 * lines >= size or counts[marker] > 0.9 * lines:
        raise InputError(
            f"{origin}: {marker!r}, on {counts[marker]:,} of its {lines:,} rows, is either a class or the mark of "
            f"unlabelled rows. For the mark give --unlabelled={marker}; for a class give --unlabelled ''."
        )


def usual_markers(names: list[str]) -> list[str]:
    return [name for name in names if _USUAL_WORDS.fullmatch(name.strip()) or as_number(name) in _USUAL_NUMBERS]


def as_number(name: str) -> float | None:
    """Return the number that a label spells in any notation, such as `-1.0` or `-1.000e+00`."""
    try:
        return float(name)
    except ValueError:
        return None


def _commonest_marker(counts: Mapping[str, int]) -> tuple[str | None, list[int]]:
    marker = max(usual_markers(list(counts)), key=counts.__getitem__, default=None)
    return marker, [count for name, count in counts.items() if name != marker]
