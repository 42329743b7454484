"""The labelled rows of a collection, gathered from any number of files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow, limits
from dist_smmcl.io.ids import find_rows, unknown_id
from dist_smmcl.io.locations import Spec, listed
from dist_smmcl.io.seed_files import Entries, read_entries

_SHOWN_PROBLEMS = 5


@dataclass(frozen=True)
class Seeds:
    """Row `rows[i]` has the class `classes[codes[i]]`."""

    rows: np.ndarray
    """Collection rows, int64, ascending."""
    codes: np.ndarray
    classes: np.ndarray
    """Sorted. Text as typed if they come from files."""
    audit: np.ndarray
    """Marks the rows that are withheld in order to score the run."""
    set_aside: list[str] = field(default_factory=list)
    """One message for each bad seed that was left out."""
    notes: list[str] = field(default_factory=list)
    """What the user should know, although it stops nothing."""


def read_seeds(
    specs: Sequence[str], size: int, ids: pa.Array | None, *, set_aside_bad: bool = False, optional: bool = False
) -> Seeds:
    """Read the seeds of a collection. Unknown ids and conflicting labels are an error, unless `set_aside_bad`.

    Seeds that are `optional` may be few or none.
    """
    if not specs and optional:
        return Seeds(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, object), np.zeros(0, bool))
    if not specs:
        raise InputError("No seeds were given. Give a table with the columns id,label.")
    seeds = merge([read_entries(spec, size) for spec in specs], size, ids)
    if (bad := seeds.set_aside) and not set_aside_bad:
        more = f"\n... and {len(bad) - _SHOWN_PROBLEMS:,} more." if len(bad) > _SHOWN_PROBLEMS else ""
        raise InputError(
            "\n".join(bad[:_SHOWN_PROBLEMS]) + f"{more}\nTo go on without them, use --set-aside-bad-seeds."
        )
    if not optional:
        require_classes(seeds, ", ".join(Spec.parse(spec).origin for spec in specs))
    return seeds


def merge(files: Sequence[Entries], size: int, ids: pa.Array | None) -> Seeds:
    """Match entries with the collection's rows, setting aside the bad ones. Repeats that agree count once."""
    files = _without_decimal_points(files)
    bad = [message for file in files for message in file.bad]
    rows = np.concatenate([_rows_of(file, size, ids, bad) for file in files])
    labels = pa.concat_arrays([file.labels for file in files]).dictionary_encode()
    names, codes = labels.dictionary.to_pylist(), arrow.to_numpy(labels.indices)
    starts = np.cumsum([0, *(len(file.labels) for file in files)])

    def place(entry: int) -> str:
        number = int(np.searchsorted(starts, entry, side="right")) - 1
        return files[number].place(int(entry - starts[number]))

    known = np.flatnonzero(rows >= 0)
    seed_rows, first, seed_of = np.unique(rows[known], return_index=True, return_inverse=True)
    first = known[first]
    is_sound = np.ones(len(seed_rows), bool)
    disagrees = codes[known] != codes[first][seed_of]
    for entry, seed in zip(known[disagrees].tolist(), seed_of[disagrees].tolist(), strict=True):
        is_sound[seed] = False
        name = str(rows[entry]) if ids is None else ids[int(rows[entry])].as_py()
        bad.append(
            f"{place(entry)}: conflicting labels for id {name!r}: {names[codes[entry]]!r} here, but "
            f"{names[codes[first[seed]]]!r} at {place(first[seed])}. Keep one of them."
        )
    audit = np.zeros(len(seed_rows), bool)
    audit[seed_of[np.concatenate([file.audit for file in files])[known]]] = True

    used, codes = np.unique(codes[first[is_sound]], return_inverse=True)
    classes, rank = np.unique(np.array([names[code] for code in used], object), return_inverse=True)
    notes = [note for file in files for note in file.notes] + look_alikes(classes)
    return Seeds(seed_rows[is_sound], rank[codes].astype(np.int32), classes, audit[is_sound], bad, notes)


def require_classes(seeds: Seeds, origin: str) -> None:
    """Refuse seeds that there is nothing to learn from, or that have too many classes."""
    aside = f" ({len(seeds.set_aside):,} bad seeds were set aside: {seeds.set_aside[0]})" if seeds.set_aside else ""
    remedy = "Label rows of at least two classes; in an array of numbers, -1 means unlabelled."
    if not len(seeds.rows):
        raise InputError(f"{origin}: there are no seeds, as no row has a label{aside}. {remedy}")
    if len(seeds.classes) == 1:
        raise InputError(f"{origin}: the seeds have only one class, {seeds.classes.tolist()[0]!r}{aside}. {remedy}")
    limits.enforce(origin, len(seeds.classes), limits.MAX_CLASSES, "classes", "Check that these are labels, not ids.")
    if len(np.unique(seeds.codes[~seeds.audit])) < 2:
        raise InputError(
            f"{origin}: audit rows are withheld from learning, and the other seeds have fewer than two classes. "
            "Add seeds that are not marked as audit."
        )


def look_alikes(classes: np.ndarray) -> list[str]:
    """Point out class names that differ only by case or spaces."""
    groups = defaultdict(list)
    for name in classes.tolist():
        if isinstance(name, str):
            groups["".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".0")].append(name)
    return [
        f"The classes {listed(names)} differ only by case, spaces, a decimal point or how accents are encoded, "
        "and are kept apart. If they are one class, spell them alike."
        for names in groups.values()
        if len(names) > 1
    ]


def _without_decimal_points(files: Sequence[Entries]) -> list[Entries]:
    """Read a file of only `1.0`, `2.0`, ... as `1`, `2`, ... if another has such classes, as pandas writes gaps so."""
    names = [set(file.labels.unique().to_pylist()) for file in files]
    everyone, mended = set().union(*names), []
    for file, own in zip(files, names, strict=True):
        if all(re.fullmatch(r"-?\d+\.0", name) for name in own) and any(name[:-2] in everyone for name in own):
            file = replace(file, labels=pc.utf8_slice_codeunits(file.labels, 0, -2))
        mended.append(file)
    return mended


def _rows_of(file: Entries, size: int, ids: pa.Array | None, bad: list[str]) -> np.ndarray:
    if isinstance(file.keys, np.ndarray):
        return file.keys
    rows = find_rows(file.keys, size, ids)
    for entry in np.flatnonzero(rows < 0).tolist():
        key = file.keys[entry].as_py()
        complaint = unknown_id(key, size, ids) if key else "has a label but no id"
        bad.append(f"{file.place(entry)}: {complaint}. Correct or remove the row.")
    return rows
