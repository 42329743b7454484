"""What a Dask scheduler keeps about a job for as long as it lives: a few notes, and the log."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from distributed import Client

from dist_smmcl.submission.ending import Ending

Note = Literal["keys", "line", "cancelled", "ending"]


@dataclass(frozen=True)
class Ledger:
    client: Client
    job_id: str

    def get(self, note: Note) -> Any:
        return self._ask(lambda client: client.get_metadata(["dist-smmcl", self.job_id, note], None))

    def set(self, note: Note, value: Any) -> None:
        self._ask(lambda client: client.set_metadata(["dist-smmcl", self.job_id, note], value))

    def ending(self) -> Ending | None:
        return Ending.decode(self.get("ending") or "")

    def end(self, ending: Ending) -> None:
        self.set("ending", ending.encode())

    def write(self, line: str) -> None:
        self._ask(lambda client: client.log_event(self.job_id, line))
        self.set("line", line)

    def log(self) -> str:
        return "\n".join(line for _, line in self._ask(lambda client: client.get_events(self.job_id)))

    def task_state(self) -> str | None:
        """Return Dask's word for the state of the task that supervises the job, if it still has that task."""
        return self._ask(lambda client: client.sync(client.scheduler.get_task_status, keys=[self.job_id]))[self.job_id]

    def _ask(self, call: Callable[[Client], Any]) -> Any:
        if self.client.status == "running":
            with suppress(OSError):
                return call(self.client)
        raise ConnectionError(
            f"the connection to the scheduler of {self.job_id} is gone. Attach again; if the scheduler has "
            "restarted, submit again, and the job resumes from the store."
        )
