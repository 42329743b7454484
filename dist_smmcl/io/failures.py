"""Tells a service's outage or refusal from a fault of the file, whichever library has wrapped the error."""

from collections.abc import Iterator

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
