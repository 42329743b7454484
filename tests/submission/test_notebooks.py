"""The notebooks, run by papermill as the docs, the crontab and the CronJob run them."""

import fcntl
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import yaml

from dist_smmcl import InputError, open_run
from dist_smmcl.submission.parameters import check_parameters
from tests.cases import ROOT

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    """Work in a copy of the notebooks and the jobs, which lies where the crontab expects it."""
    left_by_runs = shutil.ignore_patterns("*.zarr", "nights", "to-label.csv", "sun")
    for name in ("jobs", "notebooks"):
        shutil.copytree(ROOT / name, tmp_path / "dist_smmcl" / name, ignore=left_by_runs)
    (tmp_path / "dist_smmcl/.venv").symlink_to(sys.prefix)
    monkeypatch.chdir(tmp_path / "dist_smmcl")
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def papermill(*arguments):
    command = [sys.executable, "-m", "papermill", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return printed_by(arguments[1])


def documented(name):
    (line,) = re.findall(rf"^papermill (notebooks/{name}.*)", (ROOT / "docs/notebooks.md").read_text(), re.MULTILINE)
    return shlex.split(line, comments=True)


def printed_by(notebook):
    outputs = [output for cell in nbformat.read(notebook, 4).cells for output in cell.get("outputs", [])]
    return "".join(output.get("text", "") + "".join(output.get("data", {}).values()) for output in outputs)


def cron(tmp_path):
    """Run the crontab's command as cron does: by sh, at home, in a bare environment."""
    command = (ROOT / "jobs/crontab").read_text().splitlines()[-1].split(maxsplit=5)[-1]
    assert "%" not in command
    environment = {"HOME": str(tmp_path), "PATH": os.defpath}
    return subprocess.run(["sh", "-c", command], cwd=tmp_path, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_no_output_is_stored(path):
    assert printed_by(path) == ""


def test_the_quick_start_improves_with_its_batch():
    printed = papermill(*documented("quickstart"))
    first, second = map(float, re.findall(r"True accuracy of the \w+ run: ([\d.]+)%", printed))
    assert 70 < first < second
    assert "<iframe" in printed


@pytest.mark.skipif(not find_spec("timm"), reason="the extra `images` is not installed")
def test_images_are_labelled_on_a_cluster():
    printed = papermill(*documented("sun"))
    assert "240 images in 6 classes" in printed
    assert float(re.search(r"were not seeds: ([\d.]+)%", printed)[1]) > 80


@pytest.mark.skipif(not shutil.which("flock", path=os.defpath), reason="`flock` is not installed")
def test_three_nights(tmp_path):
    wine = Path("jobs/wine")
    whole = {name: (wine / name).read_text() for name in ("chemistry.csv", "phenols.csv")}
    for name, text in whole.items():
        (wine / name).write_text("".join(text.splitlines(keepends=True)[:-2]))
    first = cron(tmp_path)
    assert (first.returncode, first.stdout, first.stderr) == (0, "", "")
    assert len(pd.read_csv(wine / "labels-nightly.csv")) == 176

    # The second night is the CronJob's, with two more rows and a batch that somebody has begun.
    for name, text in whole.items():
        (wine / name).write_text(text)
    pd.read_csv(wine / "to-label.csv").assign(label="begun").to_csv(wine / "to-label.csv", index=False)
    (wine / "report.html").unlink()
    parameters = yaml.safe_load((ROOT / "deploy/nightly/parameters.yaml").read_text())
    local = yaml.safe_load(Path("jobs/nightly.yaml").read_text())
    assert parameters.keys() == local.keys()
    job = yaml.safe_load((ROOT / "deploy/nightly/cronjob.yaml").read_text())["spec"]["jobTemplate"]
    mounts = {
        "/opt/notebooks": "notebooks",
        "/tmp": str(tmp_path),
        "/etc/dist-smmcl/parameters.yaml": "jobs/nightly.yaml",
    }
    words = job["spec"]["template"]["spec"]["containers"][0]["command"][1:]
    words = [re.sub("^(" + "|".join(mounts) + ")", lambda path: mounts[path[0]], word) for word in words]
    assert "2 rows are new" in papermill(*words, "--cwd", "jobs")
    assert set(pd.read_csv(wine / "to-label.csv")["label"]) == {"begun"}
    assert "<html" in (wine / "report.html").read_text()

    published = (wine / "labels-nightly.csv").read_bytes()
    seeds = pd.read_csv(wine / "seeds.csv")
    seeds.assign(label=seeds["label"].to_numpy()[::-1]).to_csv(wine / "seeds.csv", index=False)
    third = cron(tmp_path)
    assert third.returncode == 1
    assert "HeldBack" in third.stderr
    assert "accepted rows changed" in printed_by(max(Path("jobs/nights").glob("*.ipynb")))
    assert (wine / "labels-nightly.csv").read_bytes() == published
    assert open_run(wine / "nightly.zarr").number == 2

    with Path("jobs/nights/nightly.yaml.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "still going" in cron(tmp_path).stderr


def test_a_misspelt_parameter_stops_the_notebook():
    with pytest.raises(AssertionError, match="has no parameter `max_change`"):
        papermill("notebooks/relabel.ipynb", "out.ipynb", "-p", "store", "s.zarr", "-p", "max_change", "0.1")


@pytest.mark.parametrize(("given", "words"), [({"append": "false"}, "True or False"), ({"store": 7}, "-r keeps it")])
def test_a_coerced_parameter_is_refused(given, words):
    defaults = {"append": False, "store": "", "max_changed": None}
    check_parameters(defaults, defaults | {"max_changed": 0.1, "_i2": ""})
    with pytest.raises(InputError, match=words):
        check_parameters(defaults, defaults | given)
