"""Which existing files an output may replace. Labels that a person typed are never among them."""

import re

from dist_smmcl.errors import InputError
from dist_smmcl.io.locations import Location, Spec, reading
from dist_smmcl.io.output import check_target
from dist_smmcl.io.seed_files import read_entries

HEAD_BYTES = 4096


def check_output(out: str, inputs: list[str]) -> None:
    """Refuse a table of labels that cannot be written, or that would replace an input or a table of seeds."""
    words = _checked_words(out, inputs)
    if words & {"label", "labels", "class"} and not {"confidence", "status"} <= words:
        raise InputError(f"{Location.of(out).origin} looks like seeds, which would be lost. Give --out another name.")


def check_listing(out: str, inputs: list[str], own_column: str) -> None:
    """Let a list for people to work on replace only an earlier one, which has `own_column`, and only if unlabelled."""
    words, origin = _checked_words(out, inputs), Location.of(out).origin
    if words and own_column not in words:
        raise InputError(f"{origin} is not an earlier output of this command, so it is kept. Give --out another name.")
    if own_column == "guess" and words:
        try:
            entries = read_entries(out, None)
        except InputError:
            raise InputError(f"{origin} has been edited, and would be lost. Give --out another name.") from None
        if labelled := len(entries.labels) + len(entries.bad):
            raise InputError(f"{origin} has {labelled:,} labels, which would be lost. Give --out another name.")


def _checked_words(out: str, inputs: list[str]) -> set[str]:
    """Return the words at the top of the file that `out` names, which include its columns, if there is one."""
    check_target(out)
    location = Location.of(out)
    if location.resolved() in [Spec.parse(spec).location.resolved() for spec in inputs]:
        raise InputError(f"{location.origin} is also an input, and would be lost. Give --out another name.")
    filesystem, path = location.filesystem()
    filesystem.invalidate_cache()
    if not filesystem.isfile(path):  # `check_target` has seen to Zarr's folders
        return set()
    with reading(location.origin), location.open() as file:
        head = file.read(HEAD_BYTES)
        if head.startswith(b"PAR1"):
            from dist_smmcl.io.formats.parquet import open_parquet

            return {name.casefold() for name in open_parquet(location).names}
    # The file may be in any encoding that a spreadsheet saves, and the columns looked for are ASCII.
    return {word.decode() for word in re.findall(rb"[a-z_0-9]+", head.replace(b"\0", b"").lower())}
