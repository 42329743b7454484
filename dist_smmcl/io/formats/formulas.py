"""Keeps text such as `=1+1` from being run as a formula by a spreadsheet, reversibly."""

import pyarrow as pa
import pyarrow.compute as pc

from dist_smmcl.io.arrow import Column

# Text that only looks protected gains an apostrophe as well, so that removing one is always right.
_FORMULA = r"'*[=+\-@\t\r](?s:.)"
_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def protect(text: Column) -> pa.Array:
    """Put an apostrophe before each cell that a spreadsheet would take for a formula."""
    risky = pc.match_substring_regex(text, f"^{_FORMULA}")
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unprotect(text: Column) -> pa.Array:
    """Undo `protect`."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.if_else(pc.match_substring_regex(text, f"^'{_FORMULA}"), pc.utf8_slice_codeunits(text, 1), text)
