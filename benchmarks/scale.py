"""Label a folder in the layout of make_data.py with ever more blocks, and count what each stage reads and writes.

A cluster of many workers has many blocks, and each worker's cache holds few of them. So the jobs run on a local cluster
whose caches hold a few blocks' features. Prints, for each stage, the MB and the objects of arrays that were read from
the store and written to it, the ranges read of the objects that tasks send each other, the MB that the driver read, and
the CPU seconds of the tasks and of the driver. The driver's seconds include the scheduler's.
"""

import argparse
import tempfile
from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np
import pandas as pd

from dist_smmcl.cluster.usage import StageUsage
from dist_smmcl.config.request import Request
from dist_smmcl.config.settings import make_settings
from dist_smmcl.jobs.label import label
from dist_smmcl.jobs.output import Output
from dist_smmcl.jobs.request import engine_for, plan_request
from dist_smmcl.jobs.workspace import open_workspace
from dist_smmcl.runs.record import Run
from dist_smmcl.store import Store


def count(folder: Path, blocks: int, cached_blocks: float, workers: int, method: str) -> dict[str, StageUsage]:
    """Return the usage that the job's run records."""
    views = sorted(folder.glob("view*.npy"))
    shapes = [np.load(view, mmap_mode="r").shape for view in views]
    given = {"block_rows": ceil(shapes[0][0] / blocks)} | ({"method": method} if method else {})
    settings = make_settings(**given)
    block_bytes = 4 * settings.block_rows * sum(min(width, settings.dimensions) for _, width in shapes)
    request = Request(list(map(str, views)), labels=[str(folder / "seeds.csv")], workers=workers, settings=given)
    with tempfile.TemporaryDirectory() as scratch, engine_for(request) as engine:
        data, seeds, _, plan = plan_request(request, engine)
        plan = replace(plan, scratch_in_memory=False, cache_bytes=int(cached_blocks * block_bytes))
        with open_workspace(engine, plan, f"{scratch}/s.zarr") as work:
            label(work, data, seeds, settings, output=Output(f"{scratch}/labels.parquet"))
        return Store(f"{scratch}/s.zarr").run(Run).usage


def table(usage: dict[str, StageUsage]) -> pd.DataFrame:
    rows = {}
    for stage, each in (usage | {"all": sum(usage.values(), StageUsage())}).items():
        both = each.driver + each.tasks
        rows[stage] = {
            "MB read": both.bytes_read / 1e6,
            "objects read": both.objects_read,
            "ranges read": both.ranges_read,
            "MB written": both.bytes_written / 1e6,
            "objects written": both.objects_written,
            "driver MB read": each.driver.bytes_read / 1e6,
            "tasks s": each.tasks.cpu_seconds,
            "driver s": each.driver.cpu_seconds,
            "driver %": 100 * each.driver.cpu_seconds / max(both.cpu_seconds, 1e-9),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--blocks", type=int, nargs="+", default=[16, 64, 256])
    parser.add_argument("--cached-blocks", type=float, default=2, help="a cache holds the features of this many blocks")
    parser.add_argument("--workers", type=int, default=2, help="0 runs on threads")
    parser.add_argument("--method", default="")
    arguments = parser.parse_args()
    totals = {}
    for blocks in arguments.blocks:
        counts = table(count(arguments.folder, blocks, arguments.cached_blocks, arguments.workers, arguments.method))
        print(f"\n{blocks} blocks\n{counts.to_string(float_format='{:.1f}'.format)}", flush=True)
        totals[f"{blocks} blocks"] = counts.loc["all"].iloc[:5]
    growth = pd.DataFrame(totals).T
    print(f"\nAs multiples of the first\n{(growth / growth.iloc[0]).to_string(float_format='{:.2f}'.format)}")


if __name__ == "__main__":
    main()
