import errno
import json
import os
import shutil

import numpy as np
import obstore
import pytest
import zarr
from obstore.exceptions import GenericError
from obstore.store import MemoryStore, from_url
from scipy import sparse

from dist_smmcl import SMMCL, InputError, Recipe, StoreError
from dist_smmcl.cli import main
from dist_smmcl.io.specs import Spec
from dist_smmcl.runs.record import Run
from dist_smmcl.store import Store
from tests.cases import blobs, seeded, write_inputs

VIEWS, TRUTH = blobs(1200, noise=1.5)
Y = seeded(TRUTH, 4)


def commits(store):
    return {path.relative_to(store / "commits").parts: path.read_bytes() for path in store.glob("commits/*/*")}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    store = tmp_path_factory.mktemp("finished") / "s.zarr"
    return store, SMMCL(store=store).fit(VIEWS, Y).label_distributions_


@pytest.fixture
def store(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "moved.zarr")


def test_a_store_changes_no_result_and_is_plain_zarr(finished):
    store, distributions = finished
    np.testing.assert_array_equal(distributions, SMMCL().fit(VIEWS, Y).label_distributions_)
    group = zarr.open_group(store, mode="r")
    assert group.attrs["dist_smmcl"] == {"format": 3}
    status = json.loads((store / "runs/000001.json").read_text())["record"]["status"]["blocks"]
    assert sum((group[block["array"]][:] == 0).sum() for block in status) == (Y >= 0).sum()
    assert not (store / "scratch").exists()


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float32])
def test_a_large_array_is_compressed_without_loss_and_a_damaged_chunk_is_an_error(tmp_path, dtype):
    array = np.random.default_rng(0).integers(3, size=(500_001, 3)).astype(dtype)
    ref = Store(tmp_path, create=True).attempt("test").put(array, cached=False)
    chunks = sorted((tmp_path / ref.path).glob("c/*/0"))
    assert sum(chunk.stat().st_size for chunk in chunks) < array.nbytes / 2
    np.testing.assert_array_equal(zarr.open_array(tmp_path / ref.path, mode="r")[:], array, strict=True)
    content = chunks[0].read_bytes()
    for spoiled in content[:10], content[: len(content) // 2], content[:100] + bytes(500) + content[600:]:
        chunks[0].write_bytes(spoiled)
        with pytest.raises(StoreError, match="damaged"):
            ref.get()


def test_a_graph_is_found_by_the_names_and_attributes_of_its_arrays(finished):
    arrays = [
        array
        for _, group in zarr.open_group(finished[0], mode="r")["arrays"].groups()
        for array in group.array_values()
    ]
    joint = [array for array in arrays if array.attrs.get("graph") == "joint"]
    parts = {array.attrs.get("csr_part", "degrees"): array for array in joint}
    assert parts["data"].basename.startswith("joint.weights.0000.data-")
    assert parts["data"].attrs["positions"] == [0, 1200]
    weights = sparse.csr_array(
        tuple(parts[name][:] for name in ("data", "indices", "indptr")), parts["data"].attrs["csr_shape"]
    )
    np.testing.assert_allclose(weights.sum(1), parts["degrees"][:], rtol=1e-5)
    assert [array.shape for array in arrays if ".features-" in array.basename] == [(1200, 13)]


def test_new_seeds_reuse_the_graphs_and_leave_the_old_run(store):
    before, y = commits(store), seeded(TRUTH, 6)
    model = SMMCL().fit(VIEWS, y, store=store)
    after = commits(store)
    assert {kind for kind, _ in after.keys() - before.keys()} == {"cross-validation", "round", "result"}
    assert before.items() <= after.items()
    np.testing.assert_array_equal(model.label_distributions_, SMMCL().fit(VIEWS, y).label_distributions_)
    assert Store(store).runs() == [1, 2]
    assert (Store(store).run(Run, 1).status.get() == 0).sum() == (Y >= 0).sum()


def test_seeds_that_choose_another_scaling_get_new_graphs(store):
    before, y = commits(store), seeded(TRUTH, 6, seed=1)
    model = SMMCL().fit(VIEWS, y, store=store)
    assert "not whitened" in model.run_.choices
    assert "graph" in {kind for kind, _ in commits(store).keys() - before.keys()}
    np.testing.assert_array_equal(model.label_distributions_, SMMCL().fit(VIEWS, y).label_distributions_)


def test_the_same_job_adds_nothing(store):
    before = sorted(store.rglob("*"))
    SMMCL(store=store).fit(VIEWS, Y)
    assert sorted(store.rglob("*")) == before


def test_one_changed_value_makes_a_new_data_set(store):
    views = [view.copy() for view in VIEWS]
    views[1][777, 3] += 1e-9
    SMMCL(store=store).fit(views, Y)
    assert len(list(store.glob("commits/dataset/*"))) == 2


@pytest.mark.parametrize("preset", ["auto", "paper"])
def test_a_job_resumes_from_any_commit(tmp_path, preset):
    expected = SMMCL(preset, store=tmp_path / "s").fit(VIEWS, Y).label_distributions_
    written = sorted(
        [*tmp_path.glob("s/commits/*/*"), *tmp_path.glob("s/runs/*")], key=lambda path: path.stat().st_mtime_ns
    )
    for kept in (len(written) - 1, len(written) - 3, len(written) - 5, 2):
        for path in written[kept:]:
            path.unlink()
        np.testing.assert_array_equal(SMMCL(preset, store=tmp_path / "s").fit(VIEWS, Y).label_distributions_, expected)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-3]),
    "flipped": flip_a_bit,
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("part", ["c/0", "zarr.json"])
def test_a_damaged_array_is_an_error_that_names_it(store, damage, part):
    array = Store(store).run(Run).dataset.segments[0].rows[0].path
    damage(store / array / part)
    with pytest.raises(StoreError, match=array):
        SMMCL(store=store).fit(VIEWS, seeded(TRUTH, 5))


def test_a_damaged_commit_is_an_error_whose_remedy_works(store):
    (commit,) = store.glob("commits/neighbours/*")
    flip_a_bit(commit)
    y = seeded(TRUTH, 5)
    with pytest.raises(StoreError, match=f"{commit.name} is damaged. Delete that file"):
        SMMCL(store=store).fit(VIEWS, y)
    commit.unlink()
    np.testing.assert_array_equal(SMMCL(store=store).fit(VIEWS, y).transduction_, SMMCL().fit(VIEWS, y).transduction_)


def test_a_folder_that_is_not_a_store_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    zarr.create_group(tmp_path / "theirs.zarr")
    before = sorted(tmp_path.rglob("*"))
    for location in (tmp_path, tmp_path / "notes.txt", tmp_path / "theirs.zarr"):
        with pytest.raises(InputError, match="not a dist_smmcl store"):
            SMMCL(store=location).fit(VIEWS, Y)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(("code", "status", "words"), [(errno.EPERM, 2, "hard links"), (errno.ENOSPC, 1, "No space")])
def test_a_mount_without_hard_links_is_named(tmp_path, monkeypatch, capsys, code, status, words):
    """No such mount can be had in a test, so linking fails as it does there: in obstore, and in Python."""

    def put(*_, **__):
        raise GenericError(f"Generic LocalFileSystem error: Unable to rename file: {os.strerror(code)}")

    def link(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(obstore, "put", put)
    monkeypatch.setattr(os, "link", link)
    assert main(["label", *write_inputs(tmp_path, VIEWS, Y), "--store", str(tmp_path / "s.zarr")]) == status
    assert words in capsys.readouterr().err
    assert not list((tmp_path / "s.zarr").iterdir())


def test_an_azure_container_is_not_taken_for_credentials(monkeypatch):
    objects = MemoryStore()
    monkeypatch.setattr("dist_smmcl.store.commits.objects_at", lambda _: objects)
    url = "abfss://my-data@account.dfs.core.windows.net/s.zarr"
    assert Store(url, create=True).location == url
    assert from_url(url).config.items() >= {"container_name": "my-data", "account_name": "account"}.items()
    assert Spec.parse(f"{url}#x").portable() == f"{url}#x"
    for secret in (url.replace("my-data", "me:SECRET"), f"{url}?sig=SECRET", url.replace("@", "@me:SECRET@")):
        with pytest.raises(InputError, match="has a user or a query"):
            Store(secret)
        assert "SECRET" not in Spec.parse(secret).origin


def test_a_later_format_is_refused(store):
    zarr.open_group(store).attrs["dist_smmcl"] = {"format": 4}
    with pytest.raises(InputError, match="format 4"):
        Store(store)


def test_a_file_changed_in_place_is_not_taken_for_the_old_one(tmp_path):
    options = ["label", *write_inputs(tmp_path, VIEWS, Y), "--store", str(tmp_path / "s.zarr")]
    assert main(options) == 0
    before = (tmp_path / "view0.npy").stat()
    np.save(tmp_path / "view0.npy", VIEWS[0][::-1])
    os.utime(tmp_path / "view0.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert main(options) == 0
    assert len({Store(tmp_path / "s.zarr").run(Run, number).dataset.key for number in (1, 2)}) == 2


def kinds_built(store, **settings):
    before = commits(store)
    model = SMMCL(store=store, **settings).fit(VIEWS, Y)
    return model, {kind for kind, _ in commits(store).keys() - before.keys()}


def test_another_recipe_reuses_nothing(store, finished):
    recipe = Recipe().with_values({"ridge.gamma": 3.0, "graph.decay": 1.0})
    model, built = kinds_built(store, recipe=recipe)
    assert built == {kind for kind, _ in commits(finished[0])}
    np.testing.assert_array_equal(model.transduction_, SMMCL(recipe=recipe).fit(VIEWS, Y).transduction_)
    assert (model.transduction_ != finished[1].argmax(1)).any()


def test_another_version_of_the_algorithm_reuses_nothing(store, finished, monkeypatch):
    monkeypatch.setattr("dist_smmcl.store.commits.ALGORITHM_VERSION", -1)
    assert kinds_built(store)[1] == {kind for kind, _ in commits(finished[0])}
    assert Store(store).runs() == [1, 2]
