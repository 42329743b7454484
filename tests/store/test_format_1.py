"""The first release wrote the archive, by write_format_1.py. Every later one must pass with it unchanged."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import zarr

from dist_smmcl.cli import main
from dist_smmcl.dataset import reopening
from dist_smmcl.io import open_collection
from dist_smmcl.runs.record import Run
from dist_smmcl.store import Store, in_memory
from dist_smmcl.store.migrations import FORMAT
from tests.store.write_format_1 import JOBS, call


@pytest.fixture
def unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.xz"), tmp_path)
    monkeypatch.chdir(tmp_path)


def assert_holds(path, expected_path):
    expected = pd.read_csv(expected_path)
    pd.testing.assert_frame_equal(pd.read_csv(path)[expected.columns], expected, atol=1e-5)


def accuracy(path):
    labels = pd.read_csv(path, index_col="id").label
    return (labels == pd.read_csv("truth.csv", index_col="id").label[labels.index]).mean()


@pytest.mark.parametrize("name", JOBS)
def test_a_store_opens_whole_and_goes_on(unpacked, name):
    store, job = f"--store {name}.zarr", JOBS[name]
    views = " ".join(f"--view {view}-new.csv" for view in ("a", "b", "noise") if f" {view}.csv" in job)
    call(f"prune {store} --keep 1")
    in_memory(Store(f"{name}.zarr").run(Run))  # reads every array
    call(f"export {store} --out labels.csv")
    assert_holds("labels.csv", f"{name}-labels.csv")
    call(f"predict {store} {views} --out predicted.csv")
    assert_holds("predicted.csv", f"{name}-predicted.csv")
    call(f"suggest {store} --count 5 --out batch.csv")
    call(f"status {store}")
    assert zarr.open_group(f"{name}.zarr", mode="r").attrs["dist_smmcl"] == {"format": 1}

    if name in ("appended", "adapted"):
        call(f"report {store} --out report.html")
    again = job if name == "adapted" else "label --labels seeds.csv" + " --preset paper" * (name == "paper")
    call(f"{again} {store} --out labels.csv --quiet")
    assert accuracy("labels.csv") > accuracy(f"{name}-labels.csv") - 0.03
    call(f"diff {store}")
    assert zarr.open_group(f"{name}.zarr", mode="r").attrs["dist_smmcl"] == {"format": FORMAT}


def test_a_held_run_opens_and_rows_can_be_appended(unpacked, capsys):
    call("export --store appended.zarr --run held --out again.csv")
    assert_holds("again.csv", "held.csv")
    rows = "--append --view a-{0}.csv --view b-{0}.csv --labels seeds.csv --store appended.zarr --out labels.csv"
    for batch, size in ("more", 315), ("new", 330):  # the store has the first already
        assert main(["label", *rows.format(batch).split()]) == 0
        assert len(pd.read_csv("labels.csv")) == size
    assert accuracy("labels.csv") > 0.9


def test_rows_without_digests_can_be_removed_and_rebuilt_from_their_files(unpacked, monkeypatch, capsys):
    monkeypatch.setattr(
        reopening, "open_collection", lambda files: open_collection([Path(file).name for file in files])
    )
    pd.read_csv("a.csv")[["id"]][100:110].to_csv("gone.csv", index=False)
    for view in "ab":
        (pd.read_csv(f"{view}-new.csv", index_col="id") + 30).to_csv(f"{view}-far.csv")
    job = "--append --view a-far.csv --view b-far.csv --remove gone.csv --labels seeds.csv --out labels.csv"
    assert main(["label", "--store", "appended.zarr", *job.split()]) == 0
    assert "was rebuilt" in capsys.readouterr().out
    assert len(pd.read_csv("labels.csv")) == 320
    assert accuracy("labels.csv") > 0.9
