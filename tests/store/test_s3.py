"""Input, store and output on a real S3 service: SeaweedFS, on loopback."""

import hashlib
import json
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import count

import dask
import numpy as np
import pyarrow as pa
import pytest
import s3fs

from benchmarks.make_data import make_data
from benchmarks.proxy import Answer, proxy_to
from benchmarks.s3_downloads import NAMES, save
from benchmarks.submit import run_on_s3
from benchmarks.submit_servers import KEY, SECRET, dask_cluster, s3_service, wait_for
from dist_smmcl import InputError
from dist_smmcl.cli import main
from dist_smmcl.encoders.images import _bytes_of
from dist_smmcl.io import downloads, open_collection
from dist_smmcl.io.locations import Location
from dist_smmcl.io.output import write_table
from dist_smmcl.io.replacing import check_output
from dist_smmcl.store import Store
from dist_smmcl.submission import runner
from dist_smmcl.submission.portable import portable_request
from tests.cases import COMMAND, blobs, run_command, seeded, write_inputs, write_seeds

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS (`weed`) is not on the PATH")
VIEWS, TRUTH = blobs(4000, 6)


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """Start the service, point the environment at it, and yield a file system with the bucket `data`."""
    with s3_service(tmp_path_factory.mktemp("s3")) as files:
        yield files


@pytest.fixture
def proxy(bucket, monkeypatch):
    """Put a proxy before the service. botocore's retries are off, because they only make a test wait."""
    address = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
    with proxy_to(lambda: HTTPConnection(address)) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
        yield proxy


def read_view(url):
    (view,) = open_collection([url]).views
    return np.concatenate(list(view.scan()))


def test_two_workers_label_and_relabel_on_s3(bucket, tmp_path):
    local = write_inputs(tmp_path, VIEWS, seeded(TRUTH, 5))
    write_seeds(tmp_path / "new.csv", seeded(TRUTH, 8))
    bucket.put(f"{tmp_path}/*", "data/in/")
    remote = [option.replace(str(tmp_path), "s3://data/in") for option in local]
    places = "--store", "s3://data/s.zarr", "--out", "s3://data/out.csv"

    printed = run_command("label", *remote, *places, "--workers", 2)
    assert main(["label", *local, "--out", str(tmp_path / "out.csv")]) == 0
    assert bucket.cat("data/out.csv") == (tmp_path / "out.csv").read_bytes()

    printed += run_command("label", "--labels", "s3://data/in/new.csv", *places)
    assert "Reused from the store: neighbours joint" in printed
    assert main(["label", *local[:-1], str(tmp_path / "new.csv"), "--out", str(tmp_path / "out.csv")]) == 0
    assert bucket.cat("data/out.csv") == (tmp_path / "out.csv").read_bytes()

    stored = bucket.cat(bucket.find("data/s.zarr"))
    assert not any("/scratch/" in path for path in stored)
    assert not any(
        word.encode() in content for word in (KEY, SECRET) for content in [*stored.values(), printed.encode()]
    )


@pytest.mark.parametrize(("store", "status"), [("s3://data/t.zarr", 1), (f"s3://{KEY}:{SECRET}@data/t.zarr", 2)])
def test_refused_credentials_are_not_repeated(bucket, tmp_path, monkeypatch, store, status):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"wrong-{SECRET}")
    command = [*COMMAND, "label", *write_inputs(tmp_path, VIEWS, seeded(TRUTH, 5)), "--store", store]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1)
    assert KEY not in done.stderr
    assert SECRET not in done.stderr


def test_a_submitted_job_needs_no_shared_folder(bucket, tmp_path):
    make_data(tmp_path / "data", rows=3000, width=32, classes=5, seeds_per_class=10)
    measured = run_on_s3(tmp_path / "data", bucket, tmp_path, workers=2, memory_limit="2GiB")
    assert measured.accuracy > 0.8
    assert "3,000 rows, 5 classes" in measured.log
    assert KEY not in measured.log
    assert SECRET not in measured.log


def test_a_worker_with_wrong_credentials_is_named_at_once(bucket, tmp_path, capsys):
    inputs = write_inputs(tmp_path, VIEWS, seeded(TRUTH, 5))
    with dask_cluster(tmp_path, 1, "2GiB", AWS_SECRET_ACCESS_KEY=f"wrong-{SECRET}") as address:
        assert main(["submit", *inputs, "--store", "s3://data/u.zarr", "--scheduler", address]) == 1
    complaint = capsys.readouterr().err
    assert complaint.startswith("dist-smmcl: on the worker tcp://")
    assert KEY not in complaint
    assert SECRET not in complaint


def test_a_job_whose_commits_are_answered_with_errors_publishes_one_run(proxy, tmp_path):
    def lose_the_answer(request):
        answer = request.forward()
        return Answer(500) if "if-none-match" in request.headers and answer.status == 200 else answer

    proxy.answer = lose_the_answer
    (view, _), truth = blobs(200)
    inputs = write_inputs(tmp_path, [view], seeded(truth, 3))
    assert main(["label", *inputs, "--store", "s3://data/lost.zarr", "--method", "laplace"]) == 0
    assert sum(request.method == "PUT" and request.path.endswith("runs/000001.json") for request in proxy.requests) == 2
    store = Store("s3://data/lost.zarr")
    assert (store.runs(), len(store.paths("versions"))) == ([1], 1)


def test_of_jobs_with_the_same_record_one_wins_the_number(proxy):
    store = Store("s3://data/same.zarr", create=True)
    with ThreadPoolExecutor(4) as jobs:
        assert sum(jobs.map(lambda _: store.publish({"key": "same"}, 0), range(4))) == 1


def test_a_put_that_is_refused_while_its_first_copy_is_under_way_wins(proxy):
    store, puts = Store("s3://data/slow.zarr", create=True), []

    def land_late(request):
        if request.method != "PUT":
            return request.forward()
        puts.append(request)
        if len(puts) == 3:
            puts[0].forward()
        return {1: Answer(503), 2: Answer(409)}.get(len(puts)) or request.forward()

    proxy.answer = land_late
    assert store.publish({"key": "slow"}, 0)
    assert (len(puts), store.runs()) == (3, [1])


USE_BOTH = """
from dist_smmcl.io.locations import Location
from dist_smmcl.io.failures import reading
from dist_smmcl.store import Store, store_failures
for failures, use in (
    (reading, lambda: Location.of("s3://data/hello.txt").open().read().decode()),
    (store_failures, lambda: Store("s3://data/profile.zarr", create=True).runs()),
):
    try:
        with failures("it"):
            print(use())
    except Exception as error:
        print(type(error).__name__, error)
"""


@pytest.fixture
def profiles(bucket, proxy, tmp_path, monkeypatch):
    """Leave nothing in the environment but the name of a config file, which has a profile for each kind of login."""
    bucket.pipe("data/hello.txt", b"hello")
    for name in ("ENDPOINT_URL", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "REGION"):
        monkeypatch.delenv(f"AWS_{name}")
    (tmp_path / "keys.json").write_text(json.dumps({"Version": 1, "AccessKeyId": KEY, "SecretAccessKey": SECRET}))
    logins = {
        "keys": f"aws_access_key_id={KEY}\naws_secret_access_key={SECRET}",
        "process": f"credential_process=cat {tmp_path}/keys.json",
        "sso": f"sso_start_url={proxy.url}\nsso_region=eu-west-3\nsso_account_id=1\nsso_role_name=labeller",
        "none": "",
    }
    config = (
        f"[profile {name}]\nregion=eu-west-3\nendpoint_url={proxy.url}\n{text}\n" for name, text in logins.items()
    )
    (tmp_path / "config").write_text("".join(config))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))


def regions(proxy):
    signed = [request.headers["authorization"] for request in proxy.requests if request.path.startswith("/data")]
    return {signature.split("/")[2] for signature in signed}


@pytest.mark.parametrize(("profile", "region"), [("keys", None), ("process", None), ("keys", "ap-south-1")])
def test_store_and_inputs_follow_the_same_profile(profiles, proxy, monkeypatch, capsys, profile, region):
    monkeypatch.setenv("AWS_PROFILE", profile)
    if region:
        monkeypatch.setenv("AWS_ALLOW_HTTP", "true")  # which obstore reads too
        monkeypatch.setenv("AWS_REGION", region)
    exec(USE_BOTH, {})
    assert capsys.readouterr().out == "hello\n[]\n"
    assert regions(proxy) == {region or "eu-west-3"}


@pytest.mark.parametrize(("profile", "words"), [("none", "credentials"), ("misspelt", "(misspelt) could not be found")])
def test_a_missing_login_is_named(profiles, monkeypatch, capsys, profile, words):
    monkeypatch.setenv("AWS_PROFILE", profile)
    exec(USE_BOTH, {})
    printed = capsys.readouterr().out
    assert [words in line for line in printed.splitlines()] == [True, True], printed
    assert "damaged" not in printed


@pytest.mark.parametrize("year", [2999, 2001])
def test_store_and_inputs_use_single_sign_on_until_it_expires(profiles, proxy, tmp_path, year):
    role = {"accessKeyId": KEY, "secretAccessKey": SECRET, "sessionToken": "", "expiration": 2**42}
    portal = Answer(200, json.dumps({"roleCredentials": role}).encode())
    proxy.answer = lambda request: portal if request.path.startswith("/federation") else request.forward()
    (cache := tmp_path / ".aws/sso/cache").mkdir(parents=True)
    token = {"accessToken": "token", "expiresAt": f"{year}-01-01T00:00:00Z"}
    (cache / f"{hashlib.sha1(proxy.url.encode()).hexdigest()}.json").write_text(json.dumps(token))
    # In a process of its own, because botocore looks up the home folder as it is imported.
    environment = os.environ | {"HOME": str(tmp_path), "AWS_PROFILE": "sso", "AWS_ENDPOINT_URL_SSO": proxy.url}
    done = subprocess.run(
        [sys.executable, "-c", USE_BOTH], env=environment, capture_output=True, text=True, timeout=120
    )
    if year == 2999:
        assert (done.stdout, regions(proxy)) == ("hello\n[]\n", {"eu-west-3"})
    else:
        assert ["aws sso login" in line for line in done.stdout.splitlines()] == [True, True], done.stdout


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.csv", "x.parquet", "x.zarr", "x.h5", "*.npy", ""])
def test_an_outage_at_any_request_is_not_taken_for_bad_input(bucket, proxy, tmp_path, name):
    matrix, file = VIEWS[0][:300].repeat(2, axis=1), name.replace("*", "x") or "x.parquet"
    save(matrix, tmp_path / file)
    bucket.put(str(tmp_path / file), f"data/{tmp_path.name}/{file}", recursive=True)
    for failing in count():
        numbers = count()
        proxy.answer = lambda request: Answer(503) if next(numbers) == failing else request.forward()  # noqa: B023
        try:
            np.testing.assert_allclose(read_view(f"s3://data/{tmp_path.name}/{name}"), matrix, 1e-6)
        except ConnectionError as error:
            assert "server is down" in str(error)
        else:
            if next(numbers) <= failing:
                break
    assert failing >= 2


@pytest.mark.parametrize("answer", [None, Answer(503), Answer(429)])
def test_an_outage_ends_a_job_with_status_1(proxy, tmp_path, capsys, answer):
    proxy.answer = lambda request: answer
    inputs = write_inputs(tmp_path, VIEWS, seeded(TRUTH, 5))
    assert main(["label", *inputs, "--view", "s3://data/x.npy", "--out", str(tmp_path / "out.csv")]) == 1
    assert main(["label", *inputs, "--out", "s3://data/out.csv"]) == 1
    assert capsys.readouterr().err.count("server is down") == 2


def test_an_outage_never_makes_seeds_look_like_a_free_name(bucket, proxy):
    bucket.pipe("data/typed.csv", b"id,label\n0,a\n")
    for failing in range(8):
        numbers = count()
        proxy.answer = lambda request: Answer(503) if next(numbers) == failing else request.forward()  # noqa: B023
        with pytest.raises((ConnectionError, InputError), match=r"server is down|looks like seeds"):
            check_output("s3://data/typed.csv", [])


def test_an_outage_never_drops_a_folder_from_a_pattern(bucket, proxy):
    bucket.pipe({f"data/days/{day}/x.csv": b"x,y\n0.5,0.5\n" for day in ("a", "b", "b/c")})
    assert len(Location.of("s3://data/days/**/x.csv").matches()) == 3
    assert read_view("s3://data/days/*/x.csv").shape == (2, 2)
    proxy.answer = lambda request: Answer(503) if "prefix=days%2Fb" in request.path else request.forward()
    with pytest.raises(ConnectionError, match="server is down"):
        read_view("s3://data/days/*/x.csv")


def test_an_outage_is_not_taken_for_a_bad_image(bucket, proxy):
    bucket.pipe("data/cat.png", b"cat")
    assert _bytes_of("s3://data/cat.png") == b"cat"
    proxy.answer = lambda request: Answer(503)
    with pytest.raises(ConnectionError, match="server is down"):
        _bytes_of("s3://data/cat.png")


def test_a_submitted_job_outlasts_an_outage_of_its_input(bucket, proxy, tmp_path, monkeypatch, capsys):
    from distributed import LocalCluster

    (view, _), truth = blobs(200)
    *_, seeds = write_inputs(tmp_path, [view], seeded(truth, 3))
    bucket.put(str(tmp_path / "view0.npy"), "data/flaky.npy")
    keys = {"views": "s3://data/flaky.npy", "labels": seeds, "store": str(tmp_path / "s.zarr"), "method": "laplace"}
    numbers = count()
    proxy.answer = lambda request: request.forward() if next(numbers) else Answer(503)
    monkeypatch.setattr(runner, "FIRST_PAUSE_S", 0)
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, dashboard_address="127.0.0.1:0", **loopback) as cluster:
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", cluster.scheduler_address)
        assert "200 rows" in runner._persevere(portable_request(None, keys), workers=1, retries=1)
    assert "Retry 1 of 1" in capsys.readouterr().err


def test_files_that_come_or_change_are_seen_by_the_same_process(bucket):
    still_open = []
    for parts in ([1], [1, 2], [3, 2]):
        for number, value in enumerate(parts):
            bucket.pipe(f"data/daily/{number}.csv", f"x,y\n{value}.5,0.5\n".encode())
        still_open.append(open_collection(["s3://data/daily"]))
        for url in ("s3://data/daily", "s3://data/daily/*.csv"):
            assert (read_view(url)[:, 0] - 0.5).tolist() == parts


def test_folders_that_were_made_in_the_console_are_empty(bucket):
    for folder in ("made", "made/s.zarr", "made/out.zarr", "made/in", "made/in/day", "made/other"):
        bucket.call_s3("put_object", Bucket="data", Key=f"{folder}/")
    store = Store("s3://data/made/s.zarr", create=True)
    bucket.call_s3("put_object", Bucket="data", Key="made/s.zarr/versions/")
    assert (store.runs(), store.version_path()) == ([], None)

    check_output("s3://data/made/out.zarr", [])
    write_table([pa.table({"x": [1, 2]})], "s3://data/made/out.zarr")
    assert read_view("s3://data/made/out.zarr#x").tolist() == [[1], [2]]

    bucket.pipe("data/made/in/day/a.csv", b"x,y\n1.5,2.5\n")
    for url in ("s3://data/made/in", "s3://data/made/in/day/*"):
        assert read_view(url).tolist() == [[1.5, 2.5]]
        assert "no part of the table" not in str(open_collection([url]).description)

    bucket.pipe("data/made/other/empty.txt", b"")
    with pytest.raises(InputError, match="not a dist_smmcl store"):
        Store("s3://data/made/other", create=True)


@pytest.mark.parametrize("name", NAMES)
def test_a_first_run_downloads_its_input_once(bucket, proxy, tmp_path, name):
    (matrix,), truth = blobs(1500, widths=(64,))
    size, seeds = save(matrix, tmp_path / name), write_seeds(tmp_path / "seeds.csv", seeded(truth, 3))
    bucket.put(str(tmp_path / name), f"data/once/{name}", recursive=True)
    job = ["label", "--labels", seeds, "--method", "laplace", "--block-rows", "500", "--out"]
    assert main([*job, str(tmp_path / "far.csv"), "--view", f"s3://data/once/{name}"]) == 0
    assert size <= proxy.downloaded("/data") <= 1.05 * size
    assert main([*job, str(tmp_path / "near.csv"), "--view", str(tmp_path / name)]) == 0
    assert (tmp_path / "far.csv").read_bytes() == (tmp_path / "near.csv").read_bytes()


@pytest.mark.parametrize("disk", ["roomy", "full", "elsewhere"])
def test_any_range_reads_right_and_nothing_stays_on_the_disk(bucket, proxy, tmp_path, monkeypatch, disk):
    for name, value in {"PAGE": 64, "SEGMENT": 1024, "_PAGES": 16}.items():
        monkeypatch.setattr(downloads, name, value)
    rng = np.random.default_rng(0)
    bucket.pipe("data/bytes", content := rng.bytes(5000))
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        location = Location("s3://data/bytes", "bytes", downloads=downloads.Downloads())
        on_worker = pickle.loads(pickle.dumps(location))
    (folder,) = tmp_path.glob("*/dist-smmcl-*/")
    if disk == "full":
        usage = shutil.disk_usage(folder)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=usage.free // 4))
    if disk == "elsewhere":
        folder.rmdir()
    with dask.config.set({"temporary-directory": str(tmp_path)}), on_worker.open() as file:
        for start, size in rng.integers(0, (5100, 1500), (12, 2)).tolist():
            file.seek(start)
            assert file.read(size) + file.read(7) == content[start : start + size + 7]
    assert (proxy.downloaded("/data") <= len(content)) == (disk != "full")
    monkeypatch.setattr(downloads, "LINGER_S", 0)
    on_worker.read_ranges([0], [1])
    del location
    wait_for(lambda: not list(tmp_path.glob("*/dist-smmcl-*/")))
