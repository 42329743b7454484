"""The names of the classes, each with the text that rows are compared with."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dist_smmcl.errors import InputError
from dist_smmcl.io import limits
from dist_smmcl.io.failures import reading
from dist_smmcl.io.formats.opening import open_table
from dist_smmcl.io.keys import column_called
from dist_smmcl.io.quoting import listed, quoted
from dist_smmcl.io.roles import LABEL_COLUMNS
from dist_smmcl.io.specs import Spec

type Entry = tuple[Any, str]
"""A class and its description, which may be empty."""


@dataclass(frozen=True)
class ClassNames:
    origin: str
    classes: np.ndarray
    texts: list[str]

    @property
    def description(self) -> str:
        return f"{self.origin}: {len(self.texts):,} classes ({listed(list(map(str, self.classes.tolist())), 3)})"


def read_class_names(arguments: Sequence[str]) -> ClassNames:
    """Read files of lines `name` or `name: description`, or tables with the columns `label` and `description`."""
    specs, entries = [Spec.parse(argument) for argument in arguments], list[Entry]()
    for spec in specs:
        with reading(spec.origin):
            entries += _lines(spec) if spec.location.file_name.casefold().endswith(".txt") else _table(spec)
    return _checked(", ".join(spec.origin for spec in specs), entries)


def as_class_names(given: Any) -> ClassNames:
    """Take a list of names, or a dict from each class to its description."""
    entries: list[Entry] = []
    if isinstance(given, Mapping):
        entries = list(given.items())
    elif isinstance(given, Iterable) and not isinstance(given, str):
        entries = [(name, name) for name in given]
    if not entries or not all(isinstance(text, str) for _, text in entries):
        raise InputError("class_names must be a list of names, or a dict from each class to its description, as text.")
    if len({isinstance(name, str) for name, _ in entries}) > 1:
        raise InputError("class_names mixes text and numbers as classes. Use one kind.")
    return _checked("class_names", entries)


def _lines(spec: Spec) -> list[Entry]:
    with spec.location.open() as file:
        content = file.read()
    try:
        text = content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except UnicodeError:
        raise InputError(f"{spec.origin}: is not UTF-8 text. Save it as that.") from None
    parts = [re.split(r"\t" if "\t" in line else r":(?:\s|$)", line, maxsplit=1) for line in text.splitlines()]
    return [(name.strip(), "".join(rest)) for name, *rest in parts if "".join([name, *rest]).strip()]


def _table(spec: Spec) -> list[Entry]:
    table = open_table(spec)
    label = next(filter(None, (column_called(name, table.names) for name in (*LABEL_COLUMNS, "name"))), None)
    if label is None:
        raise InputError(
            f"{spec.origin}: has no column 'label', only {listed(table.names)}. Give the columns label,description; "
            "or a .txt file with one class on each line."
        )
    described = column_called("description", table.names)
    sheet = table.sheet([label, *filter(None, [described])]).without_blank_rows()
    return list(zip(sheet.text(label).to_pylist(), sheet.text(described or label).to_pylist(), strict=True))


def _checked(origin: str, entries: list[Entry]) -> ClassNames:
    names = [name for name, _ in entries]
    if len(names) < 2 or "" in names:
        raise InputError(f"{origin}: needs at least two classes, each with a name. Give one on each line.")
    limits.enforce(origin, len(names), limits.MAX_CLASSES, "classes", "Check that these are the classes.")
    texts = [(text.strip() or str(name)).replace("_", " ") for name, text in entries]
    for what, values in ("class", names), ("description", texts):
        ((value, count),) = Counter(values).most_common(1)
        if count > 1:
            raise InputError(f"{origin}: has the {what} {quoted(str(value))} {count} times. Keep one of them.")
    return ClassNames(origin, np.array(names, object if isinstance(names[0], str) else None), texts)
