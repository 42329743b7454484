"""What a user of Dask expects: chunks computed once and left in place, adaptive clusters, and a readable dashboard."""

import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections import Counter
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, get_worker
from numpy.testing import assert_array_equal
from scipy import sparse

import dist_smmcl
from dist_smmcl import SMMCL, InputError
from dist_smmcl.cli import main
from dist_smmcl.cluster import engine as engines
from dist_smmcl.cluster.machine import available_memory
from dist_smmcl.io import as_collection
from tests.cases import blobs, local_cluster, seeded, write_inputs

VIEWS, TRUTH = blobs(400)
X, Y = np.hstack(VIEWS), seeded(TRUTH, 3)
SETTINGS = {"method": "laplace", "block_rows": 100}


@pytest.fixture(scope="module")
def cluster():
    """Workers on threads of this process, which share its imports but still get all they have by messages."""
    with local_cluster(2, processes=False, protocol="tcp") as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture(params=["threads", "cluster"])
def anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


def logged(log, start, stop, form=np.asarray):
    with log.open("a") as file:
        print(start, file=file)
    return form(X[start:stop])


def chunks(log, bounds, form=np.asarray):
    return [dask.delayed(logged)(log, start, stop, form) for start, stop in pairwise(bounds)]


@pytest.mark.parametrize("bounds", [(0, 400), (0, 70, 70, 250, 400)])
@pytest.mark.parametrize("kind", ["array", "frame"])
def test_each_chunk_is_computed_once(anywhere, tmp_path, kind, bounds):
    log = tmp_path / "log"
    if kind == "array":
        sizes = np.diff(bounds).tolist()
        parts = [
            da.from_delayed(each, (size, 13), float) for each, size in zip(chunks(log, bounds), sizes, strict=True)
        ]
        whole = da.concatenate(parts)
        views, expected = [whole[:, :8], whole[:, 8:]], VIEWS
        wanted = [start for start, size in zip(bounds, sizes, strict=False) if size]
    else:
        views, expected = dd.from_delayed(chunks(log, bounds, pd.DataFrame), meta=pd.DataFrame(X[:0])), X
        wanted = bounds[:-1]
    model = SMMCL(**SETTINGS).fit(views, Y)
    assert Counter(map(int, log.read_text().split())) == Counter(wanted)
    assert_array_equal(model.label_distributions_, SMMCL(**SETTINGS).fit(expected, Y).label_distributions_)


def test_labels_and_guesses_from_the_same_chunks_cost_one_more_pass(tmp_path):
    table = pd.DataFrame(X).assign(y=Y, guess=TRUTH, audit=False)
    parts = [dask.delayed(logged)(tmp_path / "log", at, at + 200, lambda _, at=at: table[at:][:200]) for at in (0, 200)]
    frame = dd.from_delayed(parts, meta=table[:0])
    model = SMMCL().fit(frame[list(range(13))], frame.y, audit=frame.audit, guesses={"old": frame.guess})
    assert Counter((tmp_path / "log").read_text().split()) == {"0": 2, "200": 2}
    assert model.to_frame().guess.tolist() == TRUTH.astype(str).tolist()


def test_chunks_of_any_shape_and_type_are_read(anywhere):
    array, frame = da.from_array(X, (150, 5)), pd.DataFrame({"x": X[:, 0], "flag": X[:, 1] > 0})
    cases = [
        (array, X),
        (array[array[:, 0] > 0], X[X[:, 0] > 0]),
        (array[:, array[0] > 0], X[:, X[0] > 0]),
        (da.from_array(X[:, :12].reshape(-1, 3, 4), (90, 2, 3)), X[:, :12]),
        (array.rechunk({1: -1}).map_blocks(sparse.coo_array), X),
        (dd.from_pandas(frame, 3), frame.to_numpy(float)),
    ]
    for lazy, expected in cases:
        (view,) = as_collection(lazy).views
        assert view.shape == expected.shape
        assert view.part(7, 7).read(0, 0)[0].shape == (0, expected.shape[1])
        rows = view.part(20, 120).read(5, 100)[0]
        assert_array_equal(rows.toarray() if view.sparse else rows, expected[25:120])


def test_bad_collections_are_refused(anywhere):
    array = da.from_array(X, (150, -1))
    with pytest.raises(InputError, match=r"X: Dask could not compute this.*ZeroDivisionError"):
        as_collection(array.map_blocks(lambda _: 1 / 0, meta=X[:0]))
    with pytest.raises(InputError, match="has no rows"):
        as_collection(array[array[:, 0] > 100])
    with pytest.raises(InputError, match="do not have the shape"):
        as_collection(array.map_blocks(lambda chunk: chunk[:, :3]))


def test_a_persisted_chunk_is_read_by_the_worker_that_has_it(client):
    persisted = da.from_array(X, (200, -1)).persist()
    (view,) = as_collection(persisted).views
    holders = [client.who_has()[key][0] for (key,) in persisted.__dask_keys__()]
    parts = [view.part(start, start + 20) for start in range(0, 400, 20)]
    stealing = client.cluster.scheduler.extensions["stealing"]
    client.sync(stealing.stop)  # an idle worker may otherwise take a task, and its chunk with it
    with engines.open_engine() as engine:
        read = engine.run("read", lambda part: (get_worker().address, part.read(0, 20)[0]), list(zip(parts)), int)
    places, rows = zip(*read, strict=True)
    assert list(places) == [holders[0]] * 10 + [holders[1]] * 10
    assert_array_equal(np.concatenate(rows), X)


def test_a_fit_leaves_chunks_on_the_workers_and_names_its_tasks(client, monkeypatch):
    persisted, gather, fetched = da.from_array(X, (130, -1)).persist(), Client._gather, []

    async def spy(*arguments, **options):
        fetched.append(values := await gather(*arguments, **options))
        return values

    monkeypatch.setattr(Client, "_gather", spy)
    SMMCL(**SETTINGS).fit(persisted, Y)
    assert fetched
    assert not any(isinstance(value, np.ndarray) for values in fetched for value in values)
    stages = {"smmcl-read", "smmcl-dataset", "smmcl-neighbours-joint", "smmcl-hop-distances", "smmcl-round"}
    assert stages <= set(client.cluster.scheduler.task_prefixes)


@pytest.mark.parametrize("stored", [False, True])
def test_suggestions_need_no_temporary_folder(cluster, tmp_path, monkeypatch, stored):
    result = SMMCL(**SETTINGS, store=tmp_path / "s.zarr" if stored else None).fit(VIEWS, Y).result_
    np.save(tmp_path / "x.npy", X)
    options = {"views": tmp_path / "x.npy", "quiet": True}
    expected = result.suggest(5), dist_smmcl.suggest(5, **options)
    with Client(cluster):
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
        pd.testing.assert_frame_equal(result.suggest(5), expected[0])
        pd.testing.assert_frame_equal(dist_smmcl.suggest(5, **options), expected[1])
        if not stored:
            assert len(result.suspects()) == 12


def test_no_task_outlives_a_failure():
    started, ended = threading.Event(), []

    def slow():
        started.set()
        time.sleep(0.2)
        ended.append(True)

    engine = engines.Engine()
    engine.threads = 2
    with pytest.raises(ZeroDivisionError):
        engine.run("test", lambda task: task(), [(slow,), (lambda: started.wait() / 0,)], lambda: None)
    assert ended


def test_an_adaptive_cluster_starts_from_no_workers(monkeypatch):
    monkeypatch.setattr(engines, "WORKER_WAIT_S", 120)
    expected = SMMCL(**SETTINGS).fit(X, Y).transduction_
    with local_cluster(0, processes=False, protocol="tcp") as cluster, Client(cluster):
        cluster.adapt(minimum=0, maximum=1, interval="50ms")
        assert_array_equal(SMMCL(**SETTINGS).fit(X, Y).transduction_, expected)


def test_the_dashboard_listens_on_loopback_only(monkeypatch):
    monkeypatch.setattr(engines, "find_spec", lambda name: name)  # without bokeh, Dask serves its plainer pages
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InputError, match=f"cannot have port {port}"), engines.open_engine(1, dashboard=port):
            pass
    before = {each.laddr for each in psutil.Process().net_connections()}
    with engines.open_engine(1, dashboard=port):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        ports = {each.laddr for one in processes for each in one.net_connections() if each.status == "LISTEN"} - before
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}/health"
        ) as page:
            assert page.read() == b"ok"
    assert ("127.0.0.1", port) in ports
    assert {address.ip for address in ports} == {"127.0.0.1"}


def test_a_dashboard_that_cannot_open_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(engines, "find_spec", lambda name: None)
    job = ["label", *write_inputs(tmp_path, VIEWS, Y), "--out", str(tmp_path / "out.csv"), "--dashboard", "8787"]
    for options, cause in ([], "which `workers` starts"), (["--workers", "1"], "needs the package bokeh"):
        assert main([*job, *options]) == 2
        assert cause in capsys.readouterr().err


def test_a_job_on_threads_does_not_import_distributed(tmp_path):
    job = ["label", *write_inputs(tmp_path, VIEWS, Y), "--out", str(tmp_path / "out.csv"), "--method", "laplace"]
    code = f"import sys; from dist_smmcl.cli import main; assert main({job}) == 0; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"distributed", "pandas", "sklearn", "zarr", "dask.array"} & set(loaded)


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_a_containers_memory_limit_counts(tmp_path, name):
    (tmp_path / "memory").mkdir()
    (tmp_path / "memory.high").write_text("max\n")
    (tmp_path / name).write_text("123456789\n")
    assert available_memory(tmp_path) == 123456789
    assert 123456789 < available_memory(tmp_path / "absent") <= psutil.virtual_memory().total


def test_a_result_that_cannot_be_fetched_is_an_error_and_no_endless_wait(client, monkeypatch):
    async def lost(*_, **__):
        raise ConnectionResetError("the scheduler went")

    engine = engines.Engine(client)
    monkeypatch.setattr(Client, "_gather_remote", lost)
    with pytest.raises(ConnectionResetError):
        engine.run("test", abs, [(1,), (2,)], lambda: None)
