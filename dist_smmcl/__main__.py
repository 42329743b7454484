"""The command as a process of its own."""

import gc
import sys

from dist_smmcl.cli import main


def run() -> None:
    # The libraries' objects live to the end. Searching them for cycles would cost a small job half a second.
    gc.disable()
    status = main(loaded=_collect_new_objects)
    if "torch" in sys.modules:
        gc.unfreeze()  # its extensions would list every object that outlives them
    else:
        gc.freeze()  # Python would search all the newer ones as it exits
    sys.exit(status)


def _collect_new_objects() -> None:
    gc.freeze()
    gc.enable()


if __name__ == "__main__":
    run()
