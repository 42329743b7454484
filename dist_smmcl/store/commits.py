"""The store: a Zarr group in which work becomes visible through small, create-only commit records."""

import errno
import json
import os
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec
import obstore
import xxhash
from obstore.exceptions import AlreadyExistsError, BaseError

from dist_smmcl.config.recipe import ALGORITHM_VERSION
from dist_smmcl.config.urls import AZURE_CONTAINER
from dist_smmcl.errors import InputError, StoreError
from dist_smmcl.store.arrays import ArrayWriter, Excerpt, Held, Ref, Stored
from dist_smmcl.store.migrations import FORMAT, migrated
from dist_smmcl.store.objects import objects_at

HELD = "held"
VERSIONS = "versions"
_GROUP: dict[str, Any] = {"zarr_format": 3, "node_type": "group"}
_CONFLICT_PAUSES_S = (0, 0.1, 0.5, 2, 5)


class _Envelope(msgspec.Struct):
    xxh3: str
    record: msgspec.Raw
    format: int = 1
    writer: str = ""
    """Random, so that no two writes of a record have the same bytes."""


def content_hash(*parts: Any) -> str:
    """Return a key that depends on nothing but `parts`, and so means the same to every release."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(parts, order="deterministic"))


def fingerprint(*parts: Any) -> str:
    """Return the key of a stage from its recipe, its settings, and the keys or digests of its inputs."""
    return content_hash(ALGORITHM_VERSION, parts)


def commit_path(kind: str, key: str) -> str:
    return f"commits/{kind}/{key}.json"


def run_path(number: int) -> str:
    return f"runs/{number:06}.json"


class Store:
    """A folder or URL that keeps stages and runs. With `create`, an absent or empty one becomes a store."""

    def __init__(self, location: str | Path, create: bool = False) -> None:
        location = str(location).removeprefix("file://")
        if re.search(r"://.*[@?]", re.sub(AZURE_CONTAINER, "://", location)):
            raise InputError("the store's URL has a user or a query. Give credentials in the environment instead.")
        folder = None if "://" in location else Path(location).expanduser().absolute()
        self.location = str(folder or location.rstrip("/"))
        foreign = InputError(
            f"{self.location} is not a dist_smmcl store. Give an existing store, or views and a new folder."
        )
        if folder is not None and create and not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
        if folder is not None and not folder.is_dir():
            raise foreign
        self._objects = objects_at(self.location)
        if create and self._is_empty():
            group = _GROUP | {"attributes": {"dist_smmcl": {"format": FORMAT}}}
            self._create("zarr.json", json.dumps(group).encode())
        try:
            group = json.loads(self.get("zarr.json") or b"")
            version = group["attributes"]["dist_smmcl"]["format"]
        except ValueError, KeyError, TypeError:
            raise foreign from None
        if version not in range(1, FORMAT + 1):
            raise InputError(
                f"{self.location} has store format {version}; this release reads up to {FORMAT}. Upgrade dist_smmcl."
            )
        if create and version < FORMAT:  # an earlier release would misread what is about to be written
            group["attributes"]["dist_smmcl"]["format"] = FORMAT
            self.put("zarr.json", json.dumps(group).encode())

    def attempt(self, kind: str) -> ArrayWriter:
        """Return a writer with a prefix that no other attempt, live or dead, has."""
        prefix = f"arrays/{kind}-{uuid4().hex[:16]}"
        for group in ("arrays", prefix):
            self.put(f"{group}/zarr.json", json.dumps(_GROUP).encode())
        return ArrayWriter(self.location, prefix)

    def find[T](self, kind: str, key: str, record_type: type[T]) -> T | None:
        """Return the record committed under `key`, if any."""
        return self.read(commit_path(kind, key), record_type)

    def commit[T](self, kind: str, key: str, record: T) -> T:
        """Commit `record` under `key`, and return it, or the record of an attempt that got there first."""
        if self._create(commit_path(kind, key), _encode(record)):
            return record
        return self.find(kind, key, type(record)) or record

    def runs(self) -> list[int]:
        """Return the numbers of the published runs, oldest first."""
        return sorted(int(stem) for path in self.paths("runs") if (stem := Path(path).stem).isdigit())

    def latest(self) -> int:
        """Return the number of the latest run, or 0."""
        return max(self.runs(), default=0)

    def path_of(self, number: int | str | None) -> str:
        """Return where a run is recorded: by default the latest, or else the one HELD back since then."""
        if number == HELD:
            return f"{HELD}/{self.latest():06}.json"
        if number is not None and not str(number).isdecimal():
            raise InputError(f"{number!r} names no run. Give its number, {HELD!r}, or nothing for the latest.")
        return run_path(self.latest() if number is None else int(number))

    def run[T](self, record_type: type[T], number: int | str | None = None) -> T:
        """Return a run, by default the latest published one."""
        if (record := self.read(self.path_of(number), record_type)) is not None:
            return record
        if number is None:
            raise InputError(f"{self.location} has no finished run. Run `label` with --view.")
        raise InputError(f"{self.location} has no run {number!r}. `dist-smmcl status` lists its runs.")

    def publish(self, record: Any, after: int) -> bool:
        """Make `record` the run that follows the number `after`, unless another job has published one first."""
        return self._create(run_path(after + 1), _encode(record))

    def hold(self, record: Any) -> None:
        """Keep a run for inspection until the next one is published or held."""
        self.put(self.path_of(HELD), _encode(record))

    def version_path(self) -> str | None:
        """Return where the newest version of the collection is recorded, if any is."""
        return max(self.paths(VERSIONS), default=None)

    def add_version(self, record: Any, number: int) -> bool:
        """Record a version of the collection, unless another job has taken its number."""
        return self._create(f"{VERSIONS}/{number:09}.json", _encode(record))

    def paths(self, prefix: str) -> list[str]:
        return list(self.sizes(prefix))

    def sizes(self, prefix: str) -> dict[str, int]:
        entries = obstore.list(self._objects, prefix, chunk_size=1000).collect()
        return {entry["path"]: entry["size"] for entry in entries if entry["path"] != prefix}  # not a folder's marker

    def put(self, path: str, content: bytes) -> None:
        obstore.put(self._objects, path, content, use_multipart=False)

    def delete(self, paths: list[str]) -> None:
        try:
            obstore.delete(self._objects, paths)
        except FileNotFoundError:  # another process is deleting them too, and the rest can wait
            return

    def get(self, path: str) -> bytes | None:
        try:
            return bytes(obstore.get(self._objects, path).bytes())
        except FileNotFoundError:
            return None

    def _is_empty(self) -> bool:
        """A folder that was made in a cloud's console holds a marker: an empty object with the folder's own name."""
        entries = next(obstore.list(self._objects, chunk_size=2), [])
        return not any(entry["path"] or entry["size"] for entry in entries)

    def _create(self, path: str, content: bytes) -> bool:
        """Write an object unless there is one, and return whether the object is this one."""
        for pause in _CONFLICT_PAUSES_S:
            time.sleep(pause)
            try:
                obstore.put(self._objects, path, content, mode="create", use_multipart=False)
            except AlreadyExistsError:
                # A put whose answer was lost is sent again, and meets its own object. S3 also refuses a put while
                # another is under way, and then there is nothing to read yet.
                if (found := self.get(path)) is not None:
                    return found == content
            except BaseError:
                if "://" not in self.location and _lacks_hard_links(self.location):
                    raise InputError(
                        f"{self.location} is on a file system without hard links, such as an SMB or FUSE mount, and "
                        "commits need them. Give a store on a local disk or NFS, or the bucket's own URL."
                    ) from None
                raise
            else:
                return True
        raise StoreError(f"{self.location}/{path} can be neither created nor read. Run the job again.")

    def read[T](self, path: str, record_type: type[T]) -> T | None:
        content = self.get(path)
        if content is None:
            return None
        with suppress(ValueError):
            envelope = msgspec.json.decode(content, type=_Envelope)
            if xxhash.xxh3_128_hexdigest(envelope.record) == envelope.xxh3:
                body: bytes | msgspec.Raw = envelope.record
                if envelope.format < FORMAT:
                    body = msgspec.json.encode(migrated(msgspec.json.decode(body), envelope.format))
                return msgspec.json.decode(body, type=record_type, dec_hook=self._reference)
        raise StoreError(
            f"{self.location}/{path} is damaged. Delete that file, and the job will rebuild what it recorded."
        )

    def _reference(self, _: type, entry: dict[str, Any]) -> Ref:
        stored = Stored(self.location, entry["array"], entry["xxh3"])
        return Excerpt(stored, *entry["rows"]) if "rows" in entry else stored


def in_memory[T](record: T) -> T:
    """Return a copy of a record that holds its arrays itself, and so outlives the store."""
    arrays: list[Ref] = []

    def hold(ref: Ref) -> int:
        arrays.append(Held(ref.get()))
        return len(arrays) - 1

    plain = msgspec.to_builtins(record, enc_hook=hold)
    return msgspec.convert(plain, type(record), dec_hook=lambda _, number: arrays[number])


def _lacks_hard_links(folder: str) -> bool:
    with suppress(OSError), tempfile.NamedTemporaryFile(dir=folder) as file:
        try:
            os.link(file.name, link := Path(f"{file.name}.link"))
        except OSError as error:
            return error.errno not in (errno.ENOSPC, errno.EDQUOT)
        link.unlink()
    return False


def _entry(ref: Stored | Excerpt) -> dict[str, Any]:
    if isinstance(ref, Excerpt):
        return _entry(ref.whole) | {"rows": [ref.start, ref.stop]}
    return {"array": ref.path, "xxh3": ref.digest}


def _encode(record: Any) -> bytes:
    body = msgspec.json.encode(record, enc_hook=_entry)
    return msgspec.json.encode(_Envelope(xxhash.xxh3_128_hexdigest(body), msgspec.Raw(body), FORMAT, uuid4().hex))
