"""Graphs that tests hand straight to the code that solves on them."""

import numpy as np
from scipy import sparse

from dist_smmcl.cluster.blocks import even_bounds, spans
from dist_smmcl.cluster.engine import Engine
from dist_smmcl.cluster.plan import Plan
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.adjacency import Adjacency, Quality
from dist_smmcl.store import ArrayWriter, Vector


def path(rows):
    return sparse.diags_array([np.ones(rows - 1)] * 2, offsets=[1, -1]).tocsr()


def held(weights):
    """Return the graph in memory, in three row blocks."""
    weights, writer = sparse.csr_array(weights).astype(np.float32), ArrayWriter()
    weights.eliminate_zeros()
    bounds = even_bounds(weights.shape[0], 3)
    blocks = [writer.put_sparse(weights[rows]) for rows in spans(bounds)]
    return Adjacency("graph", bounds, blocks, Vector.cut(weights.sum(1), bounds), Quality("given"))


def workspace():
    return Workspace(Engine(), Plan(3, 1, 1, 1, True, 0, 0, 0))
