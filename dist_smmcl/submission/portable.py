"""A request in a form that means the same on another machine, and the id that it goes by there."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from secrets import token_hex
from typing import Any

from msgspec import structs

from dist_smmcl.config.request import INPUTS, OPTIONS, Request, make_request, read_job_file
from dist_smmcl.encoders.models import MODELS, full_name
from dist_smmcl.errors import InputError
from dist_smmcl.io.locations import Location
from dist_smmcl.io.output import is_parts
from dist_smmcl.io.specs import Spec

_OUTPUTS = "store", "out"
LONGEST_NAME = 22
"""With the id's other 15 characters and the operator's suffix for a worker, this makes Kubernetes' 63."""


def portable_request(job_file: str | Path | None, keys: Mapping[str, Any]) -> Request:
    """Return the request of a job file with `keys` laid over it. All its paths are absolute."""
    given = {} if job_file is None else keys_of(read_job_file(Path(job_file)))
    given |= {name: value for name, value in keys.items() if value is not None}
    request = make_request(given, "submit")
    if not request.store:
        raise InputError("a submitted job works in a store, and resumes from it. Give --store FOLDER or URL.")
    if not (request.labels or request.guesses or request.classes or request.sources):
        raise InputError("there are no seeds. Give --labels FILE, --guesses FILE or --classes FILE.")
    models = {name: full_name(value) for name, value in request.settings.items() if name in MODELS}
    return structs.replace(
        request,
        settings=request.settings | models,
        **{name: [_absolute(text) for text in getattr(request, name)] for name in INPUTS},
        **{name: _absolute_output(getattr(request, name)) for name in _OUTPUTS if getattr(request, name)},
    )


def keys_of(request: Request) -> dict[str, Any]:
    """Return the keys of the shortest job file that asks for the same."""
    default = Request()
    changed = {name: getattr(request, name) for name in OPTIONS if getattr(request, name) != getattr(default, name)}
    return changed | request.settings


def inputs_of(request: Request) -> list[Location]:
    return [Spec.parse(text).location for text in request.inputs]


def outputs_of(request: Request) -> list[Location]:
    return [Location.of(getattr(request, name)) for name in _OUTPUTS if getattr(request, name)]


def job_id(name: str, request: Request) -> str:
    """Return a new id, which is also a valid name for every object that Kubernetes makes for the job."""
    words = re.findall(r"[a-z0-9]+", (name or PurePosixPath(Location.of(request.store).origin).stem).lower())
    return successor("-".join(["smmcl", *filter(None, ["-".join(words)[:LONGEST_NAME].rstrip("-")]), ""]))


def successor(earlier_id: str) -> str:
    """Return an id that differs from an earlier one in its random end."""
    return f"{earlier_id.rpartition('-')[0] or 'smmcl'}-{token_hex(4)}"


def _absolute_output(target: str) -> str:
    path = Location.of(target).path
    return f"{path.rstrip('/')}/" if is_parts(target) else path


def _absolute(text: str) -> str:
    spec = Spec.parse(text)
    return spec.portable() if spec.location.is_local else text  # a signed URL keeps its query
