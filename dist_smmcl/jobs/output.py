"""A job's output table. It is written before the run is published, and taken back if that fails."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.request import Request
from dist_smmcl.errors import InputError
from dist_smmcl.io.locations import Location
from dist_smmcl.io.output import as_text, copy_objects, delimiter_of, is_parts, write_parts, write_table, write_text
from dist_smmcl.io.replacing import check_output
from dist_smmcl.runs.export import chunk_readers
from dist_smmcl.runs.record import Run
from dist_smmcl.store import ArrayWriter
from dist_smmcl.store.parcels import Parcel, put_parcels, unpack


@dataclass(frozen=True)
class Output:
    target: str = ""
    """Empty if no table is wanted."""
    min_precision: float | None = None
    inputs: Sequence[str] = ()
    seen: int | None = None
    """When a local table had last been saved, at the job's start."""

    @classmethod
    def of(cls, request: Request) -> Output:
        return cls(request.out, request.min_precision or None, request.inputs, _stamp(request.out))

    def write(self, work: Workspace, run: Run, before_replacing: Callable[[], object] = lambda: None) -> None:
        if not self.target:
            return

        def finish() -> None:
            if _stamp(self.target) != self.seen:  # someone saved it while the job ran
                check_output(self.target, list(self.inputs))
            before_replacing()

        def then_finish[T](chunks: Iterable[T]) -> Iterator[T]:
            yield from chunks
            finish()

        def parts(target_of: Callable[[int], str]) -> int:
            work.map(_write_part, readers, map(target_of, range(len(readers))))
            finish()
            return len(readers)

        with work.timed("output"), work.scratch() as scratch:
            readers = chunk_readers(work, run, self.min_precision, scratch)
            if is_parts(self.target):
                write_parts(parts, self.target)
            elif delimiter := delimiter_of(self.target):
                texts = work.map(partial(_put_text, delimiter, scratch), range(len(readers)), readers)
                write_text(then_finish(unpack(text)[0].data for text in texts), self.target)
            else:
                write_table(then_finish(read() for read in readers), self.target)

    @contextmanager
    def provisional(self, work: Workspace, run: Run, check: Callable[[], None]) -> Iterator[None]:
        """Write the table, and put the earlier one back if the body fails. A late `check` can call it off."""
        with ExitStack() as stack:
            asides: list[str] = []

            def before_replacing() -> None:
                check()
                asides.append(stack.enter_context(_copy_aside(Location.of(self.target))))

            self.write(work, run, before_replacing)
            try:
                yield
            except BaseException:
                for aside in asides:
                    _restore(Location.of(self.target), aside)
                raise


def _put_text(delimiter: str, scratch: ArrayWriter, number: int, read: Callable[[], pa.RecordBatch]) -> Parcel:
    return put_parcels(scratch, [[np.frombuffer(as_text(read(), delimiter, header=number == 0), np.uint8)]])[0]


def _write_part(read: Callable[[], pa.RecordBatch], target: str) -> None:
    if (location := Location.of(target)).is_local and not Path(location.path).parent.is_dir():
        raise InputError("a worker cannot see the output's folder. Give a shared folder, a URL, or a single file.")
    write_table([read()], target)


@contextmanager
def _copy_aside(location: Location) -> Iterator[str]:
    """Yield the path of a copy of the table, beside it. Nothing is there if there is no table."""
    path = _real_path(location)
    folder, _, name = path.rpartition("/")
    aside = f"{folder}/.{name}.earlier-{uuid4().hex[:16]}"
    try:
        if not location.is_local:
            copy_objects(location.filesystem()[0], path, aside)
        elif Path(path).is_dir():
            shutil.copytree(path, aside, copy_function=_link)
        elif Path(path).exists():
            _link(path, aside)
        yield aside
    finally:
        with suppress(Exception):  # each file system has its own types of error, and a stray copy does no harm
            if location.is_local:
                (shutil.rmtree if Path(aside).is_dir() else os.unlink)(aside)
            else:
                location.filesystem()[0].rm(aside, recursive=True)


def _restore(location: Location, aside: str) -> None:
    filesystem, path = location.filesystem()[0], _real_path(location)
    if filesystem.isdir(path) or not filesystem.exists(aside):
        filesystem.rm(path, recursive=True)
    if filesystem.exists(aside):
        filesystem.mv(aside, path, recursive=filesystem.isdir(aside))


def _stamp(target: str) -> int | None:
    if not target or not (location := Location.of(target)).is_local:
        return None
    files = Path(location.path).glob("*") if is_parts(target) else [Path(location.path)]
    return max((file.stat().st_mtime_ns for file in files if file.is_file()), default=None)


def _real_path(location: Location) -> str:
    return Path(location.path).resolve().as_posix() if location.is_local else location.filesystem()[1]


def _link(path: str, copy: str) -> None:
    try:
        os.link(path, copy)
    except OSError:  # the file system has no hard links
        shutil.copy2(path, copy)
