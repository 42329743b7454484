import re
import shlex

import numpy as np
import pandas as pd
import pytest

from dist_smmcl import GSL
from dist_smmcl.cli import main
from tests.adapt.domains import shifted
from tests.cases import ROOT, seeded, write_seeds

SOURCE, LABELS, TARGET, TRUTH = shifted(400)
PAGE = (ROOT / "docs/adaptation.md").read_text()
COMMANDS = [shlex.split(line, comments=True) for line in re.findall(r"^dist-smmcl .*", PAGE, re.MULTILINE)]
ADAPT = ["adapt", "--source", "old.npy", "--source-labels", "old.csv", "--view", "new.npy"]


@pytest.fixture(autouse=True)
def in_a_folder_of_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("old.npy", SOURCE[0])
    np.save("new.npy", TARGET[0])
    np.save("newer.npy", TARGET[0][:50])
    write_seeds("old.csv", LABELS)
    write_seeds("few.csv", seeded(TRUTH, 1))


def test_the_documented_commands(capsys):
    for command in COMMANDS:
        assert main(command[1:]) == 0
    table, model = pd.read_csv("labels.csv"), GSL().fit(SOURCE[0], LABELS, X_target=TARGET[0])
    assert list(table.columns[:6]) == ["id", "label", "confidence", "status", "round", "support"]
    assert f"Adaptation: {model.adaptation_.approach}" in capsys.readouterr().out
    np.testing.assert_array_equal(table.label, model.transduction_)
    np.testing.assert_allclose(table.confidence, model.confidence_, atol=1e-5)
    np.testing.assert_array_equal(pd.read_csv("more.csv").label, table.label[:50])


def test_the_documented_python():
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert (names["labels"] == names["digits"][900:]).mean() > 0.9


def test_the_stores_commands_work_on_an_adaptation(capsys):
    stored = ["--store", "s.zarr"]
    assert main([*ADAPT, *stored]) == main([*ADAPT, *stored]) == 0
    assert "Nothing is new" in capsys.readouterr().out
    assert main([*ADAPT, *stored, "--preset", "paper", "--out", "paper.csv"]) == 0
    for command in (["status"], ["diff"], ["prune", "--keep", "1"], ["export", "--out", "again.csv"]):
        assert main([*command, *stored]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), pd.read_csv("paper.csv"))
    assert main([*ADAPT, *stored, "--out", "auto.csv"]) == 0
    assert (pd.read_csv("auto.csv").label == TRUTH).mean() > 0.85


@pytest.mark.parametrize("preset", ["auto", "paper"])
def test_views_pair_by_name_and_rows_by_id(preset):
    ids, order = [f"row{number}" for number in range(len(TRUTH))], np.random.default_rng(0).permutation(len(TRUTH))
    frames = [pd.DataFrame(view, pd.Index(ids, name="id")).add_prefix("x") for view in TARGET]
    frames[0].to_csv("a.csv")
    frames[1].iloc[order[20:]].to_csv("b.csv")
    np.save("old-b.npy", SOURCE[1])
    source = ["--source", "b=old-b.npy", "--source", "a=old.npy", "--source-labels", "old.csv", "--preset", preset]
    target = ["--view", "a.csv", "--view", "b.csv", "--store", "s.zarr"]
    assert main(["adapt", *source, *target, "--out", "out.csv", "--block-rows", "70"]) == 0
    assert main(["predict", *target, "--out", "predicted.csv"]) == 0
    table = pd.read_csv("out.csv")
    assert table.id.tolist() == ids and (table.label == TRUTH).mean() > 0.9
    pd.testing.assert_series_equal(pd.read_csv("predicted.csv").label, table.label)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (ADAPT, "would be lost"),
        ([*ADAPT, "--out", "old.csv"], "is also an input"),
        ([*ADAPT[:-2], "--out", "out.csv"], "no rows to label"),
        (["adapt", "--view", "new.npy", "--out", "out.csv"], "nothing to learn from"),
        ([*ADAPT, "--view", "new.npy", "--out", "out.csv"], "got 2 views of features, but GSL expects 1"),
        ([*ADAPT, "--source", "absent.npy", "--out", "out.csv"], "absent.npy"),
        ([*ADAPT, "--memory-limit", "100MB", "--out", "out.csv"], "do not fit"),
    ],
)
def test_bad_input_exits_with_2(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
