import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dist_smmcl
from dist_smmcl import SMMCL, HeldBack, InputError, StoreError
from dist_smmcl.cli import main
from dist_smmcl.graph import build
from dist_smmcl.io import as_collection
from dist_smmcl.io.batches import cut, stack
from dist_smmcl.jobs import label as job
from tests.cases import accuracy, blobs, seeded, write_seeds

VIEWS, TRUTH = blobs(2400, 6, noise=0.8)
Y = np.append(seeded(TRUTH[:2000], 5), np.full(400, -1))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_seeds(tmp_path / "seeds.csv", Y)


def saved(day, start, stop, views=VIEWS):
    for number, view in enumerate(views):
        np.save(f"{day}-{number}.npy", view[start:stop])
    return [f"{day}-{number}.npy" for number in range(len(views))]


def label(views=None, **options):
    return dist_smmcl.label(**{"views": views, "labels": "seeds.csv", "store": "s.zarr", "quiet": True} | options)


def labels(result):
    return result.to_frame().label.astype(int).to_numpy()


def test_new_rows_are_appended_once_and_without_a_new_search(monkeypatch):
    label(saved("mon", 0, 2000))
    with monkeypatch.context() as patch:
        patch.delattr(build, "find_neighbours")
        for start in range(2000, 2400, 50):
            result = label(saved("new", start, start + 50), append=True)
    assert "Appended 50 rows" in result.summary
    assert len(result.run.dataset.bounds) < 8
    assert "Nothing is new since run 9" in label(saved("new", 2350, 2400), append=True).summary
    assert "Nothing is new" in label(saved("mon", 0, 2400)).summary
    fresh = SMMCL().fit(VIEWS, Y).transduction_
    assert accuracy(labels(result), TRUTH, Y) > accuracy(fresh, TRUTH, Y) - 0.005
    assert (labels(result) == fresh)[2000:].mean() > 0.97


@pytest.mark.parametrize("settings", [{}, {"method": "laplace"}, {"preset": "paper", "probes": 32}], ids=str)
def test_a_grown_collection_is_appended_and_another_one_is_not(settings):
    SMMCL(**settings, store="s.zarr").fit([view[:2000] for view in VIEWS], Y[:2000])
    model = SMMCL(**settings, store="s.zarr").fit(VIEWS, Y)
    assert [sum(segment.sizes) for segment in model.run_.dataset.segments] == [2000, 400]
    fresh = SMMCL(**settings).fit(VIEWS, Y).transduction_
    assert (model.transduction_ == TRUTH)[2000:].mean() > (fresh == TRUTH)[2000:].mean() - 0.03
    changed = [VIEWS[0], VIEWS[1] + (np.arange(2400) > 1000)[:, None]]
    assert SMMCL(**settings, store="s.zarr").fit(changed, Y).run_.dataset.appended is None


def test_ids_a_new_class_and_a_missing_view_can_come_with_a_batch():
    views, truth = blobs(3000, 60, (24, 24), noise=0.8)
    order = np.argsort(truth == 59, kind="stable")
    ids, y = np.array([f"{row:05}" for row in order]), seeded(truth[order], 3)
    for day, rows in ("mon", np.arange(2900)), ("tue", np.arange(2900, 3000)):
        for name, view, own in ("a", views[0], rows), ("b", views[1], rows[:4:-1]):
            pd.DataFrame(view[order][own], pd.Index(ids[own], name="id")).add_prefix("x").to_csv(f"{day}-{name}.csv")
        pd.DataFrame({"id": ids, "label": y})[: rows[-1] + 1].query("label >= 0").to_csv("seeds.csv", index=False)
        table = label(
            [f"b={day}-b.csv", f"a={day}-a.csv"][:: 1 if day == "tue" else -1], append=day == "tue"
        ).to_frame()
    assert (table.set_index("id").label[ids].astype(int) == truth[order])[2900:].mean() > 0.97
    pd.read_csv("tue-a.csv", dtype=str)[1:].to_csv("tue-a.csv", index=False)
    with pytest.raises(InputError, match=r"99 of its ids are in the store already"):
        label(["tue-a.csv", "tue-b.csv"], append=True)


def drifted():
    """The last rows are of two new classes, which differ only in columns that were all but constant before."""
    rng, truth = np.random.default_rng(0), np.append(TRUTH[:2000], 6 + np.arange(400) % 2)
    old, new = rng.normal(size=(8, 150))[truth] + rng.normal(size=(2400, 150)), 0.01 * rng.normal(size=(2400, 40))
    old[2000:], new[2000:] = 0.01 * old[2000:], 100 * new[2000:] + truth[2000:, None] * 2 - 13
    return [np.hstack([old, new])], truth


def test_drift_rebuilds_from_the_earlier_files(tmp_path):
    views, truth = drifted()
    label(saved("mon", 0, 1900, views), labels=write_seeds(tmp_path / "few.csv", Y[:1900]))
    label(saved("tue", 1900, 2000, views), append=True)
    y = np.append(Y[:2000], seeded(truth[2000:], 3))
    write_seeds(tmp_path / "seeds.csv", y)
    (tmp_path / "tue-0.npy").rename(tmp_path / "aside")
    with pytest.raises(InputError, match=r"tue-0.npy is gone or has changed. Give all rows"):
        label(saved("wed", 2000, 2400, views), append=True)
    (tmp_path / "aside").rename(tmp_path / "tue-0.npy")
    result = label(["wed-0.npy"], append=True)
    assert "was rebuilt" in result.summary
    np.testing.assert_array_equal(labels(result), SMMCL().fit(views, y).transduction_)
    assert "Nothing is new" in label(["wed-0.npy"], append=True).summary


def test_rows_of_a_run_that_was_held_back_are_not_lost(tmp_path):
    label(saved("mon", 0, 2000))
    swapped = write_seeds(tmp_path / "swapped.csv", np.where(Y >= 0, (Y + 1) % 6, -1))
    with pytest.raises(HeldBack):
        label(saved("tue", 2000, 2200), append=True, labels=swapped, max_changed=0.1)
    result = label(saved("wed", 2200, 2400), append=True, max_changed=0.1)
    assert (result.number, (labels(result) == TRUTH).mean() > 0.9) == (2, True)


def test_overlapping_appends_lose_no_rows(monkeypatch):
    label(saved("mon", 0, 2000))
    run_method = job.run_method

    def overtaken(*arguments):
        monkeypatch.setattr(job, "run_method", run_method)
        label(saved("tue", 2000, 2200), append=True)
        return run_method(*arguments)

    monkeypatch.setattr(job, "run_method", overtaken)
    with pytest.raises(StoreError, match="another job changed the rows"):
        label(saved("wed", 2200, 2400), append=True)
    assert label(["wed-0.npy", "wed-1.npy"], append=True).run.dataset.size == 2400


@pytest.mark.parametrize(
    ("views", "message"),
    [
        (["new-0.npy"], "got 1 views"),
        (["new-1.npy", "new-0.npy"], "has 5 features"),
        (["ids.csv", "ids.csv#-x7,-x6,-x5"], "numbered"),
    ],
)
def test_rows_that_do_not_fit_are_refused(capsys, views, message):
    label(saved("mon", 0, 2000))
    saved("new", 2000, 2100)
    pd.DataFrame(VIEWS[0][:9], pd.Index(list("abcdefghi"), name="id")).add_prefix("x").to_csv("ids.csv")
    options = [f"--view={view}" for view in views]
    assert main(["label", "--append", *options, "--labels", "seeds.csv", "--store", "s.zarr"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_stacking_undoes_cutting(form):
    values = np.abs(VIEWS[0][:50])
    whole = as_collection([form(values)])
    view = stack([cut(whole, 0, 20), as_collection([values[20:21]]), cut(whole, 21, 50)]).views[0]
    for start, stop in (0, 50), (19, 22), (20, 21):
        part = view.part(start, stop)
        assert part.sparse == whole.views[0].sparse
        np.testing.assert_array_equal(sparse.csr_array(part.read(0, 50)[0]).toarray(), values[start:stop])


def test_columns_are_matched_by_name_and_swapped_views_are_refused():
    views = {name: pd.DataFrame(VIEWS[0] * sign).add_prefix("x") for name, sign in (("a", 1), ("b", -1))}
    for name, view in views.items():
        view[:2000].to_parquet(f"{name}_mon.parquet")
        view[2000:2200].iloc[:, ::-1].to_parquet(f"{name}_tue.parquet", index=False)
    first, new = label(["a_mon.parquet", "b_mon.parquet"]), ["a_tue.parquet", "b_tue.parquet"]
    assert (first.predict(new).label.astype(int) == TRUTH[2000:2200]).mean() > 0.85
    with pytest.raises(InputError, match="names suggest the opposite"):
        label(new[::-1], append=True)
    assert (labels(label(new, append=True))[2000:] == TRUTH[2000:2200]).mean() > 0.85


def test_a_gate_with_only_new_audit_rows_holds_back_and_their_batch_can_be_dropped(tmp_path):
    label(saved("mon", 0, 2000))
    pd.DataFrame({"id": range(2000, 2050), "label": TRUTH[2000:2050], "audit": True}).to_csv("audit.csv", index=False)
    options = ["--labels=seeds.csv", "--labels=audit.csv", "--store=s.zarr", "--append", "--max-accuracy-drop=0.02"]
    options += [f"--view={view}" for view in saved("tue", 2000, 2200)]
    assert (main(["check", *options]), main(["label", *options])) == (0, 3)
    assert "Nothing is new" in label(["mon-0.npy", "mon-1.npy"]).summary
    assert label().run.dataset.size == 2000


def test_a_grown_file_is_not_appended_to_its_own_beginning():
    label(saved("mon", 0, 2000))
    with pytest.raises(InputError, match="begins with the store's own rows"):
        label(saved("all", 0, 2400), append=True)
