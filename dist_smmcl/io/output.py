"""Writes a table as CSV, TSV, Parquet or Zarr, a batch at a time, and puts it in place only once it is complete."""

import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Buffer, Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.edits import is_labels_table, with_check
from dist_smmcl.io.failures import Outage, outages
from dist_smmcl.io.formats.formulas import protect
from dist_smmcl.io.locations import Location
from dist_smmcl.io.quoting import redact

_MARK = "dist_smmcl_table"
"""The attribute, listing the columns, by which a Zarr group is known to be our output and so may be replaced."""
_PARTS_MARK = "_dist_smmcl"
"""The empty file that does the same for a folder of Parquet parts. Readers pass over names that start like this."""
_ZARR_CHUNK_ROWS = 2**18


def is_parts(target: str) -> bool:
    """Whether this names a folder of Parquet files, and not one file."""
    return target.lower().endswith(".parquet/")


def check_target(target: str) -> None:
    """Raise an InputError if a table cannot be written to `target`."""
    _check(target, [*_DELIMITERS, *_WRITERS])


def check_page(target: str) -> None:
    _check(target, (".html", ".htm"))


def write_page(html: str, target: str) -> None:
    check_page(target)
    _replace(target, lambda draft: draft.write_text(html, "utf-8"))


def write_group(fill: Callable[..., object], target: str) -> None:
    """Write the Zarr group that `fill` is given, as safely as a table."""
    import zarr

    def write(draft: Path) -> None:
        fill(group := zarr.open_group(draft, mode="w-"))
        group.attrs[_MARK] = sorted(group)

    _check(target, (".zarr",))
    _replace(target, write)


def write_parts(write: Callable[[Callable[[int], str]], int], target: str) -> None:
    """Replace a folder of parts once all the new ones are there.

    `write` is given the target of each part by its number, has them written by any process, and returns how many.
    """
    check_target(target)
    location = Location.of(target)

    def fill(folder: str) -> None:
        filesystem, path = Location.of(folder).filesystem()
        with _os_errors():
            filesystem.makedirs(path, exist_ok=True)
            filesystem.pipe_file(f"{path}/{_PARTS_MARK}", b"")
        names = {_PARTS_MARK, *map(part_name, range(write(lambda number: f"{folder}/{part_name(number)}")))}
        with _os_errors():
            filesystem.invalidate_cache()
            found = _names_in(filesystem, path)
            for stray in found - names:  # the draft of a worker that was killed
                filesystem.rm(f"{path}/{stray}", recursive=True)
        if names - found:
            raise OSError(f"{min(names - found)} did not arrive")

    if location.is_local:
        _replace(target, lambda draft: fill(str(draft)))
    else:
        with _writing(location), _staged(location, is_folder=True) as suffix:
            fill(location.path.rstrip("/") + suffix)


def part_name(number: int) -> str:
    return f"part-{number:05}.parquet"


def _check(target: str, suffixes: Collection[str]) -> None:
    location = Location.of(target)
    suffix = _suffix(location)
    if suffix not in suffixes:
        raise InputError(f"{location.origin}: the output's name must end in one of {', '.join(suffixes)}.")
    if location.is_local:
        path = Path(location.path).resolve()
        if not path.parent.is_dir():
            raise InputError(f"{location.origin}: the folder {path.parent} does not exist. Create it first.")
        if not os.access(path.parent, os.W_OK):
            raise InputError(f"{location.origin}: the folder {path.parent} is not writable. Choose another.")
        if not path.exists() or (path.is_file() and suffix != ".zarr" and not is_parts(target)):
            return
    try:
        with outages(location.origin):
            is_free = _is_replaceable(location)
    except InputError, Outage:
        raise
    except Exception as error:  # Each file system has its own types of error.
        raise InputError(f"{location.origin}: cannot be reached ({redact(str(error))}). Check the address.") from None
    if not is_free:
        form = " of this form (a closing slash means a folder of parts)" * (suffix == ".parquet")
        raise InputError(
            f"{location.origin}: exists and is not an earlier output{form}, so it is kept. Choose another name."
        )


def write_table(chunks: Iterable[pa.RecordBatch | pa.Table], target: str) -> None:
    """Write batches with the same columns, in the format that the suffix names. A failure leaves the previous table."""

    def write_each(target_of: Callable[[int], str]) -> int:
        count = 0
        for count, chunk in enumerate(chunks, 1):
            write_table([chunk], target_of(count - 1))
        return count

    if is_parts(target):
        write_parts(write_each, target)
        return
    if delimiter := delimiter_of(target):
        write_text((as_text(chunk, delimiter, header=number == 0) for number, chunk in enumerate(chunks)), target)
        return
    check_target(target)
    tables = map(_as_written, chunks)
    first = next(tables, None)
    if first is None:
        raise ValueError("A table needs at least one batch, which may be empty.")
    _replace(target, partial(_WRITERS[_suffix(Location.of(target))], chain([first], tables)))


def delimiter_of(target: str) -> str | None:
    """Return what parts the cells of a table with this name, if it is text."""
    return _DELIMITERS.get(_suffix(Location.of(target)))


def as_text(chunk: pa.RecordBatch | pa.Table, delimiter: str, header: bool) -> bytes:
    """Return the lines of some rows of a table."""

    def encode(table: pa.Table, header: bool, quoting: str = "none") -> bytes:
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(
            include_header=header, batch_size=2**14, delimiter=delimiter, quoting_style=quoting, quoting_header=quoting
        )
        try:
            pyarrow.csv.write_csv(table, sink, options)
        except pa.ArrowInvalid:  # Some cell needs quotes, and Arrow quotes either all text or none.
            if quoting != "none":
                raise
            return encode(table, header, "needed")
        return sink.getvalue().to_pybytes()

    table = _as_written(chunk)
    table = _decoded(table, protect).rename_columns(protect(arrow.from_strings(table.column_names)).to_pylist())
    return encode(table.slice(0, 0), header=True) * header + encode(table, header=False)


def write_text(pieces: Iterable[Buffer], target: str) -> None:
    """Write the chunks of a table that `as_text` made, as safely as `write_table` does."""

    def write(draft: Path) -> None:
        with draft.open("wb") as file:
            file.writelines(pieces)

    check_target(target)
    _replace(target, write)


def _as_written(chunk: pa.RecordBatch | pa.Table) -> pa.Table:
    table = pa.Table.from_batches([chunk]) if isinstance(chunk, pa.RecordBatch) else chunk
    return with_check(table) if is_labels_table(table.column_names) else table


def _replace(target: str, write: Callable[[Path], object]) -> None:
    location = Location.of(target)
    path = Path(location.path).resolve()
    # A local draft is beside its target because a rename is atomic only within one file system.
    beside = path.parent if location.is_local else None
    with _writing(location), tempfile.TemporaryDirectory(prefix=".writing-", dir=beside) as folder:
        draft = Path(folder) / "draft"
        write(draft)
        if location.is_local:
            _move_into_place(draft, path)
        else:
            _upload(draft, location)


@contextmanager
def _writing(location: Location) -> Iterator[None]:
    """Name the output in a failure to write it. The cause is dropped, as it may quote credentials."""
    try:
        yield
    except OSError as error:
        raise OSError(f"{location.origin}: cannot be written ({redact(error.strerror or str(error))}).") from None


def _suffix(location: Location) -> str:
    return Path(location.file_name).suffix.lower()


def _is_replaceable(location: Location) -> bool:
    filesystem, path = location.filesystem()
    is_folder = _suffix(location) == ".zarr" or is_parts(location.origin)
    if not filesystem.exists(path):
        return True
    if not filesystem.isdir(path):
        return not is_folder and not location.is_local
    if not is_folder:
        return False
    names = _names_in(filesystem, path)
    if is_parts(location.origin) and _PARTS_MARK in names:
        return all(re.fullmatch(r"part-\d+\.parquet", name) for name in names - {_PARTS_MARK, ".DS_Store"})
    if "zarr.json" not in names:
        return not names
    columns = json.loads(filesystem.cat_file(f"{path}/zarr.json")).get("attributes", {}).get(_MARK)
    return columns is not None and names <= {"zarr.json", ".DS_Store", *columns}


def _names_in(filesystem: Any, folder: str) -> set[str]:
    entries = {name.rstrip("/") for name in filesystem.ls(folder, detail=False)} - {folder.rstrip("/")}  # its marker
    return {name.rpartition("/")[2] for name in entries}


def _move_into_place(draft: Path, path: Path) -> None:
    if draft.is_file():
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    elif path.exists():
        _swap(os.rename, str(draft), str(path), str(draft.with_name("previous")))
    else:
        draft.rename(path)


def _upload(draft: Path, location: Location) -> None:
    with _staged(location, draft.is_dir()) as suffix, _os_errors():
        filesystem, path = location.filesystem()
        filesystem.put(str(draft), path + suffix, recursive=draft.is_dir())


@contextmanager
def _staged(location: Location, is_folder: bool) -> Iterator[str]:
    """Yield a suffix for a remote target's name. What the body writes under that name then takes the target's place."""
    filesystem, path = location.filesystem()
    suffix, previous = f".writing-{uuid.uuid4().hex}", f"{path}.previous-{uuid.uuid4().hex}"

    def move(source: str, target: str) -> None:
        if copied := copy_objects(filesystem, source, target):
            filesystem.rm(copied)

    try:
        yield suffix
        with _os_errors():
            if is_folder and filesystem.exists(path):
                _swap(move, path + suffix, path, previous)
            else:
                move(path + suffix, path)
    finally:
        with suppress(Exception):  # It is gone already, unless the upload failed.
            filesystem.rm(path + suffix, recursive=True)
    with suppress(Exception):  # There may have been no earlier table, and a stray copy does no harm.
        filesystem.rm(previous, recursive=True)


@contextmanager
def _os_errors() -> Iterator[None]:
    """Each file system has its own types of error."""
    try:
        yield
    except Exception as error:
        raise OSError(str(error)) from None


def copy_objects(filesystem: Any, source: str, target: str) -> list[str]:
    """Copy a remote file or folder, and return the paths of its files. Not every service can copy a folder's marker."""
    if not filesystem.exists(source):
        return []
    files = [source]
    if filesystem.isdir(source):
        files = [path for path in filesystem.find(source) if not path.endswith("/") and path != source]
    if files:
        filesystem.copy(files, [target + path[len(source) :] for path in files])
    return files


def _swap(move: Callable[[str, str], None], new: str, path: str, aside: str) -> None:
    """Replace a folder, which no single rename can do."""
    move(path, aside)
    try:
        move(new, path)
    except BaseException:
        move(aside, path)
        raise


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _decoded(table: pa.Table, change_text: Callable[[arrow.Column], arrow.Column] = lambda text: text) -> pa.Table:
    """Spell out dictionary columns. Their text is changed beforehand, once for each class and not for each row."""

    def decode(chunk: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(chunk.type):
            return decode(chunk.dictionary).take(chunk.indices)
        return change_text(chunk) if _is_text(chunk.type) else chunk

    return pa.Table.from_arrays([decode(arrow.whole(column)) for column in table.columns], table.column_names)


def _write_parquet(tables: Iterator[pa.Table], path: Path) -> None:
    import pyarrow.parquet as pq

    plain = map(_decoded, tables)
    first = next(plain)
    repetitive = [field.name for field in first.schema if _is_text(field.type) and field.name != "id"]
    with pq.ParquetWriter(path, first.schema, use_dictionary=repetitive) as writer:
        for table in chain([first], plain):
            writer.write_table(table.cast(first.schema))


def _write_zarr(tables: Iterator[pa.Table], path: Path) -> None:
    """Write one array for each column. Zarr has no nulls: they become empty text, NaN, -1 or false."""
    import zarr

    group = zarr.open_group(path, mode="w-")
    arrays = {}
    for table in map(_decoded, tables):
        for name, column in zip(table.column_names, table.columns, strict=True):
            is_text = _is_text(column.type)
            if is_text:
                values = np.array(arrow.to_text(column).to_pylist(), np.dtypes.StringDType())
            else:
                missing = np.nan if pa.types.is_floating(column.type) else -pa.types.is_signed_integer(column.type)
                values = arrow.to_numpy(column, missing)
            if name not in arrays:
                kind = str if is_text else values.dtype
                arrays[name] = group.create_array(name, shape=(0,), chunks=(_ZARR_CHUNK_ROWS,), dtype=kind)
            arrays[name].append(values)
    group.attrs[_MARK] = list(arrays)


_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_WRITERS: dict[str, Callable[[Iterator[pa.Table], Path], None]] = {".parquet": _write_parquet, ".zarr": _write_zarr}
