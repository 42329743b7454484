"""The commands that work on a store's runs."""

import argparse
from collections.abc import Callable
from typing import Any

from dist_smmcl.cli.command import PLACEMENT, Command


def _number_or(word: str) -> Callable[[str], int | str]:
    def parse(text: str) -> int | str:
        if text != word and not text.isdecimal():
            raise argparse.ArgumentTypeError(f"{text!r} is neither a run's number nor {word!r}")
        return text if text == word else int(text)

    return parse


_OPTIONS: dict[str, dict[str, Any]] = {
    "run": {"type": _number_or("held"), "metavar": "N|held", "help": "which run (default: the latest)"},
    "since": {
        "type": _number_or("guesses"),
        "metavar": "N|guesses",
        "help": "what to compare with (default: the run before, or else the guesses)",
    },
    "show": {"action": "append", "metavar": "FILE[#COLUMNS]", "help": "columns to show beside each id; repeatable"},
    "count": {"type": int, "metavar": "N", "help": "rows to suggest (default: 100, or none with --audit)"},
    "audit": {"type": int, "metavar": "N", "help": "draw this many rows at random, to measure accuracy on"},
    "graph": {"metavar": "joint|VIEW", "help": "write this graph instead, as a .zarr group with a CSR matrix"},
    "keep": {"type": int, "metavar": "N", "required": True, "help": "how many of the latest runs stay"},
}


def _own(out: str, *names: str, store: bool = True) -> Callable[[argparse.ArgumentParser], None]:
    def add(parser: argparse.ArgumentParser) -> None:
        if store:
            parser.add_argument("--store", required=True, metavar="FOLDER|URL", help="of an earlier `label` or `adapt`")
        if out:
            parser.add_argument("--out", required="optional" not in out, metavar="FILE", help=out)
        for name in names:
            parser.add_argument(f"--{name}", **_OPTIONS[name])

    return add


def _command(name: str, purpose: str, out: str, own: tuple[str, ...], fields: tuple[str, ...] = ()) -> Command:
    return Command(name, purpose, f"dist_smmcl.cli.store_commands:{name}", fields, own=_own(out, *own))


_TABLE = ".csv, .tsv, .parquet or .zarr"
COMMANDS = [
    _command("status", "list a store's runs and live jobs", "", ()),
    _command(
        "export",
        "write a run's labels, or one of its graphs",
        f"the labels, as {_TABLE}",
        ("run", "graph"),
        ("min_precision", *PLACEMENT),
    ),
    _command("report", "write a run's report", "an .html file", ("run", "show"), PLACEMENT),
    Command(
        "suggest",
        "write a batch of rows to label: from a store's run, or the first from views",
        "dist_smmcl.cli.store_commands:suggest",
        ("store", "views", "id", *PLACEMENT),
        settings=True,
        own=_own(f"the batch, as {_TABLE}", "run", "count", "audit", "show", store=False),
    ),
    _command(
        "suspects",
        "list the seeds, the most likely to be wrong first",
        f"optional: all of them, as {_TABLE}",
        ("run", "show"),
        PLACEMENT,
    ),
    _command(
        "diff",
        "show what changed between two runs",
        f"optional: the changed rows, as {_TABLE}",
        ("run", "since", "show"),
    ),
    _command(
        "predict", "label new rows from a run, without a job", f"the labels, as {_TABLE}", ("run",), ("views", "id")
    ),
    _command("prune", "delete old runs, and what only they needed", "", ("keep",)),
]
