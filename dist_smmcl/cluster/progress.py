"""Progress on standard error: a bar per stage in a terminal or notebook, and a line per stage in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dist_smmcl.cluster.workspace import Progress


@contextmanager
def progress_bars(shown: bool = True) -> Iterator[Progress | None]:
    if not shown:
        yield None
        return
    from tqdm import tqdm

    bars: dict[str, Any] = {}
    live = sys.stderr.isatty() or "ipykernel" in sys.modules

    def close() -> None:
        for stage in list(bars):
            bar = bars.pop(stage)
            bar.close()

    def hear(stage: str, done: int, total: int) -> None:
        if stage not in bars:
            close()
            bars[stage] = tqdm(
                desc=f"{stage:24.24}", disable=not live, bar_format="{desc} {bar:30} {n}/{total_fmt} tasks, {elapsed}"
            )
            if not live:
                print(f"{stage}...", file=sys.stderr, flush=True)
        bars[stage].total = total
        bars[stage].update(done - bars[stage].n)

    try:
        yield hear
    finally:
        close()
