"""The commands that label a collection."""

import argparse
from pathlib import Path

from dist_smmcl.cli.command import PLACEMENT, Command
from dist_smmcl.config.request import OPTIONS


def _demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--folder", type=Path, help="keep the inputs, the store and the labels in this new folder")


def _run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", type=Path, help="its keys are the options of `label`")


_HOME = "dist_smmcl.cli.commands"
COMMANDS = [
    Command(
        "demo", "label handwritten digits from 3 seeds per class", "dist_smmcl.cli.demo:demo", PLACEMENT, own=_demo
    ),
    Command("label", "label every row from the seeds", f"{_HOME}:label", OPTIONS, settings=True),
    Command("run", "label as a TOML job file says", f"{_HOME}:run", own=_run),
    Command("check", "list all problems with the input, and the memory plan", f"{_HOME}:check", OPTIONS, settings=True),
]
