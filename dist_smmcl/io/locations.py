"""Where an input lives: `[name=]path[#selector]`, local or by URL, and how messages name it."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from glob import escape, glob
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from dist_smmcl.config.urls import AZURE_CONTAINER, S3_SCHEMES
from dist_smmcl.errors import InputError
from dist_smmcl.importing import IMPORTING
from dist_smmcl.io.downloads import Downloads, Fetch, RemoteFile
from dist_smmcl.io.failures import is_refusal, outage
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
AS_FEATURES, NO_ID, BY_POSITION, BY_NUMBER = "as-features", "no-id", "by-position", "by-number"
_FLAGS = (AS_FEATURES, NO_ID, BY_POSITION, BY_NUMBER, "header", "no-header")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif")
COLUMN_KINDS = ("number", "category", "date", "text", "image")
_LONGEST_QUOTE = 60
_REQUESTS_AT_ONCE = 16


class FrameArgument(str):
    """Stands for a DataFrame where the path of a file is expected. Its text is the name that messages use."""

    frame: Any

    @classmethod
    def of(cls, frame: Any, name: str) -> FrameArgument:
        argument = cls(name)
        argument.frame = frame
        return argument


def format_by_name(file_name: str) -> str | None:
    return next((kind for kind, suffixes in _FORMATS.items() if file_name.lower().endswith(tuple(suffixes))), None)


def redact(text: str) -> str:
    """Remove the user, password and query string from every URL in `text`."""
    # Libraries quote URLs without their scheme too, so each part is known by its own shape.
    text = re.sub(r"\?[^\s'\"@=]*=[^\s'\"]*", "", text)
    text = re.sub(rf"({AZURE_CONTAINER})|(?<=://)\S*@|[^\s/'\":]+:(?!//)\S+@", r"\1", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text)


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
            return bool(re.search(r"[*?[]", self.origin)) and not _exists(self.path)
        return "*" in self.origin

    @property
    def root(self) -> str:
        """The path up to the folder in which a pattern's wildcards begin."""
        return re.sub(r"[^/]*[*?[].*", "", self.path) if self.is_pattern else self.path

    def exists(self) -> bool:
        if self.is_local:
            return _exists(self.path)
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
        paths = _glob(self.origin) if self.is_local else _remote_glob(self)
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
            raise _without_ranges(self.origin)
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


@contextmanager
def outages(origin: str) -> Iterator[None]:
    """Turn a failure that may pass into a ConnectionError, after which a submitted job is tried again."""
    try:
        yield
    except InputError, Outage:
        raise
    except Exception as error:
        if (cause := outage(error)) is None:
            raise
        raise Outage(f"{origin}: its server is down or cannot be reached ({_described(cause)}). Try again.") from None


class Outage(ConnectionError):
    """The server of an input or an output failed, though the client library tried several times."""


def _described(error: BaseException) -> str:
    return " ".join(redact(str(error)).split())[:300] or type(error).__name__


@contextmanager
def reading(origin: str) -> Iterator[None]:
    """Turn a library's failure to read into an InputError or an Outage. The cause may quote credentials."""
    try:
        with outages(origin):
            yield
    except InputError, Outage, MemoryError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{origin}: the text is not in UTF-8. Save the file as 'CSV UTF-8'.") from None
    except Exception as error:  # Each format's library, and each file system, has its own types of error.
        cause = _described(error)
        if is_refusal(error):
            raise InputError(f"{origin}: access is refused ({cause}). Check the credentials.") from None
        if isinstance(error, FileNotFoundError):
            raise InputError(f"{origin}: no such file or folder. Check the path.") from None
        if "support range requests" in str(error):  # fsspec's ValueError
            raise _without_ranges(origin) from None
        if isinstance(error, ImportError):
            raise InputError(f"{origin}: a package is needed to read this: {cause}") from None
        if isinstance(error, TypeError | NotImplementedError):
            raise InputError(f"{origin}: holds a type of value that cannot be used here ({cause}).") from None
        raise InputError(
            f"{origin}: cannot be read ({cause}). Check that it is accessible, is not truncated or damaged, "
            "and has the format that its suffix names."
        ) from None


def _without_ranges(origin: str) -> InputError:
    return InputError(f"{origin}: its server does not answer range requests. Download it first.")


@dataclass(frozen=True)
class Spec:
    """One `--view`, `--graph` or `--labels` argument."""

    name: str | None
    location: Location
    selector: tuple[str, ...]
    """Names or wildcards of columns or variables. One that starts with `-` is left out."""
    flags: frozenset[str] = frozenset()
    """The words after '#' that say how to read the file, such as `header`."""
    key: str | None = None
    """The id column, if `id=NAME` names it."""
    kinds: tuple[tuple[str, str], ...] = ()
    """Names or wildcards of columns, each with the kind that `NAME:KIND` gives it."""

    @classmethod
    def parse(cls, text: str) -> Spec:
        if isinstance(text, FrameArgument):
            return cls(None, Location(f"frame://{text}", str(text), text.frame), ())
        name, selector = None, ""
        named = re.fullmatch(r"([\w.\- ]+)=(.+)", text)
        if named and not any(_exists(path) or _glob(path) for path in (text, text.rpartition("#")[0])):
            name, text = named.groups()
        after_credentials = text.rpartition("@")[2] if "://" in text else text
        if "#" in after_credentials and not _exists(text):
            text, _, selector = text.rpartition("#")
        terms = [term.strip() for term in selector.split(",") if term.strip()]
        key = next((term[3:] for term in terms if term.startswith("id=")), None)
        typed = [term for term in terms if ":" in term and term.rpartition(":")[2] in COLUMN_KINDS]
        kinds = tuple(term.rpartition(":")[::2] for term in typed)
        columns = tuple(term for term in terms if term not in (*_FLAGS, *typed) and not term.startswith("id="))
        return cls(name, Location.of(text), columns, frozenset(terms) & frozenset(_FLAGS), key, kinds)

    @property
    def origin(self) -> str:
        return self.location.origin

    @property
    def as_features(self) -> bool:
        return AS_FEATURES in self.flags

    @property
    def header(self) -> bool | None:
        """Whether the first line is a header, if that was said."""
        return True if "header" in self.flags else False if "no-header" in self.flags else None

    def at(self, location: Location) -> Spec:
        return replace(self, location=location)

    def expanded(self) -> list[Spec]:
        """Return an argument for each file that a pattern matches."""
        with reading(self.origin):
            return [self.at(location) for location in self.location.matches()]

    def without(self, names: Sequence[str]) -> Spec:
        """Return the argument with these columns left out."""
        return replace(self, selector=(*self.selector, *(f"-{escape(name).replace(',', '?')}" for name in names)))

    def portable(self) -> str:
        """Return the argument with an absolute path, and without credentials."""
        key = [] if self.key is None else [f"id={self.key}"]
        terms = ",".join([*self.selector, *map(":".join, self.kinds), *sorted(self.flags), *key])
        path = self.location.path if self.location.is_local else self.origin
        return (f"{self.name}=" if self.name else "") + path + (f"#{terms}" if terms else "")

    def chosen(self, names: Sequence[str]) -> list[str]:
        """Return the names that the selector asks for, in its order."""
        found = [self._find(term, names) for term in self.selector if not term.startswith("-")]
        return list(dict.fromkeys(name for group in found for name in group))

    def told_kinds(self, names: Sequence[str]) -> dict[str, str]:
        """Return the kinds that the selector gives to columns. A later term overrides an earlier one."""
        return {name: kind for term, kind in self.kinds for name in self._find(term, names)}

    def excluded(self, names: Sequence[str]) -> set[str]:
        """Return the names that the selector leaves out."""
        return {name for term in self.selector if term.startswith("-") for name in self._find(term[1:], names)}

    def _find(self, term: str, names: Sequence[str]) -> list[str]:
        found = [name for name in names if name == term or fnmatchcase(name, term) or name.startswith(f"{term}/")]
        found = found or [name for name in names if name.casefold() == term.casefold()]
        if not found:
            raise InputError(
                f"{self.origin}: nothing in it is called {term!r}. After '#', choose from {listed(names)}."
            )
        return found


def listed(names: Sequence[str], most: int = 8) -> str:
    """Quote the first few names for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(quoted(name) for name in names[:most]) + more


def quoted(value: object) -> str:
    """Quote a name or a cell for a message, cutting a long one short."""
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 4]}...{text[-1]}"


def _glob(pattern: str) -> list[str]:
    if "://" in pattern.removeprefix("file://"):
        return []
    return glob(os.path.expanduser(pattern.removeprefix("file://")), recursive=True)  # noqa: PTH111, PTH207


def _remote_glob(location: Location) -> list[str]:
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


def _exists(path: str) -> bool:
    return "://" not in path and os.path.exists(path)  # noqa: PTH110 (Path raises if the name is too long.)
