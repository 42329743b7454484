"""The failures that users are told about in one message, without a traceback."""


class InputError(ValueError):
    """The user's files, arrays or settings cannot be used. The message names the place and the remedy."""


class StoreError(RuntimeError):
    """The store cannot be reached or written to, or something that it had committed is missing or damaged."""


class ConvergenceError(RuntimeError):
    """A solver stopped short of its tolerance."""


class HeldBack(RuntimeError):
    """A run finished, but a gate kept it from being published. The store's latest run and the output are unchanged."""


EXPECTED = InputError, StoreError, ConvergenceError, HeldBack, OSError


def exit_status(error: BaseException) -> int:
    return 2 if isinstance(error, InputError) else 3 if isinstance(error, HeldBack) else 1
