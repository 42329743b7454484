"""The command as a process of its own."""

import gc
import sys

from dist_smmcl.cli import main


def run() -> None:
    # The libraries' million objects live to the end. Searching them for cycles costs a small job half a second.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
