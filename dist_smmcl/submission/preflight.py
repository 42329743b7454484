"""Checks that a cluster has this software and sees the job's files, made before any work is sent to it."""

import asyncio
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from distributed import Client

from dist_smmcl.config.request import Request
from dist_smmcl.errors import EXPECTED, InputError, StoreError
from dist_smmcl.io.failures import Outage, reading
from dist_smmcl.io.output import check_target
from dist_smmcl.store import Store, store_failures
from dist_smmcl.submission.portable import inputs_of, outputs_of

EVERYWHERE = ("dist-smmcl", "python", "dask", "distributed")
ON_WORKERS = ("numpy", "scipy", "numba", "pyarrow", "zarr")
"""The driver runs beside a worker, so these need not match the submitter's."""
PATIENCE_S = 30


def check_versions(client: Client) -> None:
    found: Any = client.get_versions(packages=["dist-smmcl", *ON_WORKERS])
    workers = {f"the worker {address}": each["packages"] for address, each in sorted(found["workers"].items())}
    everyone = {"this process": found["client"]["packages"], "the scheduler": found["scheduler"]["packages"], **workers}
    for names, places in ((EVERYWHERE, everyone), (ON_WORKERS, workers)):
        for name in names:
            versions = {place: _version(name, packages[name]) for place, packages in places.items()}
            first, expected = next(iter(versions.items()), ("", ""))
            for place, version in versions.items():
                if version != expected:
                    raise InputError(f"{place} has {version}, and {first} has {expected}. Install the same on both.")


def check_paths(client: Client, request: Request) -> None:
    with ExitStack() as stack:
        # A folder such as /tmp exists on every machine. Only a file put there tells whether it is the same folder.
        markers = []
        for folder in {Path(location.path).parent for location in outputs_of(request) if location.is_local}:
            with suppress(OSError):  # it may be mounted on the workers alone
                markers.append(stack.enter_context(NamedTemporaryFile(dir=folder, prefix=".dist-smmcl-")).name)
        problems = client.run(_first_problem, request, markers, on_error="raise")
    for address, problem in sorted(problems.items()):
        if problem is not None:
            kind = type(problem) if isinstance(problem, StoreError | Outage) else InputError
            raise kind(
                f"on the worker {address}: {str(problem).rstrip('.')}. "
                "Every worker needs the files at the same path, or their URL and its credentials."
            )


def _version(name: str, version: str | None) -> str:
    if version is None:
        return f"no {name}"
    return f"{name} {'.'.join(version.split('.')[:2]) if name == 'python' else version}"


async def _first_problem(request: Request, markers: list[str]) -> Exception | None:
    # On a thread, so that a slow file system does not stop the worker's heartbeat.
    try:
        await asyncio.wait_for(asyncio.to_thread(_visit, request, markers), PATIENCE_S)
    except TimeoutError:
        return StoreError(f"the files or the store gave no answer in {PATIENCE_S} s")
    except EXPECTED as error:
        return error
    return None


def _visit(request: Request, markers: list[str]) -> None:
    for marker in map(Path, markers):
        if not marker.exists():
            raise InputError(f"{marker.parent} is not the folder that has this name where the job comes from")
    store = outputs_of(request)[0]
    if store.is_local and not Path(store.path).parent.is_dir():
        raise InputError(f"the folder {Path(store.path).parent}, which is to hold the store, does not exist")
    with store_failures(store.origin):
        Store(request.store, create=bool(request.views or request.graphs))
    for location in inputs_of(request):
        with reading(location.origin):
            filesystem, path = location.filesystem()
            if location.is_pattern:
                location.matches()
            else:
                filesystem.info(path)
    if request.out:
        check_target(request.out)
