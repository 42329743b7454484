"""Users' files and arrays, turned into validated views and seeds.

Readers that are slow to import (h5py, Zarr, openpyxl, pandas) are imported by the functions that need them.
"""

from dist_smmcl.io.collection import Collection, open_collection
from dist_smmcl.io.in_memory import Features, Graph, as_collection, as_seeds
from dist_smmcl.io.problems import find_problems
from dist_smmcl.io.seeds import Seeds, read_seeds
from dist_smmcl.io.views import Reader, View

__all__ = [
    "Collection",
    "Features",
    "Graph",
    "Reader",
    "Seeds",
    "View",
    "as_collection",
    "as_seeds",
    "find_problems",
    "open_collection",
    "read_seeds",
]
