"""The largest job that is accepted."""

from dist_smmcl.errors import InputError

MAX_ROWS = 100_000_000
MAX_CLASSES = 10_000
MAX_DENSE_WIDTH = 100_000
MAX_SPARSE_WIDTH = 2**24
MAX_VIEWS = 32


def enforce(origin: str, count: int, limit: int, things: str, remedy: str) -> None:
    """Raise an InputError if `count` is above `limit`."""
    if count > limit:
        raise InputError(f"{origin}: {count:,} {things} are more than the limit of {limit:,}. {remedy}")
