"""The commands that hand a job to a cluster, and find it there again."""

import argparse

from dist_smmcl.cli.command import Command, add_fields
from dist_smmcl.config.request import OPTIONS, Request
from dist_smmcl.config.settings import SETTINGS, Settings
from dist_smmcl.submission.pods import Pods


def _submit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job_file", nargs="?", metavar="JOB", help="a TOML job file; options replace its keys")
    parser.add_argument("--name", help="a word for the job's id (default: the store's name)")
    parser.add_argument("--wait", action="store_true", help="follow the job, and exit as `label` would")
    # They are not declared as the command's fields, since they make a valid request only with the job file's keys.
    add_fields(parser, Request, set(OPTIONS) - {"dashboard"})
    group = parser.add_argument_group("Kubernetes (where --workers and --memory-limit are those of the worker pods)")
    group.add_argument("--kubernetes", action="store_true", help="run as a DaskJob, on a cluster of its own")
    group.add_argument("--dry-run", action="store_true", help="print the manifest, and create nothing")
    add_fields(group, Pods, Pods.__struct_fields__)
    add_fields(parser.add_argument_group("settings, as for `label`"), Settings, SETTINGS)


def _job(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job_id", metavar="ID", help="as `submit` printed it")
    parser.add_argument(
        "action",
        choices=("status", "logs", "result", "cancel", "retry"),
        help="`result` waits, and exits as `label` would; `retry` prints a new id",
    )
    parser.add_argument("--kubernetes", action="store_true", help="the job is a DaskJob")
    add_fields(parser, Pods, ["namespace"])


_HOME = "dist_smmcl.cli.submit_commands"
COMMANDS = [
    Command("submit", "hand a job to a cluster, and print its id", f"{_HOME}:hand_over", own=_submit),
    Command("job", "follow, cancel or retry a submitted job", f"{_HOME}:job", ("scheduler", "quiet"), own=_job),
]
