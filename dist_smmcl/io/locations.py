"""Where an input lives: `[name=]path[#selector]`, local or by URL, and how messages name it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO, Any

from dist_smmcl.errors import InputError

_FORMATS = {
    "npy": [".npy"],
    "npz": [".npz"],
    "zarr": [".zarr"],
    "parquet": [".parquet", ".pq"],
    "text": [".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz"],
    "xlsx": [".xlsx"],
    "hdf5": [".h5", ".hdf5"],
    "matlab": [".mat"],
}
TABLE_FORMATS = ("text", "xlsx", "parquet")
AS_FEATURES = "as-features"


def redact(text: str) -> str:
    """Remove the user, password and query string from every URL in `text`."""
    # Libraries quote URLs without their scheme too, so each part is known by its own shape.
    text = re.sub(r"\?[^\s'\"@=]*=[^\s'\"]*", "", text)
    text = re.sub(r"(?<=://)\S*@|[^\s/'\":]+:(?!//)\S+@", "", text)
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

    @classmethod
    def of(cls, path: str) -> Location:
        if "://" in path and not path.startswith("file://"):
            return cls(path, redact(path))
        return cls(str(Path(path.removeprefix("file://")).expanduser().absolute()), path)

    @property
    def is_local(self) -> bool:
        return "://" not in self.path

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.origin).name

    def resolved(self) -> str:
        """Return the path with links followed, so that two names of one file compare equal."""
        return str(Path(self.path).resolve()) if self.is_local else self.path

    def filesystem(self) -> tuple[Any, str]:
        """Return the fsspec file system, and the path within it."""
        import fsspec

        return fsspec.url_to_fs(self.path)

    def open(self) -> IO[bytes]:
        if self.is_local:
            return Path(self.path).open("rb")
        filesystem, path = self.filesystem()
        return filesystem.open(path, "rb")

    def format(self) -> str:
        """Return the kind of file, by its suffix; or of folder, by what it holds."""
        for kind, suffixes in _FORMATS.items():
            if self.file_name.lower().endswith(tuple(suffixes)):
                return kind
        filesystem, path = self.filesystem()
        if filesystem.info(path)["type"] == "directory":
            is_zarr = any(filesystem.exists(f"{path}/{name}") for name in ("zarr.json", ".zarray", ".zgroup"))
            return "zarr" if is_zarr else "parquet"
        known = ", ".join(suffixes[0] for suffixes in _FORMATS.values())
        raise InputError(f"{self.origin}: this kind of file is not read. Save it as one of {known}.")


@contextmanager
def reading(origin: str) -> Iterator[None]:
    """Turn a library's failure to read into an InputError. The cause is dropped, as it may quote credentials."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except FileNotFoundError:
        raise InputError(f"{origin}: no such file or folder. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{origin}: the text is not in UTF-8. Save the file as 'CSV UTF-8'.") from None
    except Exception as error:  # Each format's library, and each file system, has its own types of error.
        cause = " ".join(redact(str(error)).split())[:300] or type(error).__name__
        if isinstance(error, ImportError):
            raise InputError(f"{origin}: a package is needed to read this: {cause}") from None
        raise InputError(
            f"{origin}: cannot be read ({cause}). Check that it is accessible, is not truncated or damaged, "
            "and has the format that its suffix names."
        ) from None


@dataclass(frozen=True)
class Spec:
    """One `--view`, `--graph` or `--labels` argument."""

    name: str | None
    location: Location
    selector: tuple[str, ...]
    """Names or wildcards of columns or variables. One that starts with `-` is left out."""
    as_features: bool

    @classmethod
    def parse(cls, text: str) -> Spec:
        name, selector = None, ""
        named = re.fullmatch(r"([\w.\- ]+)=(.+)", text)
        if named and not _exists(text) and not _exists(text.rpartition("#")[0]):
            name, text = named.groups()
        after_credentials = text.rpartition("@")[2] if "://" in text else text
        if "#" in after_credentials and not _exists(text):
            text, _, selector = text.rpartition("#")
        terms = [term.strip() for term in selector.split(",") if term.strip()]
        return cls(name, Location.of(text), tuple(term for term in terms if term != AS_FEATURES), AS_FEATURES in terms)

    @property
    def origin(self) -> str:
        return self.location.origin

    def portable(self) -> str:
        """Return the argument with an absolute path, and without credentials."""
        terms = ",".join([*self.selector, *[AS_FEATURES] * self.as_features])
        path = self.location.path if self.location.is_local else self.origin
        return (f"{self.name}=" if self.name else "") + path + (f"#{terms}" if terms else "")

    def chosen(self, names: Sequence[str]) -> list[str]:
        """Return the names that the selector asks for, in its order."""
        found = [self._find(term, names) for term in self.selector if not term.startswith("-")]
        return list(dict.fromkeys(name for group in found for name in group))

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


def listed(names: Sequence[str], most: int = 12) -> str:
    """Quote the first few names for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in names[:most]) + more


def _exists(path: str) -> bool:
    return "://" not in path and os.path.exists(path)  # noqa: PTH110 (Path raises if the name is too long.)
