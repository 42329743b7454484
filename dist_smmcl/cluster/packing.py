"""Tasks packed for a cluster. Data that is on its workers already stays there, as the tasks' dependencies.

Dask looks for futures among a task's arguments only, and ours are deep inside the readers that a closure refers to.
"""

import io
import pickle
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

if TYPE_CHECKING:
    from distributed import Client, Future

COPIED_BYTES = 1 << 16
"""An array of this size or more is sent from where it lies, without a copy in the pickle."""

_dependencies: ContextVar[list[Any]] = ContextVar("dependencies")


class Remote:
    """A value on a cluster. Once unpickled it is the value itself, which only a `Packed` does without fetching it."""

    def __init__(self, future: Future) -> None:
        self.future = future

    def __reduce__(self) -> tuple[Any, ...]:
        return _itself, (self.future.result(),)


class Packed[T]:
    def __init__(self, pickled: bytes, buffers: list[np.ndarray]) -> None:
        self.pickled, self.buffers = pickled, buffers

    def open(self, dependencies: list[Any]) -> T:
        """Return the content, given the values of the futures that `pack` returned."""
        with _dependencies.set(dependencies):
            return pickle.loads(self.pickled, buffers=self.buffers)


def pack[T](content: T, client: Client) -> tuple[Packed[T], list[Future]]:
    """Return the content as it is sent to the client's workers, and the futures that it needs."""
    file = io.BytesIO()
    packer = _Packer(file, client)
    packer.dump(content)
    return Packed(file.getvalue(), packer.buffers), packer.futures


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, client: Client) -> None:
        buffers: list[np.ndarray] = []

        def is_copied(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < COPIED_BYTES:
                return True
            buffers.append(np.frombuffer(buffer.raw(), np.uint8))
            return False

        super().__init__(file, protocol=5, buffer_callback=is_copied)
        self.client, self.buffers, self.futures = client, buffers, list[Any]()

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Remote and value.future.client is self.client:
            self.futures.append(value.future)
            return _dependency, (len(self.futures) - 1,)
        return super().reducer_override(value)


def _itself(value: Any) -> Any:
    return value


def _dependency(number: int) -> Any:
    return _dependencies.get()[number]
