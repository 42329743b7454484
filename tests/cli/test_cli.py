import asyncio
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import zarr
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from scipy import sparse

from dist_smmcl import SMMCL
from dist_smmcl.cli import main
from tests.cases import COMMAND, ROOT, accuracy, blobs, seeded, shared_path, write_inputs, write_seeds

VIEWS, TRUTH = blobs()
Y = seeded(TRUTH, 4)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labels(path="out.csv"):
    return pd.read_csv(path).label.to_numpy()


def test_demo(capsys):
    assert main(["demo", "--folder", "kept"]) == 0
    assert float(re.search(r"True accuracy.*: ([\d.]+)%", capsys.readouterr().out)[1]) > 85
    assert len(labels("kept/labels.csv")) == 1797
    assert main(["demo", "--folder", "kept"]) == 2


def test_label_relabel_and_export(tmp_path, capsys):
    assert main(["label", *write_inputs(tmp_path, VIEWS, Y), "--store", "s.zarr", "--out", "out.csv"]) == 0
    estimator = SMMCL(store="fitted.zarr")
    np.testing.assert_array_equal(labels(), estimator.fit(VIEWS, Y).transduction_)
    assert "round 1" in capsys.readouterr().err

    y = seeded(TRUTH, 2, seed=5)
    again = ["label", "--store", "s.zarr", "--labels", write_seeds(tmp_path / "new.csv", y), "--out", "out.csv"]
    assert main(again) == 0
    assert "Reused from the store: neighbours joint, graph joint" in capsys.readouterr().out
    np.testing.assert_array_equal(labels(), estimator.fit(VIEWS, y).transduction_)
    assert main(again) == 0
    assert "Nothing is new" in capsys.readouterr().out
    assert main([*again, "--preset", "paper"]) == 2
    assert "give --view again" in capsys.readouterr().err

    assert main(["export", "--store", "s.zarr", "--out", "out.parquet", "--min-precision", "0.9"]) == 0
    table = pd.read_parquet("out.parquet")
    np.testing.assert_array_equal(table.label.astype(int), labels())
    np.testing.assert_array_equal(table.accepted, y >= 0)


@pytest.mark.parametrize("method", ["laplace", "poisson", "lgc"])
def test_baselines_and_every_kind_of_file(tmp_path, method):
    views, truth = blobs(widths=(4, 4, 4, 4))
    np.save("a.npy", views[0])
    sparse.save_npz("b.npz", sparse.csr_array(views[1]))
    zarr.save_array("c.zarr", views[2])
    np.savetxt("d.csv", views[3], delimiter=",")
    options = [f"--view={name}" for name in ("a.npy", "b.npz", "c.zarr", "d.csv")]
    y = seeded(truth, 10)
    assert (
        main(
            ["label", *options, "--labels", write_seeds(tmp_path / "y.csv", y), "--out", "out.csv", "--method", method]
        )
        == 0
    )
    assert accuracy(labels(), truth, y) > 0.9


def test_views_join_on_ids_and_may_lack_rows(tmp_path):
    views, truth = blobs(1500, noise=0.5)
    ids, y = np.array([f"{row:04}" for row in range(1500)]), seeded(truth, 5)
    for name, view, rows in (("a", views[0], np.arange(1400)), ("b", views[1], np.arange(1499, 99, -1))):
        pd.DataFrame(view[rows], pd.Index(ids[rows], name="id")).add_prefix("x").to_csv(f"{name}.csv")
    pd.DataFrame({"id": ids, "label": y})[y >= 0].to_csv("seeds.csv", index=False)
    for options in (["--view", "a.csv", "--view", "b.csv"], []):
        assert main(["label", *options, "--labels", "seeds.csv", "--store", "s.zarr", "--out", "out.csv"]) == 0
        table = pd.read_csv("out.csv", dtype={"id": str}).set_index("id").loc[ids]
        assert accuracy(table.label, truth, y) > 0.98
        assert (table.weight_b[:100] == 0).all()


@pytest.mark.parametrize("name", ["example", "paper"])
def test_job_files(tmp_path, name):
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs", ignore=shutil.ignore_patterns("*.zarr", "labels*"))
    assert main(["run", f"jobs/{name}.toml"]) == 0
    (out,) = tmp_path.glob("jobs/wine/labels*.csv")
    assert set(labels(out)) == {"cultivar 1", "cultivar 2", "cultivar 3"}


@pytest.mark.parametrize(
    ("text", "named"),
    [("neighbours = 3", "neighbours"), ("alpha = -1", "alpha"), ("views = [1]", "views"), ("out = ", "line 1")],
)
def test_a_bad_job_file_names_the_cause(tmp_path, capsys, text, named):
    (tmp_path / "job.toml").write_text(text + "\n")
    assert main(["run", "job.toml"]) == 2
    assert re.fullmatch(f"dist-smmcl: job.toml: .*{named}.*\n", capsys.readouterr().err)


def with_nan():
    view = VIEWS[1].copy()
    view[17, 2] = np.nan
    return [VIEWS[0], view]


@pytest.mark.parametrize("command", ["label", "check"])
@pytest.mark.parametrize(
    ("views", "y", "message"),
    [
        (with_nan(), Y, "view1.npy.*17.*NaN"),
        ([VIEWS[0], VIEWS[1][:-1]], Y, "599"),
        (VIEWS, np.full(600, -1), "seeds.csv.*no "),
    ],
)
def test_bad_input_gives_one_message_and_no_output(tmp_path, capsys, command, views, y, message):
    assert main([command, *write_inputs(tmp_path, views, y), "--out", "out.csv", "--quiet"]) == 2
    assert re.fullmatch(f"dist-smmcl: .*{message}.*\n", capsys.readouterr().err)
    assert not (tmp_path / "out.csv").exists()


def test_check_shows_the_plan_and_refuses_what_cannot_fit(tmp_path, capsys):
    options = ["check", *write_inputs(tmp_path, VIEWS, Y)]
    assert main(options) == 0
    assert "GiB per worker" in capsys.readouterr().out
    assert main([*options, "--memory-limit", "100MiB"]) == 2
    assert "would fit" in capsys.readouterr().err


def test_the_output_never_replaces_an_input(tmp_path, capsys):
    options = write_inputs(tmp_path, VIEWS, Y)
    before = (tmp_path / "seeds.csv").read_bytes()
    assert main(["label", *options, "--out", "seeds.csv"]) == 2
    assert "is also an input" in capsys.readouterr().err
    assert (tmp_path / "seeds.csv").read_bytes() == before


def test_help_imports_nothing_heavy():
    script = "import sys; from dist_smmcl.cli.parser import make_parser; make_parser(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize(
    "name", ["MSRC-v5.mat", "BBCSport.mat", "Cora.mat", "Handwritten_fea.mat", "Data_3Sources.mat"]
)
def test_published_files_are_labelled(tmp_path, name):
    path = str(shared_path(f"files/{name}"))
    assert main(["label", "--view", path, "--labels", path, "--out", "all.csv"]) == 0
    truth = labels("all.csv")
    y = seeded(truth, 0.1)
    assert main(["label", "--view", path, "--labels", write_seeds(tmp_path / "few.csv", y), "--out", "out.csv"]) == 0
    assert accuracy(labels(), truth, y) > 0.75


def test_nutrimouse_is_labelled(tmp_path):
    folder = shared_path("files/nutrimouse_csv")
    views = "--view", str(folder / "gene.csv"), "--view", str(folder / "lipid.csv")
    assert main(["label", *views, "--labels", str(folder / "genotype.csv"), "--out", "all.csv"]) == 0
    truth = np.unique(labels("all.csv"), return_inverse=True)[1]
    y = seeded(truth, 5)
    assert main(["label", *views, "--labels", write_seeds(tmp_path / "few.csv", y), "--out", "out.csv"]) == 0
    assert accuracy(labels(), truth, y) > 0.85


@pytest.mark.parametrize("ranges", [True, False])
def test_inputs_are_read_over_http(tmp_path, ranges):
    options = write_inputs(tmp_path, VIEWS, Y)
    pd.DataFrame(VIEWS[1]).add_prefix("x").to_parquet("view1.parquet")

    async def answer(request):
        path = tmp_path / request.match_info["name"]
        return web.FileResponse(path) if ranges else web.Response(body=path.read_bytes())

    async def label():
        application = web.Application()
        application.router.add_get("/{name}", answer)
        async with Server(application, host="127.0.0.1") as server:
            remote = [option.replace(f"{tmp_path}/", str(server.make_url("/"))) for option in options]
            remote[1], remote[3] = remote[1] + "?token=secret", remote[3].replace(".npy", ".parquet")
            command = [*COMMAND, "label", *remote, "--store", "s.zarr", "--out", "out.csv"]
            return await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, timeout=120)

    done = asyncio.run(label())
    assert "secret" not in done.stdout + done.stderr + "".join(path.read_text() for path in tmp_path.rglob("*.json"))
    if ranges:
        np.testing.assert_array_equal(labels(), SMMCL().fit(VIEWS, Y).transduction_)
    else:
        assert (done.returncode, "does not answer range requests" in done.stderr) == (2, True), done.stderr
