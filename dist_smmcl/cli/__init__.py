"""The `dist-smmcl` command. It exits with 0 on success, 2 for bad input, and 1 for any other failure."""

import signal
import sys
from collections.abc import Sequence

from dist_smmcl.cli.parser import make_parser
from dist_smmcl.cli.request import make_request, read_job_file
from dist_smmcl.errors import ConvergenceError, InputError, StoreError


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(make_parser().parse_args(arguments))
    command, job, folder = (options.pop(name, None) for name in ("command", "job", "folder"))
    if "class_shares" in options:
        options["class_shares"] = dict(options["class_shares"])
    terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    try:
        request = read_job_file(job) if job else make_request(options, "the command line")
        from dist_smmcl.cli import commands, demo  # after parsing, so that --help answers at once

        if command == "demo":
            demo.demo(request, folder)
        else:
            {"label": commands.label, "run": commands.label, "check": commands.check, "export": commands.export}[
                command
            ](request)
    except (InputError, StoreError, ConvergenceError, OSError) as error:
        print(f"dist-smmcl: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("dist-smmcl: stopped. With a store, the same command resumes.", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, terminate)
    return 0
