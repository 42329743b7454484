"""How messages quote what the user gave: briefly, and without credentials."""

import re
from collections.abc import Sequence

from dist_smmcl.config.urls import AZURE_CONTAINER

_LONGEST_QUOTE = 60


def redact(text: str) -> str:
    """Remove the user, password and query string from every URL in `text`."""
    # Libraries quote URLs without their scheme too, so each part is known by its own shape.
    text = re.sub(r"\?[^\s'\"@=]*=[^\s'\"]*", "", text)
    text = re.sub(rf"({AZURE_CONTAINER})|(?<=://)\S*@|[^\s/'\":]+:(?!//)\S+@", r"\1", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text)


def listed(names: Sequence[str], most: int = 8) -> str:
    """Quote the first few names for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(quoted(name) for name in names[:most]) + more


def quoted(value: object) -> str:
    """Quote a name or a cell for a message, cutting a long one short."""
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 4]}...{text[-1]}"
