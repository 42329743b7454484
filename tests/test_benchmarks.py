"""Every benchmark command in the docs runs, on tiny stand-ins for its data."""

import gzip
import json
import re
import runpy
import shlex
import sys
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from benchmarks.adapt import TASKS
from benchmarks.make_data import make_data
from benchmarks.raw import write_table
from tests.cases import ROOT, blobs

PAGES = "".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
COMMANDS = sorted(set(re.findall(r"python -m benchmarks\.([^`#\n]+)", PAGES)))
TESTED_ELSEWHERE = "submit", "week"
SMALLER = {
    "ablation": "--draws 1 --variants 'no curriculum' 'no square roots' 'no LDA projection' 'no fitted fusion'",
    "adapt": "--methods paper auto logistic",
    "adapt_speed": "--rows 400 --source-rows 400 --classes 4 --presets paper",
    "commands": "--commands check label status",
    "confidence": "--draws 1",
    "guesses": "--texts clinc150 --views",
    "encoding": "--texts 40 --images 0",
    "loop": "--sets scene15",
    "make_data": "--rows 400 --width 8 --classes 4 --seeds-per-class 3",
    "papers": "--only orl",
    "priors": "--tasks C→A",
    "raw fashion": "--draws 1",
    "raw mixed": "--draws 2",
    "raw table": "--rows 400",
    "s3_downloads": "x.npy x.zarr x.h5 --rows 2000 --width 16",
    "scale": "--blocks 1 2 --workers 0 --method laplace",
    "shapes": "--shapes 2-classes 5-sparse-views raw-table graph --most-rows 400",
    "speed": "--jobs laplace",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benchmarks")
    for name in ("DATA/domains", "DATA/views", "DATA/texts"):
        (folder / name).mkdir(parents=True)
    (rows, *_), truth = blobs(80, widths=(6,), noise=0.3)
    names = {name for task in TASKS.values() for name in (task.source, task.target)} | {"pie07", "pie09"}
    arrays = {f"{name}_{key}": array for name in names for key, array in (("X", np.abs(rows)), ("y", truth))}
    for file in {task.file for task in TASKS.values()}:
        np.savez(folder / f"DATA/domains/{file}.npz", **arrays)
    shapes = {"clinc150": (900, 5), "cifar100": (80, 4), "scene15": (130, 4), "handwritten": (80, 4), "orl": (160, 40)}
    for name, shape in shapes.items():
        (rows, *_), truth = blobs(*shape, widths=(6,), noise=0.5)
        np.savez(folder / f"DATA/views/{name}.npz", view0=rows, view5=rows, y=truth, text=[f"w{n} it" for n in truth])
    pd.DataFrame({"label": truth % 3}).to_parquet(folder / "DATA/texts/clinc150.parquet")
    np.savez(folder / "DATA/texts/clinc150.npz", rows=rows + 3 * np.eye(6)[truth % 3], classes=np.eye(3, 6))
    peers = {name: {"3/class": {"peer": 50}, "10%": {"peer": 50}} for name in shapes}
    (folder / "DATA/views/peers.json").write_text(json.dumps(peers))
    (folder / "DATA/tables").mkdir(exist_ok=True)
    pd.DataFrame(rows).add_prefix("x").assign(label=truth % 3).to_parquet(folder / "DATA/tables/small.parquet")
    (folder / "DATA/tables/peers.json").write_text(json.dumps({"small": {"3/class": 50.5, "10%": 50.5}}))
    for name in ("sun", "million", "ten", "cifar100"):
        make_data(folder / name, 400, 130, 4, 3)
    (folder / "DATA/mixed").mkdir()
    truth = write_table(folder / "table.parquet", 300)
    pd.read_parquet(folder / "table.parquet").assign(label=truth).to_parquet(
        folder / "DATA/mixed/debian_packages.parquet"
    )
    (folder / "FASHION").mkdir()
    labels = np.arange(16, dtype=np.uint8) % 2
    pixels = np.random.default_rng(0).integers(0, 100, (16, 784), np.uint8) + 150 * labels[:, None]
    for name, header, values in ("images-idx3", 16, pixels), ("labels-idx1", 8, labels):
        (folder / f"FASHION/t10k-{name}-ubyte.gz").write_bytes(gzip.compress(bytes(header) + values.tobytes()))
    return folder


@pytest.mark.parametrize("command", [each for each in COMMANDS if each.split()[0] not in TESTED_ELSEWHERE])
@pytest.mark.filterwarnings("ignore:.*found in sys.modules", "ignore:Mean of empty slice")
def test_a_documented_benchmark_runs(folder, monkeypatch, capsys, command):
    name, *arguments = shlex.split(command)
    if "fashion" in arguments and not find_spec("timm"):
        pytest.skip("the extra `images` is not installed")
    smaller = SMALLER.get(name) or SMALLER.get(" ".join([name, *arguments[:1]]), "")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(sys, "argv", [name, *arguments, *shlex.split(smaller)])
    runpy.run_module(f"benchmarks.{name}", run_name="__main__")
    if name == "make_data":
        assert np.load(folder / arguments[0] / "view1.npy").shape == (400, 8)
    else:
        assert len(re.findall(r"\d\.\d", capsys.readouterr().out)) > 2
