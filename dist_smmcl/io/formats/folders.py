"""Many files as one table: a folder, with or without partitions, or the files that match a pattern."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.failures import reading
from dist_smmcl.io.formats.image_folders import is_image
from dist_smmcl.io.formats.sheets import Sheet
from dist_smmcl.io.formats.tables import Table
from dist_smmcl.io.locations import Location, format_by_name, natural_order
from dist_smmcl.io.quoting import listed
from dist_smmcl.io.stacking import StackedReader
from dist_smmcl.io.views import Reader, View

# Such a folder keeps files that its log has since replaced, so reading them all would bring back deleted rows.
_LOGS = {"_delta_log/": "a Delta Lake", ".hoodie/": "a Hudi", ".metadata.json": "an Iceberg"}


def parts_in(folder: Location) -> tuple[list[Location], list[str]]:
    """Return the files of a folder's table, and the names of the stray ones. A folder of images has only strays."""
    filesystem, root = folder.filesystem()
    found = filesystem.find(root, detail=True)
    # A name that ends in a slash is the marker of a folder that was made in a cloud's console.
    sizes = {path[len(root) :].lstrip("/"): info["size"] for path, info in found.items() if not path.endswith("/")}
    for mark, kind in _LOGS.items():
        if any(mark in name for name in sizes):
            raise InputError(
                f"{folder.origin}: is {kind} table, whose files also hold deleted rows. Export it as plain Parquet."
            )
    names = sorted((name for name in sizes if name and not _is_bookkeeping(name)), key=natural_order)
    kinds = {name: _format_of(folder.child(name)) for name in names if sizes[name]}
    for kind in ("parquet", "arrow", "jsonl", "text"):
        if parts := [folder.child(name) for name in kinds if kinds[name] == kind]:
            return parts, [name for name in names if kinds.get(name) != kind]
    if any(map(is_image, names)):
        return [], names
    raise InputError(
        f"{folder.origin}: holds no Parquet, Arrow, JSON Lines or CSV files, and no images. Check that writing has "
        f"finished, or name its files by a pattern such as '{folder.origin.rstrip('/')}/*.npy'."
    )


class StackedTable(Table):
    """The rows of some files, one file after another. Their columns are matched by name."""

    def __init__(
        self, whole: Location, files: list[Location], strays: list[str], open_file: Callable[[Location], Table]
    ) -> None:
        self.origin, self._files, self._open_file = whole.origin, files, open_file
        self._opened: dict[int, Table] = {}
        first = self._part(0)
        self._own = self._stored_names(first)
        self._keys = _partition_keys(whole, files)
        self.partitions = tuple(name for name in self._keys[0] if name not in self._own)
        self.types = {name: first.types[name] for name in self._own} | dict.fromkeys(self.partitions, pa.large_string())
        self.has_header, self.is_text = first.has_header, first.is_text
        self.index = first.index if first.index in self._own else None
        self.notes = (f"{len(files):,} files",) if len(files) > 1 else ()
        if strays:
            self.notes += (f"left out, as no part of the table: {listed(strays, 3)}",)

    def batches(self, names: Sequence[str]) -> Iterator[Sheet]:
        own = [name for name in names if name not in self.partitions]
        parts = zip(self._parts(), self._keys, strict=True)
        sheets = chain.from_iterable(self._with_keys(part, keys, own, names) for part, keys in parts)
        first = next(sheets)
        filled = (sheet for sheet in chain([first], sheets) if len(sheet))
        yield next(filled, first)
        yield from filled

    def may_have_nulls(self, names: Sequence[str]) -> bool:
        return any(part.may_have_nulls(names) for part in self._parts())

    def reader(self, names: Sequence[str], width: int) -> Reader:
        if set(names) & set(self.partitions):
            return super().reader(names, width)
        return StackedReader.of_views([View("", part.origin, part.reader(names, width)) for part in self._parts()])

    def _with_keys(self, part: Table, keys: dict[str, str], own: list[str], names: Sequence[str]) -> Iterator[Sheet]:
        with reading(part.origin):
            for sheet in part.batches(own or self._own[:1]):
                everywhere = arrow.from_numpy(np.zeros(len(sheet), np.int8))
                constants = {
                    name: arrow.from_strings([keys.get(name, "")]).take(everywhere) for name in self.partitions
                }
                yield replace(sheet, columns=sheet.columns | constants).select(names)

    def _parts(self) -> Iterator[Table]:
        for number in range(len(self._files)):
            part = self._part(number)
            if differing := sorted(set(self._stored_names(part)) ^ set(self._own)):
                raise InputError(
                    f"{part.origin}: has other columns than {self._files[0].origin}: only one of them has "
                    f"{listed(differing)}. Give files with the same columns."
                )
            yield part

    def _part(self, number: int) -> Table:
        if number in self._opened:
            return self._opened[number]
        with reading(self._files[number].origin):
            part = self._open_file(self._files[number])
        if not number or not part.is_text:  # A table of text holds its first rows, which would add up.
            self._opened[number] = part
        return part

    def _stored_names(self, part: Table) -> list[str]:
        """A regular index that has no column says nothing about the rows of other files."""
        has_labels = len(self._files) > 1 and getattr(part, "row_labels", None) is not None
        return [name for name in part.names if not has_labels or name != part.index]


def _is_bookkeeping(relative_path: str) -> bool:
    """Spark, Hive and Dask keep theirs in names that start with `_` or `.`."""
    return any(piece.startswith(("_", ".")) and "=" not in piece for piece in relative_path.split("/"))


def _format_of(file: Location) -> str | None:
    if file.file_name.lower().endswith(".txt"):  # In a folder, this is a note.
        return None
    if kind := format_by_name(file.file_name):
        return kind
    with file.open() as stream:  # Hive and Athena give their files no suffix.
        return "parquet" if stream.read(4) == b"PAR1" else None


def _partition_keys(whole: Location, files: list[Location]) -> list[dict[str, str]]:
    """Return the values, as text, that folders such as `label=cat` give to the rows of each file."""
    folders = [file.path[len(whole.root) :].split("/")[:-1] for file in files]
    names = dict.fromkeys(piece.partition("=")[0] for pieces in folders for piece in pieces if "=" in piece)
    if not names:
        return [{} for _ in files]
    import pyarrow.dataset as ds  # It imports pandas, so plain folders do without it.

    partitioning = ds.HivePartitioning(pa.schema([(name, pa.string()) for name in names]))
    found = (ds.get_partition_keys(partitioning.parse("/".join(pieces) + "/")) for pieces in folders)
    return [{name: keys.get(name) or "" for name in names} for keys in found]
