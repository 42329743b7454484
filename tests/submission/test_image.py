"""The Dockerfile's Python steps, run in a clean virtual environment. No image is built."""

import os
import re
import shutil
import subprocess

import pytest

from dist_smmcl.cluster.engine import ALLOCATOR
from dist_smmcl.submission.manifest import USER
from tests.cases import ROOT, THOROUGH

DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
STEPS = re.findall(r"^([A-Z]+) (.*)", DOCKERFILE, re.MULTILINE)
OF_THE_SYSTEM = ("pip install", "apt-get", "useradd")
# It compiles for over a minute.
SLOW = () if THOROUGH else ("python /opt/warm_caches.py pynndescent",)


def test_the_image_agrees_with_the_manifests():
    assert set(re.findall(r"FROM python:([\d.]+)", DOCKERFILE)) == {(ROOT / ".python-version").read_text().strip()}
    assert ("USER", str(USER)) in STEPS
    assert all(f"{name}={value}" in DOCKERFILE for name, value in ALLOCATOR.items())


@pytest.mark.skipif(not shutil.which("uv"), reason="`uv` is not on the PATH")
def test_the_steps_leave_nothing_for_the_demo_to_compile(tmp_path):
    def inside(text):
        return re.sub(r"(?<![\w.])/(opt|home|source)\b", rf"{tmp_path}/\1", text)

    allowed = [line[1:].partition("/*")[0] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"]
    environment, folder = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}, tmp_path
    for instruction, text in STEPS:
        if instruction == "FROM":
            environment["UV_PYTHON"] = re.match(r"python:([\d.]+)", text)[1]
        elif instruction == "WORKDIR":
            (folder := tmp_path / text.lstrip("/")).mkdir(parents=True)
        elif instruction == "ENV":
            environment |= dict(re.findall(r"(\w+)=(\S+)", inside(text)))
            environment["PATH"] = environment["PATH"].replace("$PATH", os.environ["PATH"])
        elif instruction == "COPY" and not text.startswith("--from"):
            *sources, target = text.split()
            assert set(sources) <= set(allowed)
            subprocess.run(["cp", "-r", *(ROOT / each for each in sources), inside(target)], cwd=folder, check=True)
        elif instruction == "RUN" and not text.startswith(OF_THE_SYSTEM + SLOW):
            subprocess.run(inside(text), shell=True, cwd=folder, env=environment, check=True)
    shutil.rmtree(tmp_path / "source")  # the last stage has only the environment

    def call(command):
        return subprocess.check_output(
            command.split(), cwd=folder, env=environment | {"NUMBA_DEBUG_CACHE": "1"}, text=True
        )

    printed = call("dist-smmcl demo")
    assert "data loaded from" in printed
    assert "data saved to" not in printed
    assert "max_changed" in call(inside("papermill --help-notebook /opt/notebooks/relabel.ipynb"))
