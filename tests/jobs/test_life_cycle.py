"""Sequences of jobs on one store. One propagation stands in for the curriculum, which changes nothing here."""

import errno
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dist_smmcl
from dist_smmcl import SMMCL, HeldBack, InputError, StoreError
from dist_smmcl.graph import build
from dist_smmcl.io import output
from dist_smmcl.jobs import label as job
from dist_smmcl.store import Store
from tests.cases import blobs

(POINTS, _), TRUTH = blobs(500, noise=0.4)
IDS = np.array([f"r{row}" for row in range(500)])


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table("seeds.csv", id=IDS[:24], label=TRUTH[:24])


def table(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


def view(name, rows, content=None):
    np.savez(name, id=IDS[rows], view=POINTS[rows if content is None else content])
    return f"x={name}"


def label(views=None, **options):
    usual = {"labels": "seeds.csv", "store": "s.zarr", "out": "out.csv", "quiet": True, "method": "laplace"}
    return dist_smmcl.label(views=views, **usual | options)


def first_run():
    return label(view("all.npz", np.r_[:300]))


def assert_output(rows, content=None):
    written = pd.read_csv("out.csv")
    assert list(written.id) == list(IDS[rows])
    assert (written.label == TRUTH[rows if content is None else content]).mean() > 0.97


def held(views=None, **options):
    swapped = table("swapped.csv", id=IDS[:24], label=(TRUTH[:24] + 1) % 4)
    with pytest.raises(HeldBack):
        label(views, labels=swapped, max_changed=0.1, **options)


def overtaken_by(monkeypatch, other_job):
    run_method = job.run_method

    def overtaken(*arguments):
        monkeypatch.setattr(job, "run_method", run_method)
        other_job()
        return run_method(*arguments)

    monkeypatch.setattr(job, "run_method", overtaken)


def test_rows_are_replaced_and_removed_once_and_their_seeds_stay_retired(monkeypatch, capsys):
    first_run()
    monkeypatch.delattr(build, "find_neighbours")
    changed = view("changed.npz", np.r_[100:125, 300:310], np.r_[400:420, 120:125, 300:310])
    options = {"upsert": True, "remove": table("gone.csv", id=IDS[20:40]), "keep_runs": 1}
    assert "10 new, 20 changed and 20 gone" in label(changed, **options).summary
    assert_output(np.r_[:20, 40:310], np.r_[:20, 40:100, 400:420, 120:310])
    assert "Nothing is new" in label(changed, **options).summary
    label(view("new.npz", np.r_[310:320]), append=True)
    assert capsys.readouterr().err.count("4 seeds are retired") == 3
    with pytest.raises(InputError, match="unknown id 'r499'"):
        label(labels=["seeds.csv", table("stray.csv", id=["r499"], label=[0])])
    assert (label(view("back.npz", np.r_[20:22]), append=True).to_frame().status == "seed").sum() == 22


def test_whole_files_are_compared_with_the_store(monkeypatch):
    first_run()
    monkeypatch.delattr(build, "find_neighbours")
    rows, content = np.r_[305:49:-1, :20], np.r_[305:59:-1, 400:410, :20]
    assert "6 new, 10 changed and 30 gone" in label(view("all.npz", rows, content)).summary
    assert_output(rows, content)
    Path("gone.txt").write_text("r0\nr305\n")
    assert "0 new, 0 changed and 2 gone" in label("x=all.npz", remove="gone.txt").summary


def test_graphs_are_mended_when_the_seeds_have_changed_the_views_weights(monkeypatch):
    noise = np.random.default_rng(0).normal(size=(300, 6))
    model, y = SMMCL(method="laplace", store="s.zarr"), np.where(np.arange(300) < 60, TRUTH[:300], -1)
    model.fit([POINTS[:300], noise], y)
    monkeypatch.delattr(build, "find_neighbours")
    model.fit([POINTS[:290], noise[:290]], y[:290])
    assert model.run_.dataset.ingested is not None
    assert (model.transduction_ == TRUTH[:290]).mean() > 0.97


def test_priors_follow_their_rows():
    source = {
        "sources": view("source.npz", np.r_[300:500]),
        "source_labels": table("y.csv", id=IDS[300:], label=TRUTH[300:]),
    }
    label(view("all.npz", np.r_[:300]), method=None, **source)
    (priors,) = label(remove=table("gone.csv", id=IDS[30:50]), method=None).run.priors
    assert (priors.guesses.get() == TRUTH[np.r_[:30, 50:300]]).mean() > 0.97


def test_removals_that_cannot_be_meant_are_refused():
    first_run()
    with pytest.raises(InputError, match="1 of its ids were never in the collection, such as 'R7'"):
        label(remove=table("gone.csv", id=["r6", "R7"]))
    with pytest.raises(InputError, match="also to be removed"):
        label(view("new.npz", np.r_[50:60]), upsert=True, remove=table("gone.csv", id=["r55"]))
    label(remove=table("gone.csv", id=IDS[100:110]))
    with pytest.raises(InputError, match="has 300 labels and no ids"):
        label(labels=table("vector.csv", label=TRUTH[:300]))


def test_a_rebuild_finds_the_rows_that_are_left_in_their_files():
    first_run()
    label(view("changed.npz", np.r_[100:110], np.r_[400:410]), upsert=True, remove=table("gone.csv", id=IDS[30:40]))
    np.savez("far.npz", id=IDS[300:340], view=POINTS[300:340] + 9)
    rebuilt = label("x=far.npz", append=True)
    assert "was rebuilt" in rebuilt.summary
    points = np.vstack([POINTS[np.r_[:30, 40:100, 400:410, 110:300]], POINTS[300:340] + 9])
    np.savez("whole.npz", id=IDS[np.r_[:30, 40:340]], view=points)
    pd.testing.assert_frame_equal(rebuilt.to_frame(), label("x=whole.npz", store=None).to_frame())


def test_seeds_must_follow_rows_that_have_no_ids():
    model, y = SMMCL(method="laplace", store="s.zarr"), np.where(np.arange(300) % 10 == 0, TRUTH[:300], -1)
    model.fit(POINTS[:300], y)
    with pytest.raises(InputError, match="moved under"):
        model.fit(np.delete(POINTS[:300], 5, 0), y[:-1])
    model.fit(np.delete(POINTS[:300], 5, 0), np.delete(y, 5))
    assert (model.result_.diff().removed, model.result_.diff().changed) == (1, 0)
    assert len(model.fit(POINTS[300:], np.where(y[:200] >= 0, TRUTH[300:] % 2, -1)).transduction_) == 200


def test_rows_without_ids_come_twice_only_by_force():
    table("seeds.csv", id=range(24), label=TRUTH[:24])
    np.save("x.npy", POINTS[:300])
    label("x.npy")
    np.save("x.npy", POINTS[280:320])
    with pytest.raises(InputError, match="20 of its 40 rows seem to come twice"):
        label("x.npy", append=True)
    with pytest.raises(InputError, match="only numbered"):
        label("x.npy", upsert=True)
    assert len(label("x.npy", append=True, force=True).to_frame()) == 340


def test_losing_most_seeds_and_a_class_needs_force_unless_the_collection_is_another():
    first_run()
    rows = 100 + np.flatnonzero(TRUTH[100:] < 2)[:6]
    today = table("today.csv", id=IDS[rows], label=TRUTH[rows])
    with pytest.raises(HeldBack, match="24 of 24 seeds and 2 of 4 classes"):
        label(labels=today)
    assert_output(np.r_[:300])
    assert label(labels=today, force=True).number == 2
    others = table("others.csv", id=IDS[300:320], label=np.array(list("abcd"))[TRUTH[300:320]])
    assert label(view("other.npz", np.r_[300:500]), labels=others).number == 3


def test_forgotten_class_shares_are_pointed_out():
    label(view("all.npz", np.r_[:300]), class_shares=dict.fromkeys("0123", 1))
    assert "class_shares was 0=0.25 1=0.25" in label().summary


def test_a_held_back_rebuild_stays_but_files_that_were_cut_short_do_not():
    first_run()
    held(view("short.npz", np.r_[:200]))
    assert "Nothing is new" in label().summary
    held(f"renamed={view('grown.npz', np.r_[:320])[2:]}")
    dist_smmcl.prune("s.zarr", 1)
    label()
    assert_output(np.r_[:320])


def test_rows_that_were_held_back_outlast_an_overlapping_job(monkeypatch):
    first_run()
    overtaken_by(monkeypatch, lambda: held(view("tue.npz", np.r_[300:310]), append=True))
    assert label(labels=table("more.csv", id=IDS[:30], label=TRUTH[:30])).number == 2
    overtaken_by(monkeypatch, lambda: held(view("wed.npz", np.r_[310:320]), append=True))
    with pytest.raises(StoreError, match="another job changed the rows"):
        label(view("thu.npz", np.r_[320:330]), append=True)
    label("x=thu.npz", append=True)
    assert_output(np.r_[:330])


def disk_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("out", ["out.csv", "out.zarr"])
def test_the_output_and_the_run_change_together_or_not_at_all(monkeypatch, out):
    def written():
        return {path: path.read_bytes() for path in Path("to").rglob("*") if path.is_file()}

    Path("to").mkdir()
    label(view("all.npz", np.r_[:300]), out=f"to/{out}")
    before, more = written(), table("more.csv", id=IDS[:30], label=TRUTH[:30])
    for owner, name, message in (
        (output, "_move_into_place", f"{out}: cannot be written"),
        (Store, "publish", "No space"),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, disk_full)
            with pytest.raises(OSError, match=message):
                label(labels=more, out=f"to/{out}")
        assert (written(), Store("s.zarr").latest()) == (before, 1)
    assert label(labels=more, out=f"to/{out}").number == 2
    assert [path.name for path in Path("to").iterdir()] == [out]


def test_an_output_that_is_edited_while_a_job_runs_is_kept(monkeypatch):
    first_run()
    overtaken_by(monkeypatch, lambda: pd.read_csv("out.csv").assign(label="typed").to_csv("out.csv", index=False))
    with pytest.raises(InputError, match="has been edited"):
        label(labels=table("more.csv", id=IDS[:30], label=TRUTH[:30]))
    assert (set(pd.read_csv("out.csv").label), Store("s.zarr").latest()) == ({"typed"}, 1)


def test_an_audit_speaks_only_for_rows_that_it_could_have_drawn():
    def unaudited(result):
        run = result.run
        return [] if run.audited is None else sorted(run.dataset.rows()[~run.audited.get()])

    first_run()
    labels = ["seeds.csv", table("audit.csv", id=IDS[50:300:5], label=TRUTH[50:300:5], audit=True)]
    assert unaudited(label(labels=labels)) == []
    changed = view("new.npz", np.r_[31:34, 300:340], np.r_[400:403, 300:340])
    assert unaudited(label(changed, upsert=True, labels=labels)) == [31, 32, 33, *range(300, 340)]
    assert len(unaudited(label(view("later.npz", np.r_[340:380]), append=True, labels=labels))) == 83
    labels.append(table("second.csv", id=IDS[340:380:5], label=TRUTH[340:380:5], audit=True))
    assert unaudited(label(labels=labels)) == [31, 32, 33, *range(300, 340)]
