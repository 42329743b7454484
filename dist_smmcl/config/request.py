"""What a command or a job file asks for. Each field is an option of `label` and a key of a job file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, structs

from dist_smmcl.config.settings import SETTINGS, Settings
from dist_smmcl.errors import InputError

Share = Annotated[float, Meta(ge=0, lt=1)]


class Request(Struct, frozen=True, forbid_unknown_fields=True):
    views: Annotated[list[str], Meta(title="[NAME=]FILE[#KEY]", description="features of the rows")] = []
    graphs: Annotated[
        list[str], Meta(title="[NAME=]FILE[#KEY]", description="an adjacency matrix or an edge list")
    ] = []
    labels: Annotated[
        list[str], Meta(title="FILE", description="a table of id,label; together, the whole seed set")
    ] = []
    guesses: Annotated[
        list[str],
        Meta(title="[NAME=]FILE", description="a table of id,label[,confidence], or of a score for each class"),
    ] = []
    classes: Annotated[
        list[str], Meta(title="FILE", description="class names or descriptions, one on each line, to compare text with")
    ] = []
    sources: Annotated[
        list[str], Meta(title="[NAME=]FILE[#KEY]", description="features of a labelled domain, one for each view")
    ] = []
    source_labels: Annotated[list[str], Meta(title="FILE", description="that domain's table of id,label")] = []
    id: Annotated[str, Meta(title="COLUMN", description="names the rows, in each file that has this column")] = ""
    unlabelled: Annotated[
        list[str], Meta(title="VALUE", description="a label that means none, in place of the usual ones")
    ] = []
    later_seeds_win: Annotated[bool, Meta(description="a seeds file corrects the labels of those before it")] = False
    store: Annotated[str, Meta(title="FOLDER|URL", description="keeps graphs, checkpoints and runs")] = ""
    out: Annotated[
        str,
        Meta(title="FILE", description="the labels, as .csv, .tsv, .parquet, .parquet/ (a folder of parts) or .zarr"),
    ] = ""
    min_precision: Annotated[
        float, Meta(description="mark the rows that can be accepted at this precision", ge=0, lt=1)
    ] = 0.0
    class_shares: Annotated[
        dict[str, float], Meta(title="CLASS=SHARE", description="a class's known share of all rows")
    ] = {}
    set_aside_bad_seeds: Annotated[
        bool, Meta(description="list conflicting or unknown seeds and go on without them")
    ] = False
    append: Annotated[bool, Meta(description="the views hold only new rows, to add to those of the store")] = False
    upsert: Annotated[bool, Meta(description="the views hold new rows, and rows that replace the store's by id")] = (
        False
    )
    remove: Annotated[list[str], Meta(title="FILE", description="a table of the ids of rows to delete")] = []
    force: Annotated[bool, Meta(description="publish a run that would be held back")] = False
    max_accuracy_drop: Annotated[
        Share | None, Meta(description="hold the run back if accuracy on the audit falls by more than this share")
    ] = None
    max_changed: Annotated[
        Share | None, Meta(description="hold the run back if more than this share of the accepted rows change")
    ] = None
    keep_runs: Annotated[int, Meta(description="prune all but this many of the store's latest runs", ge=0)] = 0
    workers: Annotated[
        int, Meta(description="run on a local cluster of this many processes, not on threads", ge=0, le=1024)
    ] = 0
    dashboard: Annotated[
        int,
        Meta(
            title="PORT", description="with --workers, show Dask's dashboard on this port of 127.0.0.1", ge=0, le=65535
        ),
    ] = 0
    memory_limit: Annotated[
        str, Meta(title="SIZE", description="of each local worker, or of this process, such as 4GiB")
    ] = ""
    scheduler: Annotated[str, Meta(title="ADDRESS", description="run on this Dask cluster")] = ""
    shard_rows: Annotated[bool, Meta(description="shard solves by rows even if they fit one worker")] = False
    quiet: Annotated[bool, Meta(description="show no progress")] = False
    settings: dict[str, Any] = {}

    @property
    def inputs(self) -> list[str]:
        return [spec for name in INPUTS for spec in getattr(self, name)]


INPUTS = "views", "graphs", "labels", "guesses", "classes", "sources", "source_labels", "remove"
"""The fields that list files to read."""
OPTIONS = tuple(name for name in Request.__struct_fields__ if name != "settings")


def make_request(given: dict[str, Any], origin: str) -> Request:
    """Validate the options of a command, or the keys of a job file, among which settings may stand directly."""
    given = {name: _plain(value) for name, value in given.items() if value is not None}
    settings = {name: given[name] for name in SETTINGS if name in given}
    rest = {name: value for name, value in given.items() if name not in settings}
    if "settings" in rest:
        raise InputError(f"{origin}: there is no [settings] table. Write settings beside the other keys.")
    rest |= {name: [rest[name]] for name in INPUTS if isinstance(rest.get(name), str)}
    if "unlabelled" in rest:
        values = rest["unlabelled"] if isinstance(rest["unlabelled"], list) else [rest["unlabelled"]]
        rest["unlabelled"] = list(map(str, values))
    try:
        msgspec.convert(settings, Settings)
        request = msgspec.convert(rest | {"settings": settings}, Request)
    except msgspec.ValidationError as error:
        raise InputError(f"{origin}: {error}. `dist-smmcl label --help` lists the options.") from None
    if request.workers and request.scheduler:
        raise InputError(
            f"{origin}: `workers` starts a local cluster and `scheduler` joins one. Give only one of them."
        )
    if request.dashboard and not request.workers:
        raise InputError(f"{origin}: `dashboard` is that of the local cluster which `workers` starts. Give both.")
    if bool(request.sources) != bool(request.source_labels):
        raise InputError(f"{origin}: `sources` and `source_labels` go together. Give both, or neither.")
    for name in ("append", "upsert", "remove", "max_accuracy_drop", "max_changed", "keep_runs"):
        if getattr(request, name) != getattr(Request(), name) and not request.store:
            raise InputError(f"{origin}: `{name}` needs a `store` with the earlier runs. Give one.")
    return request


def _plain(value: Any) -> Any:
    """Return paths as text, tuples as lists, and NumPy's numbers as Python's."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value.item() if hasattr(value, "item") else value


def read_job_file(path: Path) -> Request:
    """Read a TOML job file. Relative paths in it start from its own folder."""
    try:
        request = make_request(tomllib.loads(path.read_text("utf-8-sig")), str(path))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: cannot be read as a TOML job file: {error}.") from None

    def located(target: str) -> str:
        return target if not target or "://" in target else str(path.parent.absolute() / Path(target).expanduser())

    def located_spec(spec: str) -> str:
        name = re.match(r"([\w.\-]+=)?", spec)
        assert name is not None
        return name[0] + located(spec[name.end() :])

    specs = {name: list(map(located_spec, getattr(request, name))) for name in INPUTS}
    out = located(request.out).rstrip("/") + "/" * request.out.endswith("/")  # the slash asks for a folder of parts
    return structs.replace(request, store=located(request.store), out=out, **specs)
