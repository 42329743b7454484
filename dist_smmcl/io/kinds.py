"""What a column of a table can be taken for, and how its cells decide that."""

from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_smmcl.io import arrow
from dist_smmcl.io.formats.matrices import is_numeric
from dist_smmcl.io.formats.numbers import MISSING, NUMBER
from dist_smmcl.io.ids import is_key_name
from dist_smmcl.io.locations import IMAGE_SUFFIXES

_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
_IMAGE = rf"(?i)^[^\n]*\.({'|'.join(suffix[1:] for suffix in IMAGE_SUFFIXES)})$"
_FEW_VALUES = 20
"""So few values that repeat are categories, however long their names are."""
_MOST_WORDS = 3
"""More values that repeat are categories only if their names have no more words than this, on average."""


class Kind(StrEnum):
    """How a column becomes features."""

    EMBEDDING = "embedding"
    NUMBER = "number"
    CATEGORY = "category"
    DATE = "date"
    TEXT = "text"
    IMAGE = "image"
    EMPTY = "empty"
    NAME = "name"
    """Another id, which says nothing about a row."""


def is_scalar(kind: pa.DataType) -> bool:
    """Whether cells of this type can be encoded."""
    kind = getattr(kind, "storage_type", kind)
    is_bytes = pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)
    return not kind.num_fields and not is_bytes


def is_missing(text: pa.Array) -> np.ndarray:
    """Return a mask of the trimmed cells that stand for no number or date."""
    return arrow.matches(text, rf"{MISSING}|^(\?|nan|nat)$")


def infer_kind(name: str, column: pa.Array, is_typed: bool) -> Kind:
    """Return what all of a column's cells suggest. Unless it `is_typed`, it came from a file in which all is text."""
    if column.null_count == len(column):
        return Kind.EMPTY
    if is_numeric(column.type) or pa.types.is_duration(column.type):
        return Kind.NUMBER
    if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
        return Kind.DATE
    values, counts = pc.value_counts(pc.utf8_trim_whitespace(arrow.to_text(column))).flatten()
    filled = ~is_missing(values)
    values, counts = values.filter(arrow.from_numpy(filled)), arrow.to_numpy(counts)[filled]
    if not len(values):
        return Kind.EMPTY

    def share(pattern: str) -> float:
        return float(np.average(arrow.matches(values, pattern), weights=counts))

    repeats = 2 * len(values) <= counts.sum()
    is_few = repeats and len(values) <= _FEW_VALUES
    if share(_IMAGE) > 0.9:
        return Kind.IMAGE
    if pa.types.is_dictionary(column.type) and repeats:
        return Kind.CATEGORY
    # A stray word among numbers or dates is then refused, since it is more often a slip than a category.
    numbers = share(f"{NUMBER}|^(true|false)$")
    if (numbers == 1 and not is_few) if is_typed else numbers > 0.5:
        return Kind.NUMBER
    if share(_DATE) > 0.5:
        return Kind.DATE
    words = 1 + arrow.to_numpy(pc.count_substring_regex(values, r"\s+")).mean()
    if is_few or (repeats and words <= _MOST_WORDS):
        return Kind.CATEGORY
    is_code = words == 1 and counts.max() == 1 and share(r"\d") == 1
    return Kind.NAME if is_code and (is_key_name(name) or share(r"^[^\d]{0,8}[\da-fA-F-]+$") == 1) else Kind.TEXT
