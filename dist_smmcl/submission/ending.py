"""How a job ended, in a form that crosses processes and fits a pod's termination message."""

import msgspec
from msgspec import Struct

from dist_smmcl.errors import EXPECTED

MOST_BYTES = 4096
"""Kubernetes cuts a longer termination message short."""
_ERRORS = {kind.__name__: kind for kind in EXPECTED}


class JobFailed(OSError):
    """A submitted job was cancelled or lost, or failed for a reason other than its input, its store or a gate."""


class Ending(Struct, frozen=True):
    message: str
    """The summary of the run, or what went wrong."""
    error: str = ""
    """The name of the failure's type. It is empty after a success."""

    @classmethod
    def of(cls, error: BaseException) -> Ending:
        return cls(str(error), next(name for name, kind in _ERRORS.items() if isinstance(error, kind)))

    @classmethod
    def failure(cls, message: str) -> Ending:
        return cls.of(JobFailed(message))

    @classmethod
    def decode(cls, text: str | bytes) -> Ending | None:
        """Return None for the text of a runner that was killed before it could write all of it."""
        try:
            return msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError:
            return None

    def encode(self) -> bytes:
        ending = self
        while len(text := msgspec.json.encode(ending)) > MOST_BYTES:
            ending = Ending(ending.message[: len(ending.message) * 9 // 10] + "…", self.error)
        return text

    def exception(self) -> Exception:
        kind = _ERRORS.get(self.error, OSError)
        return (JobFailed if kind is OSError else kind)(self.message)


CANCELLED = Ending("the job was cancelled. Submitted again, it resumes from the store.", "cancelled")
