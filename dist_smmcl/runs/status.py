"""A store's runs and live jobs, as text."""

import time

from dist_smmcl.runs.record import Run
from dist_smmcl.store import HELD, Store
from dist_smmcl.store.activity import SILENT_S, live_jobs

_HEADER = "run", "finished", "method", "rows", "classes", "seeds", "unreached", "seconds", "accuracy"


def describe_store(store: Store) -> str:
    numbers: list[int | str] = [*store.runs(), HELD]
    runs = {number: store.read(store.path_of(number), Run) for number in numbers}
    table = [_HEADER, *(_cells(str(number), run) for number, run in runs.items() if run is not None)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = (
        ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in table]
        if table[1:]
        else ["No run has finished."]
    )
    for job in live_jobs(store):
        line = f"Job {job.name}, started {_moment(job.started)}: {job.stage}, {job.done} of {job.total} tasks so far"
        lines.append(line + (f"; silent for {job.silence:.0f} s, probably dead" if job.silence > SILENT_S else ""))
    return "\n".join(lines)


def _cells(number: str, run: Run) -> tuple[str, ...]:
    seeds, _, unreached = run.counts()
    counts = [f"{count:,}" for count in (run.dataset.size, len(run.classes), seeds, unreached)]
    estimate = run.estimate
    accuracy = "" if estimate is None else f"{estimate.accuracy.value:.1%} on {estimate.basis.split()[0]}"
    return number, _moment(run.published), run.method, *counts, f"{sum(run.seconds.values()):.1f}", accuracy


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
