"""What a user holds of a submitted job, wherever it runs."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, Self

from dist_smmcl.errors import HeldBack, InputError
from dist_smmcl.submission.ending import Ending

POLL_S = 0.5
LONGEST_OUTAGE_S = 300
"""For so long, `follow` waits for a cluster that does not answer."""
State = Literal["pending", "running", "succeeded", "held back", "failed", "cancelled"]


class Unavailable(ConnectionError):
    """The cluster does not answer now. It still has the job, and may answer later."""


@dataclass(frozen=True)
class Status:
    state: State
    detail: str = ""
    """What the job waits for, its stage, or how it ended."""
    ending: Ending | None = field(default=None, repr=False)

    @classmethod
    def ended(cls, ending: Ending) -> Status:
        states: dict[str, State] = {"": "succeeded", HeldBack.__name__: "held back", "cancelled": "cancelled"}
        return cls(states.get(ending.error, "failed"), ending.message, ending)

    @property
    def finished(self) -> bool:
        return self.ending is not None

    def __str__(self) -> str:
        return f"{self.state}: {self.detail}" if self.detail else self.state


class Job(ABC):
    """A handle on a submitted job. Closing or dropping it leaves the job running."""

    id: str

    @abstractmethod
    def status(self) -> Status: ...

    @abstractmethod
    def logs(self) -> str:
        """Return what the job has printed so far."""

    @abstractmethod
    def cancel(self) -> None:
        """Stop the job. What it has committed stays in the store."""

    @abstractmethod
    def _resubmit(self) -> Job: ...

    @abstractmethod
    def close(self) -> None:
        """Let go of the connection to the cluster."""

    def follow(self, timeout: float | None = None) -> Iterator[Status]:
        """Yield the status whenever it changes, until the job has finished."""
        start = answered = time.monotonic()
        last = None
        while True:
            try:
                status = self.status()
            except Unavailable:
                if time.monotonic() - answered > LONGEST_OUTAGE_S:
                    raise
            else:
                if status != last:
                    yield (last := status)
                if status.finished:
                    return
                answered = time.monotonic()
            if timeout is not None and time.monotonic() - start > timeout:
                raise TimeoutError(f"the job {self.id} goes on after {timeout:g} s. It is {last or 'out of reach'}")
            time.sleep(POLL_S)

    def result(self, timeout: float | None = None) -> str:
        """Wait for the job. Return the summary that `label` would print, or raise what it would raise."""
        *_, last = self.follow(timeout)
        assert last.ending is not None
        if last.ending.error:
            raise last.ending.exception()
        return last.ending.message

    def retry(self) -> Job:
        """Submit a finished job again, under a new id. It resumes from the store."""
        if not (status := self.status()).finished:
            raise InputError(f"the job {self.id} is still {status.state}. Wait for it, or cancel it.")
        return self._resubmit()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<job {self.id}>"
