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
from dist_smmcl.io.ids import as_numbers, find_rows, is_index_column, unknown_id
from dist_smmcl.io.keys import is_mostly_distinct
from dist_smmcl.io.quoting import listed, quoted
from dist_smmcl.io.seed_files import Entries, read_files
from dist_smmcl.io.specs import Spec

_SHOWN_PROBLEMS, _DESCRIBED_FILES = 5, 5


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
    description: tuple[str, ...] = ()
    """What each file's columns were taken for, in short lines."""


def read_seeds(
    specs: Sequence[str],
    size: int,
    ids: pa.Array | None,
    *,
    set_aside_bad: bool = False,
    optional: bool = False,
    id_column: str = "",
    unlabelled: Sequence[str] = (),
    later_wins: bool = False,
) -> Seeds:
    """Read the seeds of a collection. Unknown ids and conflicting labels are an error, unless `set_aside_bad`.

    Seeds that are `optional` may be few or none. `id_column` names the rows of each file that has it, `unlabelled` are
    the labels that mean none, and with `later_wins` a file's labels replace those of the files before it.
    """
    if not specs and optional:
        return Seeds(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, object), np.zeros(0, bool))
    if not specs:
        raise InputError("No seeds were given. Give a table with the columns id,label.")
    seeds = merge(read_files(specs, size, id_column, unlabelled), size, ids, later_wins)
    if (bad := seeds.set_aside) and not set_aside_bad:
        more = f"\n... and {len(bad) - _SHOWN_PROBLEMS:,} more." if len(bad) > _SHOWN_PROBLEMS else ""
        raise InputError(
            "\n".join(bad[:_SHOWN_PROBLEMS]) + f"{more}\nTo go on without them, use --set-aside-bad-seeds."
        )
    if not optional:
        require_classes(seeds, ", ".join(Spec.parse(spec).origin for spec in specs))
    return seeds


def merge(files: Sequence[Entries], size: int, ids: pa.Array | None, later_wins: bool = False) -> Seeds:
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

    known, file_of = np.flatnonzero(rows >= 0), np.repeat(np.arange(len(files)), np.diff(starts))
    notes = [note for file in files for note in file.notes]
    if later_wins and (corrected := _corrected(rows[known], codes[known], file_of[known])).any():
        notes.append(f"Later files correct the labels of {len(np.unique(rows[known[corrected]])):,} seeds.")
        marked, known = known, known[~corrected]
    else:
        marked = known
    seed_rows, first, seed_of = np.unique(rows[known], return_index=True, return_inverse=True)
    first = known[first]
    is_sound = np.ones(len(seed_rows), bool)
    disagrees = codes[known] != codes[first][seed_of]
    for entry, seed in zip(known[disagrees].tolist(), seed_of[disagrees].tolist(), strict=True):
        is_sound[seed] = False
        name = str(rows[entry]) if ids is None else ids[int(rows[entry])].as_py()
        is_across = file_of[entry] != file_of[first[seed]]
        bad.append(
            f"{place(entry)}: conflicting labels for id {quoted(name)}: {quoted(names[codes[entry]])} here, but "
            f"{quoted(names[codes[first[seed]]])} at {place(first[seed])}. Keep one of them"
            + (", or give --later-seeds-win." if is_across else ".")
        )
    audit = np.isin(seed_rows, rows[marked[np.concatenate([file.audit for file in files])[marked]]])

    used, codes = np.unique(codes[first[is_sound]], return_inverse=True)
    classes, rank = np.unique(np.array([names[code] for code in used], object), return_inverse=True)
    lines = [line for file in files[:_DESCRIBED_FILES] for line in file.description]
    if rest := files[_DESCRIBED_FILES:]:
        lines.append(f"and {len(rest):,} more files, with {sum(len(file.labels) for file in rest):,} labels")
    notes += look_alikes(classes)
    return Seeds(seed_rows[is_sound], rank[codes].astype(np.int32), classes, audit[is_sound], bad, notes, tuple(lines))


def _corrected(rows: np.ndarray, codes: np.ndarray, files: np.ndarray) -> np.ndarray:
    """Return a mask of the entries whose row has another label in a later file. They are in the files' order."""
    _, from_end, row_of = np.unique(rows[::-1], return_index=True, return_inverse=True)
    last = (len(rows) - 1 - from_end)[row_of[::-1]]
    return (files < files[last]) & (codes != codes[last])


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
            plain = unicodedata.normalize("NFKC", name).casefold()
            groups[re.sub(r"[\s\x00-\x1f]|\.0?\s*$", "", plain)].append(name)
    return [
        f"The classes {listed(names)} differ only by case, spaces, a final point or how accents are encoded, "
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
        if ids is not None and not file.is_order_told:
            _refuse_shuffled_numbers(file, ids)
        return file.keys
    rows = find_rows(file.keys, size, ids)
    _refuse_rival_key(file, rows, size, ids)
    for entry in np.flatnonzero(rows < 0).tolist():
        key = file.keys[entry].as_py()
        complaint = unknown_id(key, size, ids) if key else "has a label but no id"
        bad.append(f"{file.place(entry)}: {complaint}. Correct or remove the row.")
    return rows


def _refuse_shuffled_numbers(file: Entries, ids: pa.Array) -> None:
    """Stop at labels without ids if the ids are the rows' numbers, but in another order."""
    if as_numbers(ids[:1])[0] < 0:
        return
    numbers, positions = as_numbers(ids), np.arange(len(ids))
    if not np.array_equal(numbers[file.keys], file.keys) and np.array_equal(np.sort(numbers), positions):
        raise InputError(
            f"{file.origin}: has labels but no ids, and the views number their rows in another order than they list "
            f"them (the first is {numbers[0]}). Add '#by-number' to the path if the first label is that of id 0, or "
            "'#by-position' if it is that of the first view's first row."
        )


def _refuse_rival_key(file: Entries, rows: np.ndarray, size: int, ids: pa.Array | None) -> None:
    """Stop if another column also holds ids of the collection, and so would put the labels on other rows."""
    for name, values in file.rivals.items():
        others = find_rows(values, size, ids)
        if len(rows) > 1 and np.mean(others >= 0) > 0.8 and is_mostly_distinct(values) and (others != rows).any():
            own = "the saved row index" if is_index_column(file.key or "") else quoted(file.key)
            raise InputError(
                f"{file.origin}: its ids could be {own} or {quoted(name)}, which name different rows. "
                f"For {quoted(name)} give --id {name}; for {own}, add '#id={file.key}' to the path."
            )
