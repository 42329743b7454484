"""The `adapt` command."""

from dist_smmcl.cli.command import Command

COMMANDS: list[Command] = []
