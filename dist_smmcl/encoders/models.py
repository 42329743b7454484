"""Pretrained models' files, from a folder or the Hugging Face hub. Only weights and settings are read, never code."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import xxhash
from msgspec import Struct

from dist_smmcl.errors import InputError
from dist_smmcl.importing import IMPORTING
from dist_smmcl.io.quoting import redact
from dist_smmcl.store import content_hash

MODELS = "text_model", "image_model"
"""The settings that name a model."""


class Model(Struct, frozen=True):
    """Files that every worker, and every later job, must find the same."""

    name: str
    """On the hub, or the absolute path of a folder."""
    revision: str | None
    files: list[str]
    digest: str

    @classmethod
    def find(cls, name: str, wanted: Sequence[Sequence[str]]) -> Model:
        """Fetch a model as it is now. Of each group of `wanted` files it takes the first that there is."""
        name = full_name(name)
        found = [_first_of(name, group) for group in wanted]
        files, paths = [file for file, _ in found], [path for _, path in found]
        revision = None if Path(name).is_absolute() else paths[0].parents[files[0].count("/")].name
        return cls(name, revision, files, _digest(paths))

    def paths(self) -> list[Path]:
        """Return the files on this machine, fetching them if need be."""
        paths = [fetch(self.name, file, self.revision) for file in self.files]
        if _digest(paths) != self.digest:
            raise InputError(
                f"the model {self.name} has changed since the first rows were encoded. Restore its files, or label "
                "into a new store."
            )
        return paths


def full_name(name: str) -> str:
    """Return a folder's absolute path, and any other name as it is."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() or name.startswith((".", "/", "~")) else name


def fetch(name: str, file: str, revision: str | None = None) -> Path:
    """Return the path of one of a model's files, or raise OSError."""
    if Path(name).is_absolute():
        if not Path(name, file).is_file():
            raise FileNotFoundError(f"it has no {file}" if Path(name).is_dir() else "there is no such folder")
        return Path(name, file)
    with IMPORTING:
        from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:  # The hub and its HTTP client each have their own types of error.
        raise OSError(f"{file} could not be downloaded: {str(error).partition('. ')[0]}") from None


@contextmanager
def loading(name: str, remedy: str) -> Iterator[None]:
    """Turn any failure to fetch or run a model into an InputError."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # Each runtime has its own types of error.
        cause = " ".join(redact(str(error)).split())[:300] or type(error).__name__
        raise InputError(f"the model {redact(name)} cannot be used ({cause}). {remedy}") from None


def _first_of(name: str, files: Sequence[str]) -> tuple[str, Path]:
    errors = []
    for file in files:
        try:
            return file, fetch(name, file)
        except OSError as error:
            errors.append(error)
    raise errors[0]


def _digest(paths: Sequence[Path]) -> str:
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, xxhash.xxh3_128).hexdigest())
    return content_hash(digests)
