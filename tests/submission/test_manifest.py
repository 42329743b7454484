"""What `submit --kubernetes --dry-run` prints, and what it refuses. No cluster is needed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from dask.utils import parse_bytes
from dask_kubernetes.operator.validation import validate_cluster_name

from dist_smmcl.cluster.plan import GIB
from dist_smmcl.errors import HeldBack, InputError, StoreError, exit_status
from dist_smmcl.submission import Status
from dist_smmcl.submission.ending import MOST_BYTES, Ending
from tests.cases import ROOT

SIZED = "--memory-limit", "2GiB", "--driver-memory", "3GiB"


@pytest.fixture
def dry_run(cli, tmp_path):
    def run(*arguments, status=0):
        printed = cli(
            "submit", "--kubernetes", "--dry-run", "--image=i", f"--volume=c:{tmp_path}", *arguments, status=status
        )
        return printed if status else yaml.safe_load(printed)

    return run


def runner(manifest):
    return manifest["spec"]["job"]["spec"]["containers"][0]


def workers(manifest):
    """Return their number, and the limit that Dask is given."""
    group = manifest["spec"]["cluster"]["spec"]["worker"]
    (container,) = group["spec"]["containers"]
    limit = parse_bytes(container["command"][container["command"].index("--memory-limit") + 1])
    assert limit < parse_bytes(container["resources"]["limits"]["memory"])
    return group["replicas"], limit


@pytest.mark.parametrize("name", ["", "Nightly_Run.7", "日本語", "-", "a" * 21 + "-" + "b" * 80])
def test_names_are_valid_and_unique(dry_run, options, name):
    first, second = (dry_run(*options, *SIZED, f"--name={name}")["metadata"]["name"] for _ in range(2))
    assert first != second
    validate_cluster_name(first)
    assert len(f"{first}-default-worker-0123456789") <= 63


def test_sizes_follow_the_plan(dry_run, options):
    assert workers(dry_run(*options)) == (2, GIB)
    assert workers(dry_run(*options, "--block-rows", 100))[0] == 4
    _, needed = workers(
        dry_run(*options, "--preset", "paper", "--probes", 2000, "--block-rows", 2000, "--n-neighbors", 200)
    )
    assert needed > GIB
    assert "They would fit" in dry_run(*options, "--memory-limit", "600MiB", status=2)


def test_given_sizes_spare_the_input(dry_run, options):
    Path("view0.npy").unlink()
    assert "give --memory-limit and --driver-memory" in dry_run(*options, status=2)
    manifest = dry_run(*options, *SIZED, "--workers", 7)
    assert workers(manifest) == (7, 2 * GIB)
    assert runner(manifest)["resources"]["limits"] == {"memory": "3072Mi"}


def test_options_replace_the_keys_of_a_job_file(dry_run, options, tmp_path):
    job = ROOT / "jobs/example.toml"
    manifest = dry_run(
        job, "--volume", f"d:{ROOT}", "--labels", "s=seeds.csv#a,b", "--method", "lgc", "--keep-runs=3", *SIZED
    )
    keys = json.loads(runner(manifest)["command"][3])
    assert keys["views"][0] == str(ROOT / "jobs/wine/chemistry.csv")
    assert (keys["labels"], keys["method"]) == ([f"s={tmp_path}/seeds.csv#a,b"], "lgc")


def test_text_stays_text_and_secrets_stay_references(dry_run, options, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-for-the-manifest")
    manifest = dry_run(*options, *SIZED, "--secret", "s3", "--class-share", "$(AWS_SECRET_ACCESS_KEY) $$ é=1")
    assert "$" not in " ".join(runner(manifest)["command"])
    assert list(json.loads(runner(manifest)["command"][3])["class_shares"]) == ["$(AWS_SECRET_ACCESS_KEY) $$ é"]
    assert runner(manifest)["envFrom"] == [{"secretRef": {"name": "s3"}}]
    assert "not-for-the-manifest" not in json.dumps(manifest)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--view=https://me:hidden@example.com/a.npy", "--secret"),
        ("--out=s3://bucket/a.csv?token=hidden", "--secret"),
        ("--secret=KEY=hidden", "not a name in Kubernetes"),
        ("--view=/elsewhere/a.npy", "the pods cannot see /elsewhere/a.npy"),
        ("--volume=claim", "my-claim:/data"),
        ("--image=", "need an image"),
        ("--retries=-1", "retries"),
        ("--driver-memory=4", "too little"),
        ("--driver-memory=much", "not a size"),
        ("--scheduler=tcp://127.0.0.1:1", "its own cluster"),
    ],
)
def test_bad_options_are_refused(dry_run, options, option, words):
    complaint = dry_run(*options, *SIZED, option, status=2)
    assert words in complaint
    assert "hidden" not in complaint


def test_an_image_of_another_version_refuses_the_job(dry_run, options):
    command = runner(dry_run(*options))["command"]
    changed = "--ending", "ending.json", "--submitted-by", "0.0.1"
    assert subprocess.run([sys.executable, *command[1:], *changed], capture_output=True, timeout=120).returncode == 2
    assert "the submitter has 0.0.1" in Ending.decode(Path("ending.json").read_bytes()).message


@pytest.mark.parametrize(
    ("kind", "state"),
    [(InputError, "failed"), (StoreError, "failed"), (HeldBack, "held back"), (TimeoutError, "failed")],
)
def test_a_long_failure_fits_a_termination_message(kind, state):
    error = kind("é\n" * 5000)
    text = Ending.of(error).encode()
    assert len(text) <= MOST_BYTES
    assert exit_status(Ending.decode(text).exception()) == exit_status(error)
    assert Status.ended(Ending.decode(text)).state == state
