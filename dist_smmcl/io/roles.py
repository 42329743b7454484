"""What each column of a table of features is taken for, and the lines that say so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dist_smmcl.errors import InputError
from dist_smmcl.io.formats.matrices import is_embedding
from dist_smmcl.io.formats.tables import Table
from dist_smmcl.io.ids import is_index_column
from dist_smmcl.io.kinds import Kind, is_scalar
from dist_smmcl.io.quoting import listed, quoted
from dist_smmcl.io.specs import Spec

LABEL_COLUMNS = ("label", "labels", "class")
BESIDE = "beside embeddings"


@dataclass(frozen=True)
class Roles:
    """Every column of a table is its key, a feature of some kind, or left out for a reason."""

    key: str | None
    embeddings: list[str]
    """Each is a view."""
    scalars: list[str]
    """Together they are one view of numbers, or else are encoded."""
    told: dict[str, Kind]
    """The kinds that the user gave to some of those."""
    left_out: dict[str, str]


def assign_roles(spec: Spec, table: Table, key: str | None, row_numbers: Sequence[str] = ()) -> Roles:
    chosen, excluded = spec.chosen(table.names), spec.excluded(table.names)
    named = {*spec.selector, *(term for term, _ in spec.kinds)}
    has_embeddings = any(is_embedding(kind) for name, kind in table.types.items() if name not in excluded)

    def reason_against(name: str) -> str:
        if name in excluded:
            return "as asked"
        if chosen and name not in chosen_names and name not in named:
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
    reasons = {name: reason_against(name) for name in table.names if name != key or name in dict(spec.kinds)}
    features = [name for name in dict.fromkeys([*chosen, *table.names]) if reasons.get(name) == ""]
    if not features:
        raise InputError(f"{spec.origin}: has no feature columns, only {listed(table.names)}. Is it the seeds table?")
    embeddings = [name for name in features if is_embedding(table.types[name])]
    scalars = [name for name in features if not is_embedding(table.types[name])]
    refuse_unusable(table, scalars)
    told = {name: Kind(kind) for name, kind in spec.told_kinds(table.names).items() if name in scalars}
    return Roles(key, embeddings, scalars, told, {name: reason for name, reason in reasons.items() if reason})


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


def refuse_unusable(table: Table, names: Sequence[str]) -> None:
    """Stop at a column that no encoder takes."""
    for name in names:
        if not is_scalar(table.types[name]):
            raise InputError(
                f"{table.origin}: column {quoted(name)} holds {str(table.types[name])[:60]}, which is no number, date "
                f"or text. Convert it, or leave it out by adding '#-{name}' to the path."
            )
