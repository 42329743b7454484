import re

import pytest

from dist_smmcl.cli.parser import make_parser
from dist_smmcl.settings import Settings, make_settings
from tests.cases import ROOT

USAGE = (ROOT / "docs/usage.md").read_text()


def test_the_readmes_python_runs():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1], names)
    assert (names["model"].transduction_ == names["digits"]).mean() > 0.8


def test_documented_defaults_are_the_real_ones():
    rows = re.findall(r"^\| `(\w+)` \| `?([\w.]+)`? \| `?([\w.]+)`? \|", USAGE, re.MULTILINE)
    assert [name for name, *_ in rows] == list(Settings.__struct_fields__)
    for name, *documented in rows:
        for preset, text in zip(("auto", "paper"), documented, strict=True):
            value = getattr(make_settings(preset=preset), name)
            assert text in ("unused", value if isinstance(value, str) else f"{value:g}")


def test_every_option_is_documented(capsys):
    with pytest.raises(SystemExit):
        make_parser().parse_args(["label", "--help"])
    for option in set(re.findall(r"--([a-z][\w-]+)", capsys.readouterr().out)) - {"help"}:
        assert f"`--{option}`" in USAGE or f"| `{option.replace('-', '_')}` |" in USAGE


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
