"""Dask arrays and DataFrames as views. A job reads a view several times, so each chunk is computed once and kept.

On a cluster it stays with the worker that made it. Otherwise it goes to a spool.
"""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np
from dask.core import flatten
from scipy import sparse

from dist_smmcl.cluster.engine import client_for
from dist_smmcl.cluster.packing import Remote
from dist_smmcl.errors import InputError
from dist_smmcl.io.quoting import redact
from dist_smmcl.io.readers import Array, MemoryReader, as_block, check_numbers
from dist_smmcl.io.spool import Spool
from dist_smmcl.io.stacking import StackedReader
from dist_smmcl.io.values import Block
from dist_smmcl.io.views import Reader


def is_dask(data: Any) -> bool:
    return type(data).__module__.partition(".")[0] == "dask"


def computed_together(**arguments: Any) -> list[Any]:
    """Return arguments, such as labels, with any Dask collections in memory. A dictionary's values count too."""
    lazy = {
        id(data): (origin, data)
        for origin, given in arguments.items()
        for data in (given.values() if type(given) is dict else [given])
        if is_dask(data)
    }
    if not lazy:
        return list(arguments.values())
    origins, collections = zip(*lazy.values(), strict=True)
    with _computing(dict.fromkeys(origins)), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Computing mixed collections")  # arrays beside DataFrames
        values = dict(zip(lazy, dask.compute(*collections), strict=True))
    return [
        {name: values.get(id(data), data) for name, data in given.items()}
        if type(given) is dict
        else values.get(id(given), given)
        for given in arguments.values()
    ]


@contextmanager
def _computing(origins: Iterable[str]) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the user's own tasks may raise anything
        cause = f"{type(error).__name__}: {redact(str(error))[:300]}"
        raise InputError(f"{', '.join(origins)}: Dask could not compute this ({cause}).") from error


def computed_readers(collections: Mapping[str, Any]) -> dict[str, Reader]:
    """Return a reader of each collection, by its origin. They are computed together, since they may share tasks."""
    if not collections:
        return {}
    arrays = [_in_row_chunks(data, origin) for origin, data in collections.items()]
    client = client_for(arrays)
    with _computing(collections):
        chunks = _spooled(arrays) if client is None else _persisted(arrays, client)
    readers: dict[str, Reader] = {}
    for origin, array, own in zip(collections, arrays, chunks, strict=True):
        if not (own := [chunk for chunk in own if chunk.shape[0]]):
            raise InputError(f"{origin}: has no rows. Give at least one.")
        if any(chunk.shape[1] != math.prod(array.shape[1:]) for chunk in own):
            raise InputError(
                f"{origin}: its chunks do not have the shape {array.shape}. Give Dask their true `chunks`."
            )
        readers[origin] = StackedReader(own)
    return readers


@dataclass(frozen=True)
class _RemoteReader:
    """Rows of a chunk on a cluster. In a task, `chunk` is the array itself."""

    chunk: Remote | Array
    start: int
    shape: tuple[int, int]
    sparse: bool

    def read(self, start: int, stop: int) -> Block:
        rows = self.start + start, self.start + stop
        if not isinstance(self.chunk, Remote):
            return _rows_of(self.chunk, *rows)
        return self.chunk.future.client.submit(_rows_of, self.chunk.future, *rows, pure=False).result()

    def part(self, start: int, stop: int) -> Reader:
        return replace(self, start=self.start + start, shape=(stop - start, self.shape[1]))


def _in_row_chunks(data: Any, origin: str) -> Array:
    """Return an array whose chunks have whole rows. How many rows each has need not be known."""
    array = data
    if hasattr(data, "to_dask_array"):
        array = data.to_dask_array()
        if array.dtype == object:  # booleans beside numbers, or types with gaps
            array = data.astype(float).to_dask_array()
    if np.isnan(array.shape[1:]).any():
        array = array.copy().compute_chunk_sizes()
    check_numbers(array, origin)
    if math.prod(array.numblocks[1:]) == 1:
        return array
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1) | ({} if np.isnan(array.shape[0]) else {0: "auto"}))


def _spooled(arrays: Sequence[Array]) -> Sequence[list[Reader]]:
    def kept(array: Array) -> list[Any]:
        spool = Spool(math.prod(array.shape[1:]))

        def keep(chunk: Array) -> Reader:
            block = as_block(chunk)
            is_spooled = isinstance(block, np.ndarray) and block.shape[1] == spool.width
            return spool.keep(block) if is_spooled else MemoryReader(block)

        return list(map(dask.delayed(keep), array.to_delayed(optimize_graph=False).ravel()))

    return dask.compute(*map(kept, arrays), scheduler="threads")


def _persisted(arrays: Sequence[Array], client: Any) -> Sequence[list[Reader]]:
    arrays = client.persist(list(arrays))
    futures = {future.key: future for future in client.futures_of(arrays)}
    readers: list[list[Reader]] = []
    for array in arrays:
        chunks = [futures[key] for key in flatten(array.__dask_keys__())]
        found = client.gather(client.map(_shape_and_sparsity, chunks, pure=False))
        readers.append([_RemoteReader(Remote(chunk), 0, *each) for chunk, each in zip(chunks, found, strict=True)])
    return readers


def _shape_and_sparsity(chunk: Array) -> tuple[tuple[int, int], bool]:
    return (chunk.shape[0], math.prod(chunk.shape[1:])), sparse.issparse(chunk)


def _rows_of(chunk: Array, start: int, stop: int) -> Block:
    return as_block(chunk)[start:stop]
