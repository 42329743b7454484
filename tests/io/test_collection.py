"""Joining views, graphs, validation and the estimator's arrays."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client
from numpy.testing import assert_array_equal
from scipy import sparse

from dist_smmcl.errors import InputError
from dist_smmcl.io import Features, Graph, as_collection, find_problems, limits, open_collection

CHAIN = np.eye(60, k=1) + np.eye(60, k=-1)


def test_views_join_on_ids_in_the_first_views_order(write):
    collection = open_collection([write("a.csv", "id,f\n007,1\n7,2\n"), write("b.csv", "id,g\nnew,3\n007,4\n")])
    assert collection.ids.to_pylist() == ["007", "7", "new"]
    assert [view.rows.tolist() for view in collection.views] == [[0, 1], [2, 0]]


def test_a_view_without_ids_is_numbered_from_zero(write):
    np.save("a.npy", np.ones((3, 2)))
    write("b.csv", "id,f\n2,1\n0,2\n")
    numbered, named = open_collection(["a.npy", "b.csv"]), open_collection(["b.csv", "a.npy"])
    assert (numbered.ids, numbered.views[0].rows, numbered.views[1].rows.tolist()) == (None, None, [2, 0])
    assert (named.ids, named.views[0].rows.tolist(), named.views[1].rows) == (None, [2, 0], None)


def test_views_that_cannot_be_matched_are_refused(write):
    np.save("a.npy", np.ones((2, 3)))
    np.save("long.npy", np.ones((4, 3)))
    write("b.csv", "id,f\n1,1\n2,2\n")
    write("c.csv", "id,f\n01,1\n02,2\n")
    for specs, message in [
        (["a.npy", "long.npy"], "4 rows but a.npy has 2"),
        (["a.npy", "b.csv"], "id '2'.*numbered from 0 to 1"),
        (["b.csv", "c.csv"], "none of its ids"),
        ([], "No view"),
    ]:
        with pytest.raises(InputError, match=message):
            open_collection(specs)
    assert open_collection(["a.npy", "b.csv#-id"]).size == 2


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "inf"), (1e39, "float32")])
def test_a_bad_value_is_placed_by_the_files_row_numbers(form, value, message, matrix):
    matrix = matrix.astype(float)
    matrix[17, 2] = value
    with pytest.raises(InputError, match=f"X, row 17, column 2.*{message}"):
        as_collection(form(matrix)).views[0].part(10, 20).read(5, 10)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_row_of_nan_lacks_the_view_and_large_values_pass(dtype):
    matrix = np.array([[np.nan, np.nan], [min(float(np.finfo(dtype).max), 3e38)] * 2], dtype)
    block, present = as_collection(matrix).views[0].read(0, 2)
    assert (present.tolist(), block[0].tolist(), block.dtype) == ([False, True], [0, 0], dtype)
    assert np.isnan(matrix[0]).all()


def test_graphs_are_recognised_unless_told_otherwise(values):
    np.save("chain.npy", CHAIN)
    (view,) = open_collection(["chain.npy"]).views
    assert view.is_graph and view.sparse
    assert_array_equal(values(view), CHAIN)
    assert not open_collection(["chain.npy#as-features"]).views[0].is_graph
    views = as_collection([Features(CHAIN), -CHAIN, np.eye(60), CHAIN + 1, Graph(CHAIN + 1), np.triu(CHAIN)]).views
    assert [view.is_graph for view in views] == [False, False, False, False, True, True]
    with pytest.raises(InputError, match=r"row 0, column 1.*negative edge weight"):
        as_collection(Graph(-CHAIN))
    with pytest.raises(InputError, match="square"):
        as_collection(Graph(CHAIN[:5]))


def test_graphs_are_put_in_collection_order(write, values):
    write("a.csv", "id,f\nc,1\nb,2\na,3\n")
    write("edges.csv", "Source,Target,Weight\na,b,2.5\n")
    np.savez("matrix.npz", id=["a", "b"], links=[[0, 2.5], [0, 0]])
    for view in open_collection(["a.csv", "edges.csv"], ["edges.csv", "matrix.npz"]).views[1:]:
        assert view.is_graph and view.rows is None
        assert values(view).tolist() == [[0, 0, 0], [0, 0, 0], [0, 2.5, 0]]
    assert open_collection([], ["edges.csv"]).ids.to_pylist() == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1\n1 9\n", "line 2: unknown id '9'"),
        ("source,target,weight\n0,1,-1\n", "line 2.*negative"),
        ("source,target,weight\n0,1,\n", "line 2.*missing"),
        ("a,b\n0,1\n", "source,target"),
    ],
)
def test_bad_edges_are_placed(text, message, write):
    np.save("a.npy", np.ones((3, 2)))
    with pytest.raises(InputError, match=message):
        open_collection(["a.npy"], [write("edges.csv", text)])


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda x: pd.DataFrame(x).astype("Float64"),
        lambda x: pd.DataFrame(x).astype(pd.SparseDtype(float, 0)),
        sparse.coo_matrix,
        lambda x: da.from_array(x, chunks=(50, 2)),
        lambda x: zarr.create_array({}, data=x, chunks=(500, 4)),
    ],
)
def test_a_part_of_an_array_carries_no_other_rows(form, values):
    matrix = np.random.default_rng(0).normal(size=(2000, 4))
    assert len(as_collection(form(matrix)).views) == 1
    pickled = pickle.dumps(as_collection([matrix, form(matrix)]).views[1].part(40, 60))
    assert len(pickled) < matrix.nbytes / 5
    assert_array_equal(values(pickle.loads(pickled)), matrix[40:60])


def test_dask_arrays_are_read_inside_a_task_on_a_busy_worker(matrix):
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with Client(
        processes=False, n_workers=1, threads_per_worker=1, worker_dashboard_address="127.0.0.1:0", **local
    ) as client:
        lazy = da.from_array(matrix, chunks=7) + 0
        for view in as_collection([lazy, lazy.persist()]).views:
            block, _ = client.submit(view.part(5, 20).read, 0, 15).result(timeout=10)
            assert_array_equal(block, matrix[5:20])


def test_limits_are_enforced():
    for views in (
        [np.ones((2, 3))] * (limits.MAX_VIEWS + 1),
        np.ones((1, limits.MAX_DENSE_WIDTH + 1)),
        sparse.csr_array((1, limits.MAX_SPARSE_WIDTH + 1)),
        np.broadcast_to(1.0, (limits.MAX_ROWS + 1, 1)),
    ):
        with pytest.raises(InputError, match="limit"):
            as_collection(views)


def test_all_problems_are_found_at_once(matrix, write):
    np.save("good.npy", matrix)
    np.save("short.npy", matrix[:5])
    matrix[3, 1] = np.nan
    np.save("nan.npy", matrix)
    write("seeds.csv", "id,label\n0,a\n0,b\n99,a\n1,a\n")
    write("edges.csv", "source,target\n0,77\n")
    problems = find_problems(["good.npy", "nan.npy", "short.npy", "absent.npy"], ["edges.csv"], ["seeds.csv"])
    causes = ["no such file", "NaN", "5 rows", "'77'", "'99'", "conflicting", "one class"]
    assert all(cause in problem for cause, problem in zip(causes, problems, strict=True))
    assert find_problems(["good.npy"], [], [write("fine.csv", "id,label\n0,a\n1,b\n")]) == []
