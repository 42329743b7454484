"""The files that a request names, opened as its options say."""

import sys
from dataclasses import replace

import pyarrow as pa

from dist_smmcl.config.request import Request
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, Seeds, open_collection, read_seeds
from dist_smmcl.io.failures import reading
from dist_smmcl.io.formats.opening import open_table
from dist_smmcl.io.keys import column_called
from dist_smmcl.io.pairing import discrete_columns, refuse_labels_as_features, refuse_unordered
from dist_smmcl.io.seed_files import read_files
from dist_smmcl.io.seeds import merge
from dist_smmcl.io.specs import Spec
from dist_smmcl.jobs.source_priors import SourceDomain


def open_request_views(request: Request) -> Collection:
    """Open the views and graphs. Faults that only the seeds reveal are looked for if the views leave room for them."""
    rows = open_collection(request.views, request.graphs, id_column=request.id, labels=request.labels)
    if request.id and not column_called(request.id, rows.keys):
        _require_id_column(request)
    if request.append or request.upsert:  # A batch with as many rows as columns can look like a graph.
        return replace(rows, views=[view.as_features or view for view in rows.views])
    _check_with_seeds(request, rows, request.labels)
    return rows


def read_request_seeds(request: Request, size: int, ids: pa.Array | None, optional: bool = False) -> Seeds:
    return _read_seeds(request, request.labels, size, ids, optional)


def read_source_domain(request: Request) -> SourceDomain:
    rows = open_collection(request.sources, id_column=request.id, labels=request.source_labels)
    _check_with_seeds(request, rows, request.source_labels)
    return SourceDomain(rows, reported(_read_seeds(request, request.source_labels, rows.size, rows.ids)))


def _read_seeds(request: Request, specs: list[str], size: int, ids: pa.Array | None, optional: bool = False) -> Seeds:
    return read_seeds(
        specs,
        size,
        ids,
        set_aside_bad=request.set_aside_bad_seeds,
        optional=optional,
        id_column=request.id,
        unlabelled=request.unlabelled,
        later_wins=request.later_seeds_win,
    )


def _check_with_seeds(request: Request, rows: Collection, specs: list[str]) -> None:
    if specs and (rows.no_order or any(len(discrete_columns(view)) for view in rows.views)):
        files = read_files(specs, rows.size, request.id, request.unlabelled)
        refuse_unordered(rows, files)
        refuse_labels_as_features(rows, merge(files, rows.size, rows.ids, request.later_seeds_win))


def _require_id_column(request: Request) -> None:
    """Refuse an `id` that is in no file, as it is probably misspelt."""
    others = [*request.labels, *request.guesses, *request.sources, *request.source_labels, *request.remove]
    for spec in (spec for argument in others for spec in Spec.parse(argument).expanded()):
        with reading(spec.origin):
            if column_called(request.id, open_table(spec).names):
                return
    raise InputError(f"--id names the column {request.id!r}, but no file has it. Check its spelling.")


def reported(seeds: Seeds) -> Seeds:
    for message in [*seeds.notes, *(f"Set aside: {message}" for message in seeds.set_aside)]:
        print(message, file=sys.stderr)
    return seeds
