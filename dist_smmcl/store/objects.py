"""Local folders and object-store URLs behind one interface."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from dist_smmcl.config.urls import S3_SCHEMES
from dist_smmcl.errors import StoreError
from dist_smmcl.store.aws import Profile, current_profile


def objects_at(location: str) -> ObjectStore:
    """Return the objects under a folder or URL. Credentials come from the environment, so no record holds any."""
    return _objects_at(location, current_profile() if location.startswith(S3_SCHEMES) else None)


@lru_cache(16)
def _objects_at(location: str, profile: Profile | None) -> ObjectStore:
    if profile is not None:
        return from_url(location, **profile.obstore_options())
    return from_url(location) if "://" in location else LocalStore(Path(location), automatic_cleanup=True)


@contextmanager
def store_failures(location: str | Path | None) -> Iterator[None]:
    """Turn a full disk, a refused request or an unreachable service into a StoreError."""
    try:
        yield
    except BaseError as error:
        # The rest of the message can quote the service's answer, and with it an access key's id.
        cause = str(error).partition("\n")[0].partition("<")[0]
        raise StoreError(f"the store {location} cannot be read or written: {cause}") from None
