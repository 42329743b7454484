"""The `dist-smmcl` command. It exits with 0, with 2 for bad input, 3 for a run that is held back, and else with 1."""

import signal
import sys
from collections.abc import Callable, Sequence
from pkgutil import resolve_name

from dist_smmcl.cli.parser import make_parser
from dist_smmcl.config.request import make_request
from dist_smmcl.config.settings import SETTINGS
from dist_smmcl.errors import EXPECTED, exit_status


def main(arguments: Sequence[str] | None = None, loaded: Callable[[], None] = lambda: None) -> int:
    """Run a command and return its exit status. `loaded` is called once its modules are imported."""
    options = vars(make_parser().parse_args(arguments))
    command = options.pop("command")
    options |= {name: dict(options[name]) for name in ("class_shares", "view_weights") if name in options}
    names = [*command.fields, *(SETTINGS if command.settings else ())]
    given = {name: options.pop(name) for name in names if name in options}
    terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    try:
        request = make_request(given, "the command line")
        action = resolve_name(command.action)
        loaded()
        action(request, **options)
    except EXPECTED as error:
        print(f"dist-smmcl: {error}", file=sys.stderr)
        return exit_status(error)
    except KeyboardInterrupt:
        print("dist-smmcl: stopped. With a store, the same command resumes.", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, terminate)
    return 0
