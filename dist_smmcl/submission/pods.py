"""The choices that a job on Kubernetes adds. Each field is an option of `submit`."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from dist_smmcl.errors import InputError

RETRIES = 2


class Pods(Struct, frozen=True, forbid_unknown_fields=True):
    image: Annotated[str, Meta(title="IMAGE", description="built from deploy/Dockerfile; required")] = ""
    namespace: Annotated[str, Meta(title="NAME", description="instead of that of the current context")] = ""
    secret: Annotated[
        list[str], Meta(title="NAME", description="a Secret whose keys become the environment, such as S3's")
    ] = []
    volume: Annotated[
        list[str], Meta(title="CLAIM:FOLDER", description="a persistent volume claim that driver and workers mount")
    ] = []
    service_account: Annotated[
        str, Meta(title="NAME", description="of the pods, for a cloud's identity or a private registry")
    ] = ""
    driver_memory: Annotated[str, Meta(title="SIZE", description="instead of what the memory plan asks for")] = ""
    retries: Annotated[
        int,
        Meta(description="further attempts after a lost scheduler or an outage", ge=0, le=100),
    ] = RETRIES


def make_pods(given: Mapping[str, Any]) -> Pods:
    lists = {name: [given[name]] for name in ("secret", "volume") if isinstance(given.get(name), str)}
    try:
        pods = msgspec.convert({**given, **lists}, Pods)
    except msgspec.ValidationError as error:
        raise InputError(f"bad Kubernetes option: {error}. `dist-smmcl submit --help` lists them.") from None
    if not pods.image:
        raise InputError("the pods need an image. Build deploy/Dockerfile, push it, and give its name as --image.")
    return pods
