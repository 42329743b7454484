"""HDF5 files, among them MATLAB v7.3."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import h5py
import numpy as np
from scipy import sparse

from dist_smmcl.io.locations import Location, natural_order
from dist_smmcl.io.readers import Array

_REMOTE = threading.RLock()


@dataclass(frozen=True)
class HdfArray:
    """A dataset whose file is opened for each read, so that it can be pickled."""

    location: Location
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype
    transposed: bool = False

    @property
    def T(self) -> HdfArray:
        return replace(self, shape=self.shape[::-1], transposed=not self.transposed)

    def __getitem__(self, rows: slice) -> np.ndarray:
        with _open(self.location) as file:
            dataset = file[self.key]
            return dataset[..., rows].T if self.transposed else dataset[rows]


def open_hdf5(location: Location) -> dict[str, Array]:
    """Return the arrays by path. The members of a MATLAB cell array `X` are `X/1`, `X/2` and so on."""
    with _open(location) as file:
        return {key.lstrip("/"): array for key, array in _walk(location, "", file)}


@contextmanager
def _open(location: Location) -> Iterator[h5py.File]:
    if location.is_local:
        with h5py.File(location.path, "r") as file:
            yield file
    else:
        with _without_collection(), location.open() as stream, h5py.File(stream, "r") as file:
            yield file


@contextmanager
def _without_collection() -> Iterator[None]:
    """h5py holds its lock while fsspec's thread fetches. If that thread collected an h5py object, both would hang."""
    with _REMOTE:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()


def _walk(
    location: Location, key: str, node: h5py.Group | h5py.Dataset, above: tuple[h5py.Group, ...] = ()
) -> Iterator[tuple[str, Array]]:
    matlab_class = node.attrs.get("MATLAB_class")
    if "MATLAB_empty" in node.attrs:
        return
    if "MATLAB_sparse" in node.attrs:
        starts = node["jc"][:]
        values, rows = (node[name][:] if name in node else np.zeros(0, int) for name in ("data", "ir"))
        yield key, sparse.csc_array((values, rows, starts), shape=(int(node.attrs["MATLAB_sparse"]), len(starts) - 1))
    elif isinstance(node, h5py.Group):
        path = (*above, node)
        for name in sorted(node, key=natural_order):
            # MATLAB keeps what cells refer to under '#'. A link may lead nowhere, or back to a group above.
            if not name.startswith("#") and (member := _follow(node, name)) is not None and member not in path:
                yield from _walk(location, f"{key}/{name}", member, path)
    elif matlab_class == b"cell":
        members = [node.file[reference] for reference in node[:].ravel()]
        if all(member.attrs.get("MATLAB_class") == b"char" for member in members):
            yield key, np.array(["".join(_lines(member)) for member in members])
        else:
            for number, member in enumerate(members, 1):
                yield from _walk(location, f"{key}/{number}", member)
    elif matlab_class == b"char":
        yield key, np.array(_lines(node))
    else:
        # A link to another file is followed by its own path, since the data set's name is that in the other file.
        array = HdfArray(location, node.name if matlab_class else key, node.shape or (), node.dtype)
        yield key, array.T if matlab_class else array  # MATLAB writes column by column.


def _follow(group: h5py.Group, name: str) -> h5py.Group | h5py.Dataset | None:
    try:
        member = group[name]
    except KeyError, RuntimeError:
        if isinstance(group.get(name, getlink=True), h5py.HardLink):  # then the file is damaged
            raise
        return None
    return None if isinstance(member, h5py.Datatype) else member


def _lines(characters: h5py.Dataset) -> list[str]:
    if "MATLAB_empty" in characters.attrs:
        return []
    return [line.astype("<u2").tobytes().decode("utf-16-le").rstrip() for line in characters[:].T]
