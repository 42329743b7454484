"""The `adapt` command."""

import argparse

from dist_smmcl.cli.command import PLACEMENT, Command, add_fields
from dist_smmcl.config.settings import Settings


def _adapt(parser: argparse.ArgumentParser) -> None:
    names = "preset", "text_model", "image_model", "dtype", "block_rows", "random_state"
    add_fields(parser.add_argument_group("settings"), Settings, names)


COMMANDS = [
    Command(
        "adapt",
        "label the rows of --view from the labels of another domain",
        "dist_smmcl.cli.adapt:adapt",
        ("views", "sources", "source_labels", "id", "unlabelled", "store", "out", "set_aside_bad_seeds", *PLACEMENT),
        own=_adapt,
    )
]
