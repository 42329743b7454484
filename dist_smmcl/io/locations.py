"""Where an input or an output lives: at a local path or a URL."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from glob import glob
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from dist_smmcl.config.urls import S3_SCHEMES
from dist_smmcl.errors import InputError
from dist_smmcl.importing import IMPORTING
from dist_smmcl.io.downloads import Downloads, Fetch, RemoteFile
from dist_smmcl.io.failures import outages, without_ranges
from dist_smmcl.io.quoting import redact
from dist_smmcl.store.aws import Profile, current_profile

_FORMATS = {
    "npy": [".npy"],
    "npz": [".npz"],
    "zarr": [".zarr"],
    "parquet": [".parquet", ".pq"],
    "arrow": [".arrow", ".arrows", ".feather", ".ipc"],
    "jsonl": [".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz"],
    "text": [".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz"],
    "xlsx": [".xlsx"],
    "hdf5": [".h5", ".hdf5"],
    "matlab": [".mat"],
}
ARRAY_FORMATS = ("npy", "npz", "zarr", "hdf5", "matlab")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif")
_REQUESTS_AT_ONCE = 16


def format_by_name(file_name: str) -> str | None:
    return next((kind for kind, suffixes in _FORMATS.items() if file_name.lower().endswith(tuple(suffixes))), None)


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts `part.2` before `part.10`."""
    return [int(piece) if place % 2 else piece for place, piece in enumerate(re.split(r"(\d+)", name))]


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL."""

    path: str = field(repr=False)
    origin: str
    """The path as the user gave it, without credentials."""
    frame: Any = field(default=None, repr=False, compare=False)
    """The DataFrame that stands in for a file."""
    downloads: Downloads | None = field(default=None, repr=False, compare=False)
    """Where the bytes that are fetched from a URL are kept."""

    @classmethod
    def of(cls, path: str) -> Location:
        if "://" in path and not path.startswith("file://"):
            return cls(path, redact(path), downloads=Downloads.shared())
        return cls(str(Path(path.removeprefix("file://")).expanduser().absolute()), path)

    @property
    def is_local(self) -> bool:
        return "://" not in self.path

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.origin).name

    @property
    def is_pattern(self) -> bool:
        if self.is_local:
            return bool(re.search(r"[*?[]", self.origin)) and not exists_locally(self.path)
        return "*" in self.origin

    @property
    def root(self) -> str:
        """The path up to the folder in which a pattern's wildcards begin."""
        return re.sub(r"[^/]*[*?[].*", "", self.path) if self.is_pattern else self.path

    def exists(self) -> bool:
        if self.is_local:
            return exists_locally(self.path)
        filesystem, path = self.filesystem()
        return filesystem.exists(path)

    def is_folder(self) -> bool:
        if self.is_local:
            return Path(self.path).is_dir()
        filesystem, path = self.filesystem()
        return not self.path.startswith("http") and bool(filesystem.isdir(path))

    def folder(self) -> Location | None:
        """Return where the relative paths in this table start. A DataFrame has no such place."""
        if self.frame is not None:
            return None
        if self.is_pattern:
            return Location.of(self.root)
        return self if self.is_folder() else Location.of(self.path.partition("?")[0].rpartition("/")[0] or "/")

    def child(self, name: str) -> Location:
        return replace(self, path=f"{self.path.rstrip('/')}/{name}", origin=f"{self.origin.rstrip('/')}/{name}")

    def matches(self) -> list[Location]:
        """Return the files that a pattern matches, in their natural order. Any other path stands for itself."""
        if not self.is_pattern:
            return [self]
        paths = local_matches(self.origin) if self.is_local else _remote_matches(self)
        paths = [path for path in paths if not PurePosixPath(path).name.startswith(("~$", "_SUCCESS"))]
        if not paths:
            raise InputError(f"{self.origin}: no file matches this pattern. Check the path.")
        return [Location.of(path) for path in sorted(paths, key=natural_order)]

    def resolved(self) -> str:
        """Return the path with links followed, so that two names of one file compare equal."""
        return str(Path(self.path).resolve()) if self.is_local else self.path

    def filesystem(self) -> tuple[Any, str]:
        """Return the fsspec file system, and the path within it. It remembers no listing, which could be stale."""
        with IMPORTING:
            import fsspec

        options = _s3_options(current_profile()) if self.path.startswith(S3_SCHEMES) else {}
        filesystem, path = fsspec.url_to_fs(self.path, **options)
        filesystem.invalidate_cache()
        return filesystem, path

    def open(self) -> IO[bytes]:
        if self.is_local:
            return Path(self.path).open("rb")
        if ranged := self._ranged():
            return cast(IO[bytes], RemoteFile(*ranged))
        filesystem, path = self.filesystem()
        return filesystem.open(path, "rb")

    def read_bytes(self) -> bytes:
        """Return a small file whole, and keep no copy."""
        if self.is_local:
            return Path(self.path).read_bytes()
        with outages(self.origin):
            filesystem, path = self.filesystem()
            return filesystem.cat_file(path)

    def read_ranges(self, starts: list[int], stops: list[int]) -> bytes:
        """Return some ranges of a remote file's bytes, one after the other."""
        if ranged := self._ranged():
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as requests:
                return b"".join(requests.map(ranged[0], starts, stops))
        filesystem, path = self.filesystem()
        data = b"".join(filesystem.cat_ranges([path] * len(starts), starts, stops, on_error="raise"))
        if len(data) > sum(stops) - sum(starts):
            raise without_ranges(self.origin)
        return data

    def _ranged(self) -> tuple[Fetch, int] | None:
        """For a file in an object store, return a reader of ranges that fetches each byte once, and the file's size."""
        if self.downloads is None or self.path.startswith("http"):  # a web server may not answer range requests
            return None
        filesystem, path = self.filesystem()
        info = filesystem.info(path)
        if not (etag := info.get("ETag") or info.get("etag")):
            return None

        def fetch(start: int, stop: int) -> bytes:
            if len(data := filesystem.cat_file(path, start=start, end=stop)) != stop - start:
                raise InputError(f"{self.origin} changed while the job was reading it. Run the job again.")
            return data

        return partial(self.downloads.read, f"{self.path} {etag}", info["size"], fetch), info["size"]

    def format(self) -> str:
        """Return the kind of file, by its suffix; or of folder, by what it holds."""
        if self.frame is not None:
            return "arrow"
        if self.file_name.lower().endswith(IMAGE_SUFFIXES):
            return "image"
        kind = format_by_name(self.file_name)
        if kind in ARRAY_FORMATS or (kind and not self.is_folder()):
            return kind
        if self.is_folder():
            is_zarr = any(self.child(name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))
            return "zarr" if is_zarr else "parquet"
        filesystem, path = self.filesystem()
        if filesystem.exists(f"{path}/zarr.json"):
            return "zarr"
        filesystem.info(path)  # A path that leads nowhere is reported as such.
        known = ", ".join(suffixes[0] for suffixes in _FORMATS.values())
        raise InputError(f"{self.origin}: this kind of file is not read. Save it as one of {known}.")


@lru_cache(1)
def _s3_options(profile: Profile) -> dict[str, Any]:
    with IMPORTING:
        import fsspec.config
        import s3fs

    s3fs.S3FileSystem.clear_instance_cache()  # those hold the keys of the previous profile
    client = {"region_name": profile.region} | fsspec.config.conf.get("s3", {}).get("client_kwargs", {})
    return {"use_listings_cache": False, "client_kwargs": client}


def local_matches(pattern: str) -> list[str]:
    if "://" in pattern.removeprefix("file://"):
        return []
    return glob(os.path.expanduser(pattern.removeprefix("file://")), recursive=True)  # noqa: PTH111, PTH207


def _remote_matches(location: Location) -> list[str]:
    """fsspec's own `glob` leaves out a folder whose listing fails, so an outage would drop rows without a word."""
    from fsspec.utils import glob_translate

    filesystem, pattern = location.filesystem()
    root = re.sub(r"[^/]*[*?[].*", "", pattern)
    if "**" in pattern:  # An object store answers this with one listing.
        paths = filesystem.find(root, withdirs=True)
    else:
        paths, pieces = [root], pattern[len(root) :].split("/")
        for level, piece in enumerate(pieces, 1):
            paths = [
                name
                for folder in paths
                for entry in filesystem.ls(folder, detail=True)
                if (name := entry["name"].rstrip("/")) != folder.rstrip("/")  # not the folder's marker
                and fnmatchcase(name.rpartition("/")[2], piece)
                and (entry["type"] == "directory" or level == len(pieces))
            ]
    return [location.root + path[len(root) :] for path in filter(re.compile(glob_translate(pattern)).match, paths)]


def exists_locally(path: str) -> bool:
    return "://" not in path and os.path.exists(path)  # noqa: PTH110 (Path raises if the name is too long.)
