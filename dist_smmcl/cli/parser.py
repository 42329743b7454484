"""The command line's parser. Most options are the fields of `Request` and `Settings`."""

import argparse
from importlib.metadata import version

from dist_smmcl.cli import adapt_options, label_options, store_options, submit_options
from dist_smmcl.cli.command import add_fields
from dist_smmcl.config.request import Request
from dist_smmcl.config.settings import SETTINGS, Settings

COMMANDS = [*label_options.COMMANDS, *adapt_options.COMMANDS, *store_options.COMMANDS, *submit_options.COMMANDS]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "dist-smmcl", description="Label a large multi-modal collection from a few labelled rows."
    )
    parser.add_argument("--version", action="version", version=version("dist-smmcl"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        options = commands.add_parser(
            command.name,
            help=command.purpose,
            description=command.purpose,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        options.set_defaults(command=command)
        command.own(options)
        add_fields(options, Request, command.fields)
        if command.settings:
            group = options.add_argument_group("settings (defaults are those of --preset auto)")
            add_fields(group, Settings, SETTINGS)
    return parser
