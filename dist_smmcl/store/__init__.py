"""The Zarr layout: checked arrays, and the commits that make them visible."""

from dist_smmcl.store.arrays import SCRATCH, ArrayWriter, Held, Ref, SparseRef, cache, digest
from dist_smmcl.store.commits import HELD, Store, commit_path, content_hash, fingerprint, in_memory
from dist_smmcl.store.objects import store_failures
from dist_smmcl.store.vectors import Vector

__all__ = [
    "HELD",
    "SCRATCH",
    "ArrayWriter",
    "Held",
    "Ref",
    "SparseRef",
    "Store",
    "Vector",
    "cache",
    "commit_path",
    "content_hash",
    "digest",
    "fingerprint",
    "in_memory",
    "store_failures",
]
