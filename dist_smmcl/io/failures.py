"""Turns any library's failure to read into a message: an outage, a refusal, or a fault of the file."""

from collections.abc import Iterator
from contextlib import contextmanager

from dist_smmcl.errors import InputError
from dist_smmcl.io.quoting import redact

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
# By name, because importing these libraries would slow the jobs that do not use them.
_BROKEN_CONNECTIONS = {
    *("ConnectionError", "TimeoutError", "gaierror"),  # Python's, and botocore's own ConnectionError
    *("HTTPClientError", "IncompleteReadError", "ResponseParserError"),  # botocore
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
}
_NO_LOGIN = {"NoCredentialsError", "PartialCredentialsError", "CredentialRetrievalError", "SSOError"}
_NO_LOGIN |= {"TokenRetrievalError", "LoginError"}
_STALE_KEYS = ("ExpiredToken", "InvalidToken")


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
            raise without_ranges(origin) from None
        if isinstance(error, ImportError):
            raise InputError(f"{origin}: a package is needed to read this: {cause}") from None
        if isinstance(error, TypeError | NotImplementedError):
            raise InputError(f"{origin}: holds a type of value that cannot be used here ({cause}).") from None
        raise InputError(
            f"{origin}: cannot be read ({cause}). Check that it is accessible, is not truncated or damaged, "
            "and has the format that its suffix names."
        ) from None


def without_ranges(origin: str) -> InputError:
    return InputError(f"{origin}: its server does not answer range requests. Download it first.")


def outage(error: BaseException) -> BaseException | None:
    """Return the cause of an error, if it is one that may pass by itself."""
    for cause in _causes(error):
        if _status(cause) in _PASSING_STATUSES or _kinds(cause) & _BROKEN_CONNECTIONS:
            return cause
    return None


def is_refusal(error: BaseException) -> bool:
    """Whether credentials are missing, have expired or do not suffice."""
    return any(
        _status(cause) in (401, 403) or _kinds(cause) & _NO_LOGIN or _answer(cause, "Error", "Code") in _STALE_KEYS
        for cause in _causes(error)
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        # The context counts too: zipfile, for one, answers any OSError with "File is not a zip file".
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__ or error.__context__


def _kinds(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}


def _status(error: BaseException) -> object:
    return _answer(error, "ResponseMetadata", "HTTPStatusCode") or getattr(error, "status", None)


def _answer(error: BaseException, part: str, name: str) -> object:
    """Return a field of the answer that botocore attaches to its errors."""
    response = getattr(error, "response", None)
    return response.get(part, {}).get(name) if isinstance(response, dict) else None
