"""What a run hands to other tools: its graphs, its features and its table, all in input order."""

import re
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.distance import cdist

import dist_smmcl
from dist_smmcl import GSL, SMMCL, Graph, InputError, StoreError, open_run
from dist_smmcl.cli import main
from dist_smmcl.graph import build
from tests.cases import ROOT, blobs, communities, local_cluster, seeded, write_inputs

VIEWS, TRUTH = blobs(300, noise=1.5)
Y = seeded(TRUTH, 3)
EXACT = {"method": "laplace", "dtype": "float64", "tolerance": 1e-10, "block_rows": 110}
K = 10


def harmonic(weights, y):
    """Return the potentials of the unlabelled rows, with nothing but SciPy."""
    laplacian, free = sparse.diags_array(weights.sum(1), format="csr") - weights, y < 0
    return spsolve(laplacian[free][:, free].tocsc(), weights[free][:, ~free] @ np.eye(y.max() + 1)[y[~free]])


def exported(store, out, *options):
    assert main(["export", "--store", str(store), "--graph", "joint", "--out", str(out), "--quiet", *options]) == 0
    group = zarr.open_group(out, mode="r")
    return sparse.csr_array((group["data"][:], group["indices"][:], group["indptr"][:]), group.attrs["shape"])


def assert_same(first, second):
    assert_allclose(first.toarray(), second.toarray(), rtol=1e-5)


def assert_has_nearest_rows(weights, points, misses=0.01):
    nearest = np.argsort(cdist(points, points), axis=1)[:, 1 : K + 1]
    edges = np.zeros(weights.shape, bool)
    np.put_along_axis(edges, nearest, True, axis=1)
    assert ((weights.toarray() > 0) != (edges | edges.T)).sum() <= misses * edges.sum()


@cache
def fitted(**settings):
    return SMMCL(n_neighbors=K, **{"block_rows": 110} | settings).fit(VIEWS, Y)


def test_solving_on_the_exported_graph_gives_the_labels_of_laplace(tmp_path):
    store, out = tmp_path / "s.zarr", tmp_path / "graph.zarr"
    settings = [f"--{name.replace('_', '-')}={value}" for name, value in EXACT.items()]
    assert main(["label", *write_inputs(tmp_path, VIEWS, Y), "--store", str(store), "--quiet", *settings]) == 0
    before = sorted(store.rglob("*"))
    potentials, table = harmonic(exported(store, out), Y), open_run(store).to_frame()[Y < 0]
    assert_array_equal(potentials.argmax(1), table.label.astype(int))
    assert_allclose(potentials.max(1), table.confidence, atol=1e-6)
    assert_same(exported(store, out), open_run(store).adjacency("joint"))
    assert zarr.open_group(out, mode="r").attrs["encoding-type"] == "csr_matrix"
    assert sorted(store.rglob("*")) == before


def test_the_pages_python_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, names = SMMCL(**EXACT, store="s.zarr").fit(VIEWS, Y), {"y": Y}
    exported("s.zarr", "graph.zarr")
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/graphs.md").read_text(), re.DOTALL):
        exec(code, names)
    assert_array_equal(names["labels"], model.transduction_[Y < 0])


def test_identical_rows_hang_on_the_one_that_has_their_edges():
    free, (one, other) = np.flatnonzero(Y < 0), (np.flatnonzero(label == Y)[0] for label in (0, 1))
    copied = [*free[:20], free[0], one, other, other, other]
    views, y = [np.vstack([view, view[copied]]) for view in VIEWS], np.append(Y, np.full(len(copied), -1))
    y[300:305], y[-3:-1] = TRUTH[free[:5]], 2  # seeds on later copies, and two that outvote an earlier one
    model = SMMCL(**EXACT).fit(views, y)
    weights = model.result_.adjacency("joint")
    potentials = harmonic(weights, y)
    assert_array_equal(potentials.argmax(1), model.transduction_[y < 0])
    assert_allclose(potentials.max(1)[:100][20:], model.confidence_[y < 0][:100][20:], atol=1e-6)
    assert weights[[305]].indices.tolist() == [free[5]]
    assert weights[[free[0]]].indices.tolist() == [300]
    assert (weights.sum(1) > 0).all()


@pytest.mark.parametrize("settings", [{}, {"preset": "paper"}, {"method": "lgc"}, {"method": "poisson"}], ids=str)
def test_every_method_has_every_graph_with_a_store_and_without(tmp_path, monkeypatch, settings):
    result = fitted(**settings).result_
    graphs = {name: result.adjacency(name) for name in ("joint", "view0", "view1")}
    SMMCL(n_neighbors=K, block_rows=110, store=tmp_path / "s.zarr", **settings).fit(VIEWS, Y)
    if "method" not in settings:
        monkeypatch.delattr(build, "find_neighbours")  # these have stored all three
    for name, weights in graphs.items():
        assert_same(open_run(tmp_path / "s.zarr").adjacency(name), weights)
        assert_same(weights.T, weights)
        assert not weights.diagonal().any()
    features, columns = result.features().compute(), result.run.dataset.columns
    if "preset" in settings:
        first, second = graphs["view0"], graphs["view1"]
        assert_same(graphs["joint"], first + second * (first.sum() / second.sum()))
    else:
        assert_has_nearest_rows(graphs["joint"], features)
    if settings:
        assert_has_nearest_rows(graphs["view1"], features[:, columns[1]])
    else:
        links = graphs["view1"].tocoo()
        assert (TRUTH[links.row] == TRUTH[links.col]).mean() > 0.6


def test_the_laplacian_is_degrees_less_weights():
    result = fitted(method="lgc").result_
    weights, laplacian = result.adjacency().toarray().astype(float), result.laplacian()
    assert laplacian.format == "csr"
    assert_allclose(laplacian.toarray(), np.diag(weights.sum(1)) - weights, atol=1e-12)


def test_features_are_the_views_in_input_order():
    features, views = fitted(method="lgc").result_.features(), np.column_stack([*VIEWS, np.ones(300)])
    assert features.numblocks == (3, 1)
    values = features.compute()
    assert values.dtype == features.dtype
    assert_allclose(views @ np.linalg.lstsq(views, values)[0], values, atol=1e-4)


@pytest.mark.parametrize("with_features", [False, True])
def test_given_graphs_are_kept_and_joined(with_features):
    ring = sparse.csr_array(3.0 * np.roll(np.eye(300), 1, axis=1))
    views = {"links": communities(TRUTH), "ring": Graph(ring + ring.T)} | ({"x": VIEWS[0]} if with_features else {})
    model = SMMCL(**EXACT).fit(views, Y)
    assert_same(model.result_.adjacency("ring"), ring + ring.T)
    assert_allclose(harmonic(model.result_.adjacency("joint"), Y), model.label_distributions_[Y < 0], atol=1e-6)
    if not with_features:
        with pytest.raises(InputError, match="all its views are graphs"):
            model.result_.features()


def test_rows_keep_their_order_after_appends_and_removals(tmp_path):
    rows = pd.DataFrame(VIEWS[0]).add_prefix("x").assign(id=[f"r{row}" for row in range(300)])
    seeds = pd.DataFrame({"id": rows.id, "label": Y})[(Y >= 0) & (np.arange(300) < 280)]
    options = {"labels": seeds, "store": tmp_path / "s.zarr", "quiet": True, "n_neighbors": K, **EXACT}
    dist_smmcl.label(views=rows[:280], **options)
    dist_smmcl.label(views=rows[280:], append=True, **options)
    result = dist_smmcl.label(remove=rows[Y < 0][["id"]][5:15], keep_runs=1, **options)
    table = result.to_frame()
    y = np.where(table.status == "seed", table.label.astype(int), -1)
    assert len(table) == 290
    assert_allclose(harmonic(result.adjacency("joint"), y).max(1), table.confidence[y < 0], atol=1e-6)
    assert_has_nearest_rows(result.adjacency("joint"), result.features().compute(), misses=0.2)  # the lists are mended
    pd.testing.assert_frame_equal(result.to_dask().compute(), table)


def test_the_lazy_table_is_the_table(tmp_path):
    frame = pd.DataFrame(VIEWS[0], index=pd.RangeIndex(300)[::-1] * 2)
    frame.iloc[np.flatnonzero(Y < 0)[0]] = np.nan  # an unreached row, whose round is missing
    guessed = SMMCL(block_rows=110).fit(frame, Y, guesses=TRUTH).result_
    GSL().fit(VIEWS[0] + 0.1, TRUTH, X_target=VIEWS[0], store=tmp_path / "s.zarr")
    adapted = open_run(tmp_path / "s.zarr")
    for result, precision in (fitted().result_, 0.5), (guessed, None), (adapted, None):
        lazy, expected = result.to_dask(precision), result.to_frame(precision)
        pd.testing.assert_frame_equal(lazy.compute(), expected)
        pd.testing.assert_series_equal(lazy.partitions[-1].compute().dtypes, lazy.dtypes)
    assert fitted().result_.to_dask().loc[200:204].compute().id.tolist() == [200, 201, 202, 203, 204]
    for ask in adapted.adjacency, adapted.laplacian, adapted.features:
        with pytest.raises(InputError, match="GSL"):
            ask()


def test_a_cluster_computes_them_from_the_store(tmp_path):
    store = tmp_path / "s.zarr"
    result = SMMCL(**EXACT, store=store).fit(VIEWS, Y).result_
    features, expected = result.features(), result.features().compute()
    with local_cluster(1, processes=False, protocol="tcp") as cluster, Client(cluster):
        assert_array_equal(features.compute(), expected)
        pd.testing.assert_frame_equal(result.to_dask().compute(), result.to_frame())
        graph = exported(store, tmp_path / "graph.zarr", "--scheduler", cluster.scheduler_address)
        assert_same(graph, result.adjacency())
    shutil.rmtree(store / "arrays")
    features = result.features()  # reads nothing
    with pytest.raises(StoreError, match="missing or damaged"):
        features.compute()


@pytest.mark.parametrize("name", ["appended", "muted", "graph", "paper"])
def test_a_store_of_format_1_has_them(tmp_path, monkeypatch, name):
    shutil.unpack_archive(ROOT / "tests/store/format-1.tar.xz", tmp_path)
    result = open_run(tmp_path / f"{name}.zarr")
    table = result.to_dask().compute()
    truth = pd.read_csv(tmp_path / "truth.csv", index_col="id").label[table.id].to_numpy()
    points = result.features().compute()
    assert (truth[np.argsort(cdist(points, points))[:, 1]] == truth).mean() > 0.8
    for view in result.run.dataset.view_weights():
        assert result.laplacian(view).shape == (len(table), len(table))
    monkeypatch.delattr(build, "find_neighbours")
    links = exported(result.store, tmp_path / "out.zarr").tocoo()
    assert (truth[links.row] == truth[links.col]).mean() > 0.8
    assert zarr.open_group(result.store, mode="r").attrs["dist_smmcl"] == {"format": 1}


def test_bad_exports_are_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    SMMCL(**EXACT, store="s.zarr").fit(VIEWS, Y)
    assert main(["export", "--store", "s.zarr", "--out", "labels.zarr"]) == 0
    for options, cause in [
        ("--graph view2 --out g.zarr", "no graph 'view2'.*view0.*view1"),
        ("--graph joint --out g.csv", "ends in .zarr"),
        ("--graph joint --out s.zarr", "not an earlier output"),
        ("--graph joint --out labels.zarr", "holds a table"),
        ("--graph joint --out g.zarr --min-precision 0.9", "only one"),
    ]:
        assert main(f"export --store s.zarr {options}".split()) == 2
        assert re.search(cause, capsys.readouterr().err)
    with pytest.raises(InputError, match="both a view and"):
        SMMCL(**EXACT).fit({"joint": VIEWS[0], "other": VIEWS[1]}, Y).result_.adjacency("joint")
