import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from dist_smmcl.cli import main
from dist_smmcl.cli.parser import COMMANDS, make_parser
from dist_smmcl.config.settings import SETTINGS, make_settings
from tests.cases import ROOT, blobs, seeded, write_seeds

USAGE = (ROOT / "docs/usage.md").read_text()


def test_the_readmes_python_runs():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1], names)
    assert (names["model"].transduction_ == names["digits"]).mean() > 0.8


def test_documented_defaults_are_the_real_ones():
    rows = re.findall(r"^\| `(\w+)` \| `?([\w.]+)`? \| `?([\w.]+)`? \|", USAGE, re.MULTILINE)
    assert [name for name, *_ in rows] == list(SETTINGS)
    for name, *documented in rows:
        for preset, text in zip(("auto", "paper"), documented, strict=True):
            value = getattr(make_settings(preset=preset), name)
            assert text in ("unused", value if isinstance(value, str) else f"{value:g}" if value != {} else "none")


@pytest.mark.parametrize("page", ["README.md", "docs/inputs.md"])
def test_the_pages_commands_run(tmp_path, monkeypatch, page):
    """The other pages' commands are run where their features are tested."""
    monkeypatch.chdir(tmp_path)
    (first, second), truth = blobs(200, noise=0.5)
    for name in ("images.npy", "a.npy"):
        np.save(name, first)
    for name in ("texts.parquet", "b.parquet"):
        pd.DataFrame({"vector": list(second)}).to_parquet(name)
    for name, view in ("gene.csv", first), ("lipid.csv", second):
        pd.DataFrame(view).add_prefix("x").to_csv(name, index=False)
    pd.DataFrame(np.argsort(truth).reshape(-1, 2), columns=["source", "target"]).to_csv("links.csv", index=False)
    pd.DataFrame({"diet": truth}).to_csv("diet.csv", index=False)
    notes = [
        f"{('refund', 'password', 'delivery', 'invoice')[label]} of order {row}" for row, label in enumerate(truth)
    ]
    pd.DataFrame(first).add_prefix("x").assign(note=notes, plan="basic").to_csv("tickets.csv", index=False)
    savemat("set.mat", {"V1": first, "V2": second, "V3": second**2, "y": truth})
    write_seeds("seeds.csv", seeded(truth, 3))
    write_seeds("more-seeds.csv", seeded(truth, 4))
    shutil.copytree(ROOT / "jobs", "jobs", ignore=shutil.ignore_patterns("*.zarr"))

    lines = re.findall(r"^dist-smmcl (.*)", (ROOT / page).read_text().replace("\\\n", ""), re.MULTILINE)
    assert len(lines) > 2
    for line in lines:
        assert main(shlex.split(line, comments=True)) == 0
        assert (pd.read_csv("labels.csv").label == truth).mean() > 0.9


@pytest.mark.parametrize("command", [command.name for command in COMMANDS])
def test_every_command_and_option_is_documented(capsys, command):
    pages = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    with pytest.raises(SystemExit):
        make_parser().parse_args([command, "--help"])
    assert re.search(f"`{command}[` ]", USAGE)
    for option in set(re.findall(r"^  --([a-z][\w-]+)", capsys.readouterr().out, re.MULTILINE)):
        assert re.search(f"--{option}[` ]", pages) or f"| `{option.replace('-', '_')}` |" in USAGE, option


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
