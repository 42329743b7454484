"""Which existing files an output may replace. Labels that a person typed are never among them."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase

import numpy as np

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.edits import CHECK, EVIDENCE, added_columns, find_edits, is_labels_table
from dist_smmcl.io.failures import reading
from dist_smmcl.io.formats.opening import open_table
from dist_smmcl.io.formats.sheets import Sheet, concatenated
from dist_smmcl.io.formats.tables import Table
from dist_smmcl.io.ids import as_ids
from dist_smmcl.io.locations import Location
from dist_smmcl.io.output import check_target, is_parts, part_name
from dist_smmcl.io.quoting import listed
from dist_smmcl.io.seed_files import read_entries, read_files
from dist_smmcl.io.specs import Spec

HEAD_BYTES = 4096


def check_output(out: str, inputs: list[str]) -> None:
    """Refuse a table of labels that cannot be written, or that would replace an input or a table of seeds.

    An earlier output that has been edited is replaced only if the `inputs` hold the labels that were typed into it.
    """
    words = _checked_words(out, inputs)
    if words & {"label", "labels", "class"} and not {"confidence", "status"} <= words:
        raise InputError(f"{Location.of(out).origin} looks like seeds, which would be lost. Give --out another name.")
    if {"label", "confidence", "status"} <= words:
        _refuse_edits(Location.of(out), inputs)


def _refuse_edits(location: Location, inputs: list[str]) -> None:
    remedy = "Move it to another name, and give that as --labels to use its corrections; or delete it."
    try:
        with reading(location.origin):
            table = open_table(Spec(None, location, ()))
            edited = _edited_rows(table) if is_labels_table(table.names) and "id" in table.names else None
    except InputError:
        edited = None
    if edited is None:
        raise InputError(f"{location.origin} has been changed since it was written, and would be lost. {remedy}")
    if added := added_columns(table.names):
        raise InputError(f"{location.origin} has been given the columns {listed(added)}, which would be lost. {remedy}")
    pairs = list(zip(as_ids(edited.columns["id"]).to_pylist(), edited.text("label").to_pylist(), strict=True))
    unread = set(pairs)
    for argument in reversed(inputs):
        with suppress(InputError):  # The views are among the inputs.
            for file in read_files([argument], None) if unread else []:
                keys = arrow.to_text(arrow.from_numpy(file.keys)) if isinstance(file.keys, np.ndarray) else file.keys
                unread -= set(zip(keys.to_pylist(), file.labels.to_pylist(), strict=True))
    if unread:
        first = next(row for row, pair in enumerate(pairs) if pair in unread)
        raise InputError(
            f"{location.origin} has been edited: {len(unread):,} typed labels are not among the seeds and would be "
            f"lost, the first at {edited.place(first)}. {remedy}"
        )


def _edited_rows(table: Table) -> Sheet:
    """Return the rows of an earlier output whose label was typed or confirmed."""
    evidence = ["status", CHECK] if CHECK in table.names else [name for name in EVIDENCE if name in table.names]
    names = ["id", "label", *evidence]
    pieces = []
    for sheet in table.batches(names) if CHECK in table.names else [table.sheet(names)]:
        edits = find_edits(sheet, "label")
        is_edited = np.logical_or.reduce([edits.relabelled, edits.confirmed, edits.doubtful])
        pieces.append(sheet.keep(is_edited & ~arrow.is_blank(sheet.text("label"))))
    return concatenated(pieces)


def check_listing(out: str, inputs: list[str], own_column: str) -> None:
    """Let a list for people to work on replace only an earlier one, which has `own_column`, and only if unlabelled."""
    words, origin = _checked_words(out, inputs), Location.of(out).origin
    if words and own_column not in words:
        raise InputError(f"{origin} is not an earlier output of this command, so it is kept. Give --out another name.")
    if own_column == "guess" and words:
        try:
            entries = read_entries(Spec(None, Location.of(out), ()), None)
        except InputError:
            raise InputError(f"{origin} has been edited, and would be lost. Give --out another name.") from None
        if labelled := len(entries.labels) + len(entries.bad):
            raise InputError(f"{origin} has {labelled:,} labels, which would be lost. Give --out another name.")


def _checked_words(out: str, inputs: list[str]) -> set[str]:
    """Return the words at the top of the file that `out` names, which include its columns, if there is one."""
    check_target(out)
    location = Location.of(out)
    if any(_covers(Spec.parse(spec).location, location) for spec in inputs):
        raise InputError(f"{location.origin} is also an input, and would be lost. Give --out another name.")
    with reading(location.origin):
        if not location.exists():
            return set()
        if location.is_folder():  # `check_target` has seen to it that a folder is empty, or our own.
            is_filled = location.child(part_name(0) if is_parts(out) else "zarr.json").exists()
            return set(open_table(Spec(None, location, ())).names) if is_filled else set()
        with location.open() as file:
            head = file.read(HEAD_BYTES)
        if head.startswith(b"PAR1"):
            from dist_smmcl.io.formats.parquet import ParquetTable

            return {name.casefold() for name in ParquetTable(location).names}
    # The file may be in any encoding that a spreadsheet saves, and the columns looked for are ASCII.
    return {word.decode() for word in re.findall(rb"[a-z_0-9]+", head.replace(b"\0", b"").lower())}


def _covers(source: Location, target: Location) -> bool:
    """Whether reading `source` would read `target` too, now or once it is written."""
    if not source.is_pattern:
        return source.resolved().rstrip("/") == target.resolved().rstrip("/")
    pattern, path = source.resolved(), target.resolved()
    return fnmatchcase(path, pattern) and ("**" in pattern or pattern.count("/") == path.count("/"))
