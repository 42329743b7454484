"""Labels as a folder of Parquet parts."""

from pathlib import Path

import fsspec
import pandas as pd
import pytest

from dist_smmcl import GSL, open_run
from dist_smmcl.cli import main
from dist_smmcl.config.request import read_job_file
from dist_smmcl.jobs import output
from dist_smmcl.store import Store
from dist_smmcl.submission.portable import portable_request
from tests.cases import blobs, local_cluster, seeded, write_inputs

VIEWS, TRUTH = blobs(200)


@pytest.fixture
def label(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs = write_inputs(tmp_path, VIEWS, seeded(TRUTH, 3))
    return lambda line, rows=70: main(
        ["label", *inputs, *f"--method laplace --quiet --block-rows {rows} {line}".split()]
    )


@pytest.fixture(params=["local", "remote"])
def out(request, tmp_path):
    return f"{'memory://' * (request.param == 'remote')}{tmp_path}/out/labels.parquet/"


def contents(out):
    filesystem, path = fsspec.url_to_fs(out)
    return {name.rpartition("/out/")[2]: filesystem.cat_file(name) for name in filesystem.find(path.rpartition("/")[0])}


def test_parts_hold_the_table_and_replace_all_earlier_parts(label, out):
    Path("out").mkdir()
    for rows, count in (50, 4), (100, 2):
        assert label(f"--out {out}", rows) == 0
        assert label("--out whole.parquet", rows) == 0
        pd.testing.assert_frame_equal(pd.read_parquet(out), pd.read_parquet("whole.parquet"))
        assert len(contents(out)) == 1 + count


@pytest.mark.parametrize("step", ["part", "publishing"])
def test_a_failure_leaves_the_earlier_parts(label, out, monkeypatch, step):
    Path("out").mkdir()
    assert label(f"--out {out}") == 0
    before, write = contents(out), output.write_table

    def fail(*arguments):
        if step == "publishing" or arguments[1].endswith("1.parquet"):
            raise OSError("the disk is full")
        write(*arguments)

    monkeypatch.setattr(*((output, "write_table") if step == "part" else (Store, "publish")), fail)
    assert label(f"--out {out} --store s.zarr", 100) == 1
    assert contents(out) == before


def test_what_a_person_put_there_is_kept(label, capsys):
    assert label("--out file.parquet") == label("--out parts.parquet/") == 0
    for other_form in "file.parquet/", "parts.parquet":
        assert label(f"--out {other_form}") == 2
        assert "closing slash" in capsys.readouterr().err
    part = pd.read_parquet("parts.parquet/part-00001.parquet")
    part.assign(label="typed").to_parquet("parts.parquet/part-00001.parquet")
    assert label("--out parts.parquet/") == 2
    assert "has been edited" in capsys.readouterr().err
    Path("parts.parquet/notes.txt").touch()
    assert label("--out parts.parquet/") == 2
    assert "not an earlier output" in capsys.readouterr().err


def test_a_cluster_or_the_driver_exports_parts_or_one_file(label):
    assert label("--store s.zarr") == 0
    GSL().fit(VIEWS[0] + 0.1, TRUTH, X_target=VIEWS[0], store="gsl.zarr")
    with local_cluster(1, processes=False, protocol="tcp") as cluster:
        for store in "s.zarr", "gsl.zarr":
            for options in [], ["--scheduler", cluster.scheduler_address]:
                assert main(["export", "--store", store, "--out", "labels.parquet/", *options]) == 0
                table, expected = pd.read_parquet("labels.parquet"), open_run(store).to_frame()
                assert table.label.tolist() == expected.label.tolist()
                pd.testing.assert_frame_equal(table[["id", "confidence"]], expected[["id", "confidence"]])
                assert main(["export", "--store", store, "--out", "labels.csv", *options]) == 0
                assert pd.read_csv("labels.csv", dtype=str).label.tolist() == expected.label.astype(str).tolist()


def test_job_files_and_submitted_jobs_keep_the_slash(tmp_path):
    (job := tmp_path / "job.toml").write_text('labels = "seeds.csv"\nstore = "s.zarr"\nout = "labels.parquet/"')
    assert read_job_file(job).out == portable_request(job, {}).out == f"{tmp_path}/labels.parquet/"
