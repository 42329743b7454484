"""Counts the bytes that a first run downloads from S3, for each format. It needs SeaweedFS's `weed`.

python -m benchmarks.s3_downloads [--rows N] [--width N] [--apart] [NAME ...]
"""

import argparse
import os
import tempfile
from contextlib import nullcontext, redirect_stdout
from http.client import HTTPConnection
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from benchmarks.proxy import proxy_to
from benchmarks.submit_servers import s3_service
from dist_smmcl.cli import main as command
from dist_smmcl.io.downloads import Downloads

NAMES = ("x.npy", "columns.npy", "x.npz", "x.csv", "x.parquet", "x.zarr", "shards.zarr", "x.h5")


def save(matrix, path):
    """Save a matrix as the name says, in row groups or chunks that straddle a job's blocks. Return its bytes."""
    rows, width = 7 * (len(matrix) // 20), matrix.shape[1]
    match path.name:
        case "x.npy" | "columns.npy":
            np.save(path, np.asarray(matrix, order="C" if path.stem == "x" else "F"))
        case "x.npz":
            np.savez(path, x=matrix)
        case "x.csv":
            pd.DataFrame(matrix).add_prefix("x").to_csv(path, index=False)
        case "x.parquet":
            vectors = pa.FixedSizeListArray.from_arrays(matrix.ravel(), width)
            pq.write_table(pa.table({"id": np.arange(len(matrix)), "x": vectors}), path, row_group_size=rows)
        case "x.zarr":
            zarr.open_group(path).create_array("x", data=matrix, chunks=(rows, width))
        case "shards.zarr":
            zarr.create_array(path, data=matrix, chunks=(rows // 7, width), shards=(rows, width))
        case "x.h5":
            with h5py.File(path, "w") as file:
                file.create_dataset("x", data=matrix, chunks=(rows // 2, width // 4), compression="lzf")
    return sum(each.stat().st_size for each in [path, *path.rglob("*")] if each.is_file())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--rows", type=int, default=40_000)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--apart", action="store_true", help="two workers that cannot see the driver's disk")
    options = parser.parse_args()
    rng, truth = np.random.default_rng(0), np.arange(options.rows) % 4
    matrix = rng.standard_normal((options.rows, options.width), "f4")
    matrix += rng.standard_normal((4, options.width), "f4")[truth]
    unseen = patch.object(Downloads, "__reduce__", lambda _: (Downloads, (("/elsewhere", 0),)))
    with tempfile.TemporaryDirectory() as scratch, s3_service(folder := Path(scratch)) as bucket:
        pd.DataFrame({"id": range(20), "label": truth[:20]}).to_csv(folder / "seeds.csv", index=False)
        job = f"label --labels {folder}/seeds.csv --out {folder}/labels.csv --method laplace --quiet"
        address = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
        with proxy_to(lambda: HTTPConnection(address)) as proxy, unseen if options.apart else nullcontext():
            os.environ["AWS_ENDPOINT_URL"] = proxy.url
            for name in options.names:
                size = save(matrix, folder / name)
                bucket.put(str(folder / name), f"data/{name}", recursive=True)
                proxy.requests.clear()
                with redirect_stdout(None):
                    assert command(f"{job} --view s3://data/{name} --workers {2 * options.apart}".split()) == 0
                ratio = proxy.downloaded("/data") / size
                print(f"{name}: {size / 1e6:.0f} MB, downloaded {ratio:.3f} times in {len(proxy.requests)} requests")


if __name__ == "__main__":
    main()
