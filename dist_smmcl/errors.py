"""The failures that users are told about in one message, without a traceback."""


class InputError(ValueError):
    """The user's files, arrays or settings cannot be used. The message names the place and the remedy."""


class StoreError(RuntimeError):
    """The store cannot be reached or written to, or something that it had committed is missing or damaged."""


class ConvergenceError(RuntimeError):
    """A solver stopped short of its tolerance."""
