"""Files of arrays, opened as a dictionary. A file of one unnamed array has the key ''."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from dist_smmcl.errors import InputError
from dist_smmcl.io import arrow
from dist_smmcl.io.formats.numpy_files import open_npy, open_npz
from dist_smmcl.io.formats.sheets import Sheet
from dist_smmcl.io.formats.tables import Table
from dist_smmcl.io.locations import Location, natural_order
from dist_smmcl.io.quoting import listed
from dist_smmcl.io.readers import Array

_ID_KEYS = ("id", "ids")
_LABEL_KEYS = ("y", "label", "labels", "gt", "gnd", "truth", "truelabel", "target")


def open_arrays(location: Location) -> dict[str, Array]:
    match location.format():
        case "npy":
            return {"": open_npy(location)}
        case "npz":
            return open_npz(location)
        case "zarr":
            return _open_zarr(location)
        case "matlab":
            return _open_matlab(location)
        case _:
            return _open_hdf5(location)


def is_vector(array: Array) -> bool:
    return bool(array.shape) and sum(length != 1 for length in array.shape) <= 1


def is_label_key(key: str) -> bool:
    return any(piece.lower() in _LABEL_KEYS for piece in key.split("/"))


def load(array: Array) -> np.ndarray:
    """Return a small array whole."""
    return array.toarray() if sparse.issparse(array) else np.asarray(array[:])


def load_text(array: Array) -> pa.Array:
    """Return a vector of numbers, text or bytes as text."""
    values = load(array).ravel()
    if values.dtype.kind in "biuf":
        return arrow.to_text(arrow.from_numpy(values))
    return arrow.from_strings(value.decode() if isinstance(value, bytes) else str(value) for value in values.tolist())


def id_key(arrays: dict[str, Array]) -> str | None:
    return next((key for key, array in arrays.items() if key.lower() in _ID_KEYS and is_vector(array)), None)


class VectorTable(Table):
    """The vectors of a file of arrays, as columns of text. They may differ in length."""

    def __init__(self, origin: str, arrays: dict[str, Array]) -> None:
        self.origin, self.arrays, self.index = origin, arrays, id_key(arrays)
        self.types = {key: pa.large_string() for key, array in arrays.items() if is_vector(array)}

    def batches(self, names: Sequence[str]) -> Iterator[Sheet]:
        columns = {name: load_text(self.arrays[name]) for name in names}
        if len({len(column) for column in columns.values()}) > 1:
            raise InputError(
                f"{self.origin}: {listed(names)} differ in length. Give them the same rows, or name some after '#'."
            )
        yield Sheet(self.origin, columns, True, lambda row: f"{self.origin}, row {row} (counting from 0)")

    def of_length(self, length: int) -> VectorTable:
        """Return the table of the vectors that have one value for each of so many rows, and of the ids."""
        kept = [key for key in self.types if max(self.arrays[key].shape) == length or key == self.index]
        return VectorTable(self.origin, {key: self.arrays[key] for key in kept})


def _open_hdf5(location: Location) -> dict[str, Array]:
    from dist_smmcl.io.formats.hdf5 import open_hdf5

    return open_hdf5(location)


def _open_zarr(location: Location) -> dict[str, Array]:
    import zarr

    from dist_smmcl.io.formats.remote_zarr import RemoteZarr

    is_web = location.path.startswith("http")
    store = location.path if location.is_local or is_web else RemoteZarr(location)
    node = zarr.open(store, mode="r")
    if isinstance(node, zarr.Array):
        return {"": node}
    # Consolidated metadata keeps the shapes of the day it was written, so it serves only where nothing can be listed.
    if not is_web:
        node = zarr.open_group(store, mode="r", use_consolidated=False)
    members = node.members(max_depth=None, use_consolidated_for_children=is_web)
    arrays = {key: member for key, member in members if isinstance(member, zarr.Array)}
    if node.metadata.consolidated_metadata is not None:
        arrays = {key: zarr.open_array(node.store, path=array.path, mode="r") for key, array in arrays.items()}
    return {key: arrays[key] for key in sorted(arrays, key=natural_order)}


def _open_matlab(location: Location) -> dict[str, Array]:
    from scipy.io import matlab

    with location.open() as file:
        if matlab.matfile_version(file)[0] == 2:
            return _open_hdf5(location)
        variables = matlab.loadmat(file, spmatrix=False)
    return dict(pair for key, value in variables.items() if not key.startswith("__") for pair in _unnest(key, value))


def _unnest(key: str, value: Array) -> Iterator[tuple[str, Array]]:
    """Yield the arrays in a MATLAB variable, looking inside structures and cell arrays."""
    if value.dtype.names:
        if value.size == 1:
            for name in value.dtype.names:
                yield from _unnest(f"{key}/{name}", value[name].item())
    elif value.dtype != object:
        yield key, np.strings.rstrip(value) if value.dtype.kind == "U" else value  # MATLAB pads lines of text.
    elif all(member.dtype.kind == "U" for member in value.flat):
        yield key, np.array(["".join(member.flat) for member in value.ravel(order="F")])
    else:
        for number, member in enumerate(value.ravel(order="F"), 1):
            yield from _unnest(f"{key}/{number}", member)
