"""How a command is declared. Declarations import nothing heavy, so that --help answers at once."""

import argparse
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin, get_type_hints

from msgspec import Struct

PLACEMENT = ("workers", "dashboard", "memory_limit", "scheduler", "quiet")
_SINGULAR = {
    "views": "view",
    "graphs": "graph",
    "sources": "source",
    "class_shares": "class_share",
    "view_weights": "view_weight",
}


@dataclass(frozen=True)
class Command:
    name: str
    purpose: str
    action: str
    """`module:function`. It is called with the `Request`, and with the command's own options by name."""
    fields: Collection[str] = ()
    """The fields of `Request` that it takes as options."""
    settings: bool = False
    """Whether it takes the fields of `Settings` too."""
    own: Callable[[argparse.ArgumentParser], object] = lambda _: None
    """Adds its own options. One that is not given is not passed on."""


def add_fields(parser: Any, record: type[Struct], names: Collection[str]) -> None:
    """Add an option for each of these fields, which are annotated with a description."""
    defaults = record()
    for name, hint in get_type_hints(record, include_extras=True).items():
        if name not in names:
            continue
        kind, meta = get_args(hint)
        default = getattr(defaults, name)
        options = {"dest": name, "help": meta.description + (f" (default: {default})" if default else "")}
        if kind is bool:
            options |= {"action": "store_true"}
        elif get_origin(kind) is Literal:
            options |= {"choices": get_args(kind)}
        elif get_origin(kind) in (list, dict):
            options |= {
                "action": "append",
                "metavar": meta.title,
                "type": str if get_origin(kind) is list else _named_number,
            }
            options["help"] += "; repeatable"
        else:
            plain = kind if kind in (int, str) else float
            options |= {"type": plain, "metavar": meta.title or ("N" if plain is int else "X")}
        parser.add_argument("--" + _SINGULAR.get(name, name).replace("_", "-"), **options)


def _named_number(text: str) -> tuple[str, float]:
    name, _, share = text.rpartition("=")
    try:
        return name, float(share)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=NUMBER, such as cat=0.2") from None
