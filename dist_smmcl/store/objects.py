"""Local folders and object-store URLs behind one interface."""

import re
from pathlib import Path

from obstore.store import LocalStore, ObjectStore, from_url


def objects_at(location: str) -> ObjectStore:
    """Return the objects under a folder or URL. Credentials come from the environment."""
    return from_url(location) if "://" in location else LocalStore(Path(location), mkdir=True, automatic_cleanup=True)


def without_credentials(location: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", location)
