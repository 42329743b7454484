"""The files that a request names, opened as its options say."""

import sys

import pyarrow as pa

from dist_smmcl.config.request import Request
from dist_smmcl.io import Collection, Seeds, open_collection, read_seeds
from dist_smmcl.jobs.source_priors import SourceDomain


def open_request_views(request: Request) -> Collection:
    return open_collection(request.views, request.graphs)


def read_request_seeds(request: Request, size: int, ids: pa.Array | None, optional: bool = False) -> Seeds:
    return read_seeds(request.labels, size, ids, set_aside_bad=request.set_aside_bad_seeds, optional=optional)


def read_source_domain(request: Request) -> SourceDomain:
    rows = open_collection(request.sources)
    seeds = read_seeds(request.source_labels, rows.size, rows.ids, set_aside_bad=request.set_aside_bad_seeds)
    return SourceDomain(rows, reported(seeds))


def reported(seeds: Seeds) -> Seeds:
    for message in [*seeds.notes, *(f"Set aside: {message}" for message in seeds.set_aside)]:
        print(message, file=sys.stderr)
    return seeds
