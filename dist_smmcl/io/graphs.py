"""Graph views: recognised or declared, and put into the collection's row order."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from dist_smmcl.errors import InputError
from dist_smmcl.io.ids import find_rows, unknown_id
from dist_smmcl.io.opened import EdgeList
from dist_smmcl.io.readers import MemoryReader
from dist_smmcl.io.views import View

_MAX_DENSITY = 0.05


def declared_graph(view: View, size: int) -> View:
    if view.shape[0] != view.shape[1]:
        raise InputError(
            f"{view.origin}: has shape {view.shape}, but an adjacency matrix is square. "
            "Give features as a view, and a list of edges as a table with the columns source,target."
        )
    adjacency = sparse.vstack([_edges_in(block) for block in view.scan()], format="csr")
    return _in_collection_order(view, adjacency, size)


def recognised_graph(view: View, size: int) -> View | None:
    """Return the view as a graph if it is square, non-negative, mostly zero, and symmetric or even on its diagonal."""
    height, width = view.shape
    if height != width:
        return None
    blocks, count = [], 0
    for block in view.scan():
        blocks.append(_edges_in(block))
        count += blocks[-1].nnz
        if count > _MAX_DENSITY * height * width or (blocks[-1].data < 0).any():
            return None
    adjacency = sparse.vstack(blocks, format="csr")
    pattern = adjacency.astype(bool)
    loops = np.count_nonzero(pattern.diagonal())
    if count > loops and (loops in (0, height) or (pattern != pattern.T).nnz == 0):
        return replace(_in_collection_order(view, adjacency, size), as_features=view)
    return None


def graph_of_edges(edges: EdgeList, size: int, ids: pa.Array | None) -> View:
    """Return the adjacency matrix of an edge list. The weights of a repeated edge add up."""
    ends = pa.concat_arrays([edges.origins, edges.targets])
    rows = find_rows(ends, size, ids).reshape(2, -1)
    if (unknown := rows < 0).any():
        edge, end = (int(index) for index in np.argwhere(unknown.T)[0])
        complaint = unknown_id(ends[end * rows.shape[1] + edge].as_py(), size, ids)
        raise InputError(
            f"{edges.place(edge)}: {complaint}. Correct or remove the edge "
            f"(such edges in all: {unknown.any(axis=0).sum():,})."
        )
    adjacency = sparse.csr_array((edges.weights, tuple(rows.astype(np.int32))), shape=(size, size))
    return View(edges.name, edges.origin, MemoryReader(_edges_in(adjacency)), is_graph=True)


def _edges_in(block: np.ndarray | sparse.csr_array) -> sparse.csr_array:
    edges = sparse.csr_array(block.astype(np.result_type(block.dtype, np.float32)))
    edges.eliminate_zeros()
    return edges


def _in_collection_order(view: View, adjacency: sparse.csr_array, size: int) -> View:
    if view.rows is not None:
        edges = adjacency.tocoo()
        adjacency = sparse.csr_array((edges.data, (view.rows[edges.row], view.rows[edges.col])), shape=(size, size))
    return View(view.name, view.origin, MemoryReader(adjacency), is_graph=True)
