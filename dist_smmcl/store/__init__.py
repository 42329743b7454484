"""The Zarr layout: checked arrays, and the commits that make them visible."""

from dist_smmcl.store.arrays import SCRATCH, Held, Ref, Shelf, SparseRef, cache, digest
from dist_smmcl.store.commits import Store, fingerprint, in_memory
from dist_smmcl.store.objects import store_failures

__all__ = [
    "SCRATCH",
    "Held",
    "Ref",
    "Shelf",
    "SparseRef",
    "Store",
    "cache",
    "digest",
    "fingerprint",
    "in_memory",
    "store_failures",
]
