"""Writes a graph as a Zarr group, in AnnData's layout for a CSR matrix."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from dist_smmcl.errors import InputError
from dist_smmcl.io.failures import reading
from dist_smmcl.io.locations import Location
from dist_smmcl.io.output import check_target, write_group

CHUNK_VALUES = 2**20
_ENCODING = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0"}


def check_graph_target(target: str) -> None:
    """Refuse a target that cannot be written, or that holds anything but an earlier graph."""
    location = Location.of(target)
    if Path(location.file_name).suffix.lower() != ".zarr":
        raise InputError(f"{location.origin}: a graph is written as a Zarr group. Give a name that ends in .zarr.")
    check_target(target)
    with reading(location.origin):
        filesystem, path = location.filesystem()
        if not filesystem.exists(f"{path}/zarr.json"):
            return
        attributes = json.loads(filesystem.cat_file(f"{path}/zarr.json"))["attributes"]
    if not _ENCODING.items() <= attributes.items():
        raise InputError(f"{location.origin}: holds a table, which would be lost. Choose another name.")


def write_graph(blocks: Iterable[sparse.csr_array], size: int, entries: int, name: str, target: str) -> None:
    """Write a square matrix that has so many `entries`, from its blocks of rows."""
    index_type = sparse.get_index_dtype(maxval=max(size, entries))

    def fill(group: Any) -> None:
        def create(part: str, length: int, dtype: Any) -> Any:
            return group.create_array(part, shape=(length,), chunks=(min(max(length, 1), CHUNK_VALUES),), dtype=dtype)

        group.attrs.update(_ENCODING | {"shape": [size, size], "graph": name})
        indptr, indices, data = create("indptr", size + 1, index_type), create("indices", entries, index_type), None
        row = start = 0
        for block in blocks:
            data = create("data", entries, block.dtype) if data is None else data
            stop = start + block.nnz
            indptr[row + 1 : row + 1 + block.shape[0]] = np.add(block.indptr[1:], start, dtype=index_type)
            indices[start:stop], data[start:stop] = block.indices, block.data
            row, start = row + block.shape[0], stop

    check_graph_target(target)
    write_group(fill, target)
