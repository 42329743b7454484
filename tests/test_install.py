"""The demo runs from a package that is installed outside the checkout."""

import shutil
import subprocess

import pytest

from tests.cases import ROOT


def call(*arguments, cwd):
    return subprocess.run(arguments, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.skipif(not shutil.which("uv") or not (ROOT / ".git").exists(), reason="needs uv and a git checkout")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_demo_runs(tmp_path, source):
    if source == "wheel":
        call("uv", "build", "--wheel", "--out-dir", tmp_path, cwd=ROOT)
    package = next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}")
    call("uv", "venv", "--python", (ROOT / ".python-version").read_text().strip(), "env", cwd=tmp_path)
    call("uv", "pip", "install", "--python", "env", package, cwd=tmp_path)
    assert "True accuracy" in call(tmp_path / "env/bin/dist-smmcl", "demo", cwd=tmp_path)
