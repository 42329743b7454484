import html
import re
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dist_smmcl
from benchmarks.week import play
from dist_smmcl import SMMCL
from dist_smmcl.cli import main
from dist_smmcl.jobs import label as job
from dist_smmcl.store import Store, activity
from tests.cases import blobs, communities, seeded, shared_path, write_inputs, write_seeds

VIEWS, TRUTH = blobs(1200, 6, noise=0.9)
Y = seeded(TRUTH, 5)
STORE = "--store", "s.zarr"


@pytest.fixture(autouse=True)
def first_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["label", *write_inputs(tmp_path, VIEWS, Y), *STORE, "--out", "out.csv"]) == 0
    pd.DataFrame({"id": range(1200), "text": [f"=item {row}" for row in range(1200)], "label": "theirs"})[::-1].to_csv(
        "items.csv", index=False
    )
    capsys.readouterr()


def relabel(y, *options):
    return main(["label", *STORE, "--labels", write_seeds(Path("new.csv"), y), "--out", "out.csv", *options])


def swapped(y):
    return np.select([y == 0, y == 1], [1, 0], y)


def test_the_tutorial_runs_and_its_week_pays(tmp_path, monkeypatch):
    (tmp_path / "week").mkdir()
    monkeypatch.chdir(tmp_path / "week")
    runs = play(shared_path("data/views/clinc150.npz"), step=3)
    assert runs.accuracy.iloc[-1] > runs.accuracy[0] + 0.1
    assert (abs(runs.estimate - runs.accuracy)[1:] < 0.05).all()


def test_diff_lists_changed_rows_and_flows(capsys):
    assert main(["diff", *STORE]) == 2
    before = pd.read_csv("out.csv").label
    assert relabel(swapped(Y)) == 0
    after = pd.read_csv("out.csv").label
    assert main(["diff", *STORE, "--show", "items.csv#text", "--out", "changes.csv"]) == 0
    assert f"{(before != after).sum()} of 1,200 labels changed" in capsys.readouterr().out
    changes = pd.read_csv("changes.csv")
    assert sorted(changes.id) == list(np.flatnonzero(before != after))
    assert list(changes.before) == list(before[changes.id])
    assert list(changes.text) == [f"'=item {row}" for row in changes.id]
    flows = dist_smmcl.open_run("s.zarr").diff().flows()
    assert {tuple(pair) for pair in flows[["before", "after"]][:2].to_numpy()} == {("0", "1"), ("1", "0")}
    assert flows.rows.sum() == len(changes)


def test_diff_matches_rows_by_id_and_classes_by_name():
    ids, results = np.array([f"{row:04}" for row in range(1200)]), []
    for rows, y in (np.arange(1100), Y), (np.arange(1199, 49, -1), np.where(Y == 0, -1, Y)):
        pd.DataFrame(np.hstack(VIEWS)[rows], pd.Index(ids[rows], name="id")).add_prefix("x").to_csv("v.csv")
        pd.DataFrame({"id": ids, "label": y}).iloc[rows].query("label >= 0").to_csv("y.csv", index=False)
        results.append(dist_smmcl.label(views=Path("v.csv"), labels="y.csv", quiet=True))
    diff, (before, after) = results[1].diff(results[0]), (each.to_frame().set_index("id").label for each in results)
    both = ids[50:1100]
    assert (diff.added, diff.removed) == (100, 50)
    assert sorted(diff.to_frame().id) == list(both[before[both].astype(str) != after[both].astype(str)])


@pytest.mark.parametrize("limit", ["--max-changed", "--max-accuracy-drop"])
def test_the_gate_holds_back_harm_and_lets_gains_through(capsys, limit):
    audit = np.flatnonzero(Y < 0)[:150]
    pd.DataFrame({"id": audit, "label": TRUTH[audit], "audit": True}).to_csv("audit.csv", index=False)
    gated = "--labels", "audit.csv", limit, "0.05"
    fewer = np.where(Y < 4, Y, -1)
    assert relabel(fewer) == 0
    assert relabel(Y, *gated) == 0  # a third of all labels change, rightly
    published = Path("out.csv").read_bytes()
    assert relabel(swapped(Y), *gated) == 3
    assert "held back, because" in capsys.readouterr().err
    assert (Path("out.csv").read_bytes(), Store("s.zarr").latest()) == (published, 3)
    assert main(["prune", *STORE, "--keep", "1"]) == main(["diff", *STORE, "--run", "held"]) == 0
    assert "\nheld " in dist_smmcl.status("s.zarr")
    assert relabel(swapped(Y), *gated[:2]) == 0
    assert "held" not in dist_smmcl.status("s.zarr")


def test_a_gate_on_accuracy_needs_an_audit(capsys):
    assert relabel(Y, "--max-accuracy-drop", "0") == 2
    assert "needs an audit" in capsys.readouterr().err


def test_a_batch_is_filled_in_and_passed_straight_back(capsys):
    assert relabel(np.where(Y < 4, Y, -1)) == 0
    suggest = ["suggest", *STORE, "--count", "6", "--audit", "40", "--show", "items.csv", "--out", "batch.csv"]
    assert main(suggest) == main(suggest) == 0
    batch = pd.read_csv("batch.csv")
    assert list(batch.columns) == ["id", "text", "shown_label", "label", "audit", "guess"]
    assert (batch.id.is_unique, batch.audit.sum(), batch.guess.isna().sum()) == (True, 40, 40)
    assert {4, 5} <= set(TRUTH[batch.id[40:]])

    batch.assign(label=["", *TRUTH[batch.id[1:]]]).to_csv("batch.csv", index=False)
    assert main(suggest) == 2
    assert "45 labels, which would be lost" in capsys.readouterr().err
    assert relabel(np.where(Y < 4, Y, -1), "--labels", "batch.csv") == 0
    table = pd.read_csv("out.csv")
    assert sorted(table.id[table.audit]) == sorted(batch.id[1:40])
    assert (table.status == "seed").sum() == 20 + 45


def test_suggestions_cope_with_duplicates_and_with_asking_for_all():
    views = [np.repeat(view[:60], 5, axis=0) for view in VIEWS]
    y = seeded(np.repeat(TRUTH[:60], 5), 1)
    assert sorted(SMMCL().fit(views, y).result_.suggest(1000).id) == list(np.flatnonzero(y < 0))


def test_wrong_seeds_come_first_and_an_only_seed_is_marked(capsys):
    y = seeded(TRUTH, 20)
    wrong, alone = np.flatnonzero(y >= 0)[:6], np.flatnonzero(y < 0)[0]
    y[wrong], y[alone] = (y[wrong] + 2) % 6, 6
    assert relabel(y) == main(["suspects", *STORE, "--out", "suspects.csv"]) == main(["suspects", *STORE]) == 0
    assert "--out FILE writes all 121 rows" in capsys.readouterr().out
    table = pd.read_csv("suspects.csv", index_col="id")
    assert set(wrong) <= set(table.index[:12])
    assert (table.rival[wrong] == TRUTH[wrong]).mean() > 0.8
    assert (table.index[-1], table.suspicion.isna().sum()) == (alone, 1)
    assert "cannot be checked" in table.note[alone]


def test_predict_joins_new_rows_on_ids_and_writes_nothing_to_the_store():
    before, ids = sorted(Path("s.zarr").rglob("*")), np.array([f"n{row}" for row in range(300)])
    for name, view, rows in ("a", VIEWS[0], np.arange(300)), ("b", VIEWS[1], np.arange(299, 9, -1)):
        pd.DataFrame(view[rows], pd.Index(ids[rows], name="id")).add_prefix("x").to_csv(f"{name}.csv")
    assert main(["predict", *STORE, "--view", "a.csv", "--view", "b.csv", "--out", "new.csv"]) == 0
    table = pd.read_csv("new.csv")
    assert (list(table.id), set(table.status)) == (list(ids), {"inferred"})
    assert (table.label == pd.read_csv("out.csv").label[:300]).mean() > 0.97
    assert sorted(Path("s.zarr").rglob("*")) == before


def test_pruning_keeps_what_the_latest_runs_need(capsys):
    for per_class in (6, 7, 8):
        assert relabel(seeded(TRUTH, per_class)) == 0
    expected, size = Path("out.csv").read_bytes(), len(list(Path("s.zarr").rglob("*")))
    Path("s.zarr/scratch/dead").mkdir(parents=True)
    Path("s.zarr/scratch/dead/array").write_text("left by a killed job")
    assert main(["prune", *STORE, "--keep", "0"]) == 2
    assert main(["prune", *STORE, "--keep", "2"]) == 0
    assert (Store("s.zarr").runs(), Path("s.zarr/scratch").exists()) == ([3, 4], False)
    assert len(list(Path("s.zarr").rglob("*"))) < size / 2
    assert main(["export", *STORE, "--out", "again.csv", "--run", "2"]) == 2
    assert main(["export", *STORE, "--out", "again.csv", "--run", "3"]) == main(
        ["export", *STORE, "--out", "again.csv"]
    )
    assert Path("again.csv").read_bytes() == expected
    assert main(["label", *write_inputs(Path(), VIEWS, Y), *STORE, "--keep-runs", "1"]) == 0
    assert "Reused from the store: dataset, neighbours joint, graph joint, graph view0" in capsys.readouterr().out
    assert Store("s.zarr").runs() == [5]


def test_a_live_job_shows_its_stage_and_is_spared(monkeypatch):
    finalize_run, waiting, resume = job.finalize_run, threading.Event(), threading.Event()
    monkeypatch.setattr(activity, "BEAT_S", 0.01)
    monkeypatch.setattr(job, "finalize_run", lambda *given: (waiting.set(), resume.wait(60), finalize_run(*given))[-1])
    y = seeded(TRUTH, 9)
    shutil.copytree("s.zarr", "undisturbed.zarr")
    thread = threading.Thread(target=lambda: SMMCL(store="s.zarr").fit(VIEWS, y))
    thread.start()
    assert waiting.wait(60)
    deadline = time.monotonic() + 30
    while not re.search(r"Job \w+, started .*: result", dist_smmcl.status("s.zarr")):
        assert time.monotonic() < deadline
    assert dist_smmcl.prune("s.zarr", 1).deferred
    resume.set()
    thread.join()
    assert "Job" not in dist_smmcl.status("s.zarr")
    assert not dist_smmcl.prune("s.zarr", 1).deferred
    labels = dist_smmcl.open_run("s.zarr").to_frame().label.astype(int)
    np.testing.assert_array_equal(labels, SMMCL(store="undisturbed.zarr").fit(VIEWS, y).transduction_)


SECTIONS = """Accuracy|Precision against coverage|Map|Held-out error against difficulty|Regions with no seed
Suspect seeds|Curriculum by round|ADMM convergence|Classes|Commonest confusions
Time by stage|View weights|Graph health"""


def test_the_report_is_whole_and_users_text_stays_text():
    names = np.array(["<script>alert(1)</script>", '"><b>', "$x^$", "{{ 7 * 7 }}", "猫", "&amp;", None], object)
    pd.DataFrame({"text": ["</title><img src=x>"] * 1200}).to_parquet("texts.parquet")
    report = SMMCL().fit(VIEWS, names[np.where(Y < 5, Y, -1)]).result_.report(show="texts.parquet")
    assert re.findall("<h2>(.*?)</h2>", report.html) == re.split(r"[|\n]", SECTIONS)
    assert not re.search(r'<script|"><b>|<img src=x|(src|href)="(?!data:)', report.html)
    assert all(name in html.unescape(report.html) for name in [*names[:5], "</title><img src=x>"])
    assert html.unescape(re.search('srcdoc="(.*?)"', report._repr_html_(), re.DOTALL)[1]) == report.html


@pytest.mark.parametrize(
    ("views", "y", "settings"),
    [
        ([communities(TRUTH)], Y, {}),
        ([VIEWS[0][:40, :1]], seeded(TRUTH[:40], 1), {"method": "laplace"}),
        ([view[:40] for view in VIEWS], TRUTH[:40], {"preset": "paper"}),
    ],
    ids=["a graph alone", "one seed per class", "all rows labelled"],
)
def test_unusual_runs_have_reports(views, y, settings):
    result = SMMCL(**settings).fit(views, y).result_
    assert "<h2>Graph health</h2>" in result.report().html
    assert len(result.suspects()) == (y >= 0).sum()
    assert (y >= 0).all() or len(result.suggest(5)) == 5


@pytest.mark.parametrize(
    ("command", "content"),
    [
        ("suggest", "id,label,audit,guess\n1,café,false,2\n".encode("cp1252")),
        ("suggest", b"id,label,audit,guess\n1,3,FALSCH,2\n"),
        ("suggest", b"id,mine,audit,guess\n1,3,false,2\n"),
        ("suspects", b"id,text\n1,hello\n"),
        ("export", b"id,label\n1,3\n"),
        ("export", "ID;Label\n1;3\n".encode("utf-16")),
        ("label --labels seeds.csv", b"id,label,audit,guess\n1,3,false,2\n"),
    ],
)
def test_no_output_replaces_what_a_person_typed(command, content):
    Path("mine.csv").write_bytes(content)
    assert main([*command.split(), *STORE, "--out", "mine.csv"]) == 2
    assert Path("mine.csv").read_bytes() == content


def test_a_batch_that_pandas_saved_with_gaps_adds_no_classes():
    rows = np.flatnonzero(Y < 0)[:20]
    pd.DataFrame({"id": rows, "label": [np.nan, *TRUTH[rows[1:]]]}).to_csv("batch.csv", index=False)
    assert dist_smmcl.label(store="s.zarr", labels=["seeds.csv", "batch.csv"]).run.classes == list("012345")


def test_other_settings_than_the_latest_runs_are_pointed_out(capsys):
    assert relabel(Y, "--method", "lgc") == 0
    assert "differ from run 1, in which method was smmcl" in capsys.readouterr().out
