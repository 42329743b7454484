"""What each column of a table of features is taken for, and the lines that say so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import pyarrow as pa

from dist_smmcl.errors import InputError
from dist_smmcl.io.formats.matrices import is_embedding, is_numeric
from dist_smmcl.io.formats.tables import Table
from dist_smmcl.io.ids import is_index_column
from dist_smmcl.io.locations import Spec, listed, quoted

LABEL_COLUMNS = ("label", "labels", "class")
BESIDE = "beside embeddings"


class Kind(StrEnum):
    """How columns become a view. Each column of embeddings is a view, and all columns of numbers are one."""

    EMBEDDING = "embedding"
    NUMBERS = "numbers"


@dataclass(frozen=True)
class Roles:
    """Every column of a table is its key, a feature of some kind, or left out for a reason."""

    key: str | None
    kinds: dict[str, Kind]
    left_out: dict[str, str]

    def of_kind(self, kind: Kind) -> list[str]:
        return [name for name, own in self.kinds.items() if own == kind]


def assign_roles(spec: Spec, table: Table, key: str | None, row_numbers: Sequence[str] = ()) -> Roles:
    chosen, excluded = spec.chosen(table.names), spec.excluded(table.names)
    named = set(spec.selector)
    has_embeddings = any(is_embedding(kind) for name, kind in table.types.items() if name not in excluded)

    def reason_against(name: str) -> str:
        if name in excluded:
            return "as asked"
        if chosen and name not in chosen_names:
            return "as not selected"
        if name in named:
            return ""
        if reason := reason_by_name(name):
            return reason
        if name == table.index or name in row_numbers:
            return "as a row index"
        if name in table.partitions:
            return "as partition keys"
        return BESIDE if has_embeddings and not chosen and not is_embedding(table.types[name]) else ""

    chosen_names = set(chosen)
    reasons = {name: reason_against(name) for name in table.names if name != key}
    features = [name for name in chosen or table.names if reasons.get(name) == ""]
    if not features:
        raise InputError(f"{spec.origin}: has no feature columns, only {listed(table.names)}. Is it the seeds table?")
    kinds = {name: _kind(table, name) for name in features}
    return Roles(key, kinds, {name: reason for name, reason in reasons.items() if reason})


def reason_by_name(name: str) -> str:
    """Return why a column of this name is no feature unless it is asked for, or ''."""
    if name.casefold() in (*LABEL_COLUMNS, "audit"):
        return "as labels"
    return "as a row index" if is_index_column(name) or name.casefold() == "id" else ""


def describe_key(key: str | None) -> str:
    if key is None:
        return "no ids"
    return "ids from the saved row index" if is_index_column(key) else f"ids from {quoted(key)}"


def describe_left_out(left_out: Mapping[str, str], used: Sequence[str]) -> list[str]:
    """Return a line for each reason, with a selector that takes its first column besides those that are `used`."""
    lines = []
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name, own in left_out.items() if own == reason]
        selector = ",".join([*(used if len(used) <= 3 else ["*"]), names[0]])
        is_usable = names[0] and len(selector) < 80 and reason not in ("as asked", "as not selected")
        lines.append(f"left out {reason}: {listed(names, 4)}" + (f" (to use one: #{selector})" if is_usable else ""))
    return lines


def _kind(table: Table, name: str) -> Kind:
    kind = table.types[name]
    if is_embedding(kind):
        return Kind.EMBEDDING
    if is_numeric(kind) or table.is_text or name in table.partitions:
        return Kind.NUMBERS
    holds = "no values" if pa.types.is_null(kind) else f"{str(kind)[:60]}, not numbers"
    raise InputError(
        f"{table.origin}: column {quoted(name)} holds {holds}. Leave it out by adding '#-{name}' to the path; or, if "
        f"it names the rows, give --id {name}."
    )
