"""The command line's options, taken from the fields of `Request` and `Settings`."""

import argparse
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from dist_smmcl.cli.request import Request
from dist_smmcl.settings import Settings

_SINGULAR = {"views": "view", "graphs": "graph", "class_shares": "class_share"}
_PLACEMENT = ("workers", "memory_limit", "scheduler", "quiet")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "dist-smmcl", description="Label a large multi-modal collection from a few labelled rows."
    )
    parser.add_argument("--version", action="version", version=version("dist-smmcl"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )

    demo = command("demo", "label handwritten digits from 3 seeds per class")
    demo.add_argument("--folder", type=Path, help="keep the inputs, the store and the labels in this new folder")
    _add_fields(demo, Request, _PLACEMENT)
    for name, purpose in (
        ("label", "label every row from the seeds"),
        ("check", "list all problems with the input, and the memory plan"),
    ):
        options = command(name, purpose)
        _add_fields(options, Request, set(Request.__struct_fields__) - {"settings"})
        _add_fields(
            options.add_argument_group("settings (defaults are those of --preset auto)"),
            Settings,
            Settings.__struct_fields__,
        )
    command("run", "label as a TOML job file says").add_argument(
        "job", type=Path, help="its keys are the options of `label`"
    )
    _add_fields(
        command("export", "write the labels of a store's latest run"), Request, ("store", "out", "min_precision")
    )
    return parser


def _add_fields(parser: Any, record: type[Request | Settings], names: Collection[str]) -> None:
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
            options |= {"action": "append", "metavar": meta.title, "type": str if get_origin(kind) is list else _share}
            options["help"] += "; repeatable"
        else:
            options |= {"type": kind, "metavar": meta.title or ("N" if kind is int else "X")}
        parser.add_argument("--" + _SINGULAR.get(name, name).replace("_", "-"), **options)


def _share(text: str) -> tuple[str, float]:
    name, _, share = text.rpartition("=")
    try:
        return name, float(share)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form CLASS=SHARE, such as cat=0.2") from None
