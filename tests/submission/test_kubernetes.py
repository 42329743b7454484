"""DaskJobs on a real control plane. The tests play the kubelet: they run pods' commands here, and report the end."""

import json
import os
import re
import shlex
import shutil
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import kr8s
import pytest
import yaml

from benchmarks.submit_servers import LOOPBACK, free_port, serving, wait_for
from dist_smmcl import InputError
from dist_smmcl.submission import attach, submit
from dist_smmcl.submission.portable import portable_request
from tests.cases import ROOT
from tests.submission.control_plane import PROGRAMS, control_plane

MISSING = [program for program in PROGRAMS if not shutil.which(program)]
pytestmark = pytest.mark.skipif(bool(MISSING), reason=f"not on the PATH: {', '.join(MISSING)}")
IMAGE_PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as plane, pytest.MonkeyPatch.context() as environment:
        environment.setenv("KUBECONFIG", plane.kubeconfig("submitter"))
        yield plane


@pytest.fixture
def on_kubernetes(plane, options, tmp_path):
    return [*options, "--kubernetes", "--image", "example/smmcl:1", "--volume", f"data:{tmp_path}", "--secret", "s3"]


def pods_of(plane, cluster, count):
    """Return one pod of each component, once all have appeared."""
    selection = "--selector", f"dask.org/cluster-name={cluster}"
    wait_for(lambda: len(plane.find("pods", *selection)) == count)
    return {pod["metadata"]["labels"]["dask.org/component"]: pod for pod in plane.find("pods", *selection)}


def command_of(pod):
    """Return a pod's command with its variables expanded, as the kubelet does."""
    (container,) = pod["spec"]["containers"]
    known = {variable["name"]: variable["value"] for variable in container.get("env", [])}
    return [re.sub(r"\$\((\w+)\)", lambda name: known.get(name[1], name[0]), word) for word in container["command"]]


@contextmanager
def cluster_of(pods, folder, port):
    """Run the scheduler's and the worker's own commands, kept to loopback."""
    with ExitStack() as stack:
        scheduler = [*command_of(pods["scheduler"]), *LOOPBACK, "--port", port]
        process = stack.enter_context(serving(scheduler, folder / "scheduler", PATH=IMAGE_PATH))
        environment = {"PATH": IMAGE_PATH, "DASK_SCHEDULER_ADDRESS": f"tcp://127.0.0.1:{port}"}
        stack.enter_context(serving([*command_of(pods["worker"]), *LOOPBACK], folder / "worker", **environment))
        yield process


@contextmanager
def runner_of(plane, pods, folder, port):
    """Start the runner's own command. On leaving, wait for it and report how it ended."""
    name, ending = pods["job-runner"]["metadata"]["name"], folder / "termination-log"
    command = [ending if word == "/dev/termination-log" else word for word in command_of(pods["job-runner"])]
    with serving(command, folder, PATH=IMAGE_PATH, DASK_SCHEDULER_ADDRESS=f"tcp://127.0.0.1:{port}") as process:
        report(plane, name, "Running", {"running": {}})
        yield
        code = process.wait(120)
    report(
        plane,
        name,
        "Failed" if code else "Succeeded",
        {"terminated": {"exitCode": code, "message": ending.read_text()}},
    )


def report(plane, pod, phase, state):
    container = {"name": "runner", "image": "i", "imageID": "", "ready": False, "restartCount": 0, "state": state}
    patch = json.dumps({"status": {"phase": phase, "containerStatuses": [container]}})
    plane.kubectl("patch", "pod", pod, "--subresource=status", "--type=merge", "--patch", patch)


def operator_says(plane, job, status):
    return wait_for(lambda: plane.kubectl("get", "daskjob", job, "--output=jsonpath={.status.jobStatus}") == status)


def test_a_job_fails_on_bad_input_and_its_retry_outlasts_a_lost_scheduler(
    plane, on_kubernetes, tmp_path, cli, labels_are_right
):
    job, port = cli("submit", *on_kubernetes, "--workers", 1), free_port()
    pods = pods_of(plane, job, 3)
    assert cli("job", job, "status", "--kubernetes").startswith("pending: ")
    seeds = Path("seeds.csv").rename("away.csv")
    with cluster_of(pods, tmp_path, port) as scheduler:
        with runner_of(plane, pods, tmp_path / "first", port):
            assert cli("job", job, "status", "--kubernetes") == "running"
            assert cli("job", job, "logs", "--kubernetes") == ""  # allowed, though only a kubelet has any
        assert "seeds.csv: no such file" in cli("job", job, "result", "--kubernetes", status=2)
        assert "Retry" not in (tmp_path / "first/log.txt").read_text()
        operator_says(plane, job, "Failed")

        seeds.rename("seeds.csv")
        again = cli("job", job, "retry", "--kubernetes")
        assert "has no job" in cli("job", job, "status", "--kubernetes", status=2)
        pods = pods_of(plane, again, 3)
        (service,) = plane.find("services", "--selector", f"dask.org/cluster-name={again}")
        assert service["spec"]["selector"].items() <= pods["scheduler"]["metadata"]["labels"].items()
        with ExitStack() as restarted, runner_of(plane, pods, tmp_path / "second", port):
            wait_for(lambda: "neighbours" in (tmp_path / "second/log.txt").read_text())
            scheduler.kill()
            scheduler.wait()
            restarted.enter_context(cluster_of(pods, tmp_path / "restarted", port))
    assert "Retry 1 of 2" in (tmp_path / "second/log.txt").read_text()
    assert "Reused from the store: dataset" in cli("job", again, "result", "--kubernetes")
    assert labels_are_right()
    operator_says(plane, again, "Successful")
    assert not plane.find("daskclusters", "--selector", f"dask.org/cluster-name={again}")


def test_what_happens_to_the_runner_pod_is_told(plane, options, tmp_path):
    pods = {"image": "example/smmcl:1", "volume": f"data:{tmp_path}"}
    job = submit(views="view0.npy", labels="seeds.csv", store="store.zarr", name="Café & Co. " * 9, kubernetes=pods)
    pods_of(plane, job.id, 4)
    report(plane, f"{job.id}-runner", "Pending", {"waiting": {"reason": "ImagePullBackOff"}})
    wait_for(lambda: str(job.status()) == "pending: ImagePullBackOff")

    plane.kubectl("delete", "pod", f"{job.id}-runner")
    with pytest.raises(OSError, match="runner pod was deleted"):
        job.result()
    job = attach(job.id, kubernetes=True).retry()
    pods_of(plane, job.id, 4)
    report(plane, f"{job.id}-runner", "Failed", {"terminated": {"exitCode": 137, "reason": "OOMKilled"}})
    with pytest.raises(OSError, match=r"OOMKilled.*--driver-memory"):
        job.result(timeout=60)


def test_cancelling_removes_the_pods(plane, on_kubernetes, cli):
    job = cli("submit", *on_kubernetes)
    pods_of(plane, job, 4)
    cli("job", job, "cancel", "--kubernetes")
    assert not pods_of(plane, job, 0)


def test_a_dry_run_prints_what_the_server_accepts(plane, on_kubernetes, cli):
    manifest = cli("submit", *on_kubernetes, "--dry-run", "--service-account", "cloud")
    name = yaml.safe_load(manifest)["metadata"]["name"]
    assert not plane.find("daskjobs", f"--field-selector=metadata.name={name}")
    plane.kubectl("create", "--filename=-", "--dry-run=server", "--validate=strict", user="submitter", given=manifest)


def test_refusals_name_the_remedy(plane, on_kubernetes, cli, monkeypatch):
    assert "dist-smmcl-submitter" in cli("submit", *on_kubernetes, "--namespace", "default", status=2)
    monkeypatch.setenv("KUBECONFIG", plane.kubeconfig("admin"))
    assert "namespace exists" in cli("submit", *on_kubernetes, "--namespace", "absent", status=2)
    plane.log_in("stranger", "expired-token")
    monkeypatch.setenv("KUBECONFIG", plane.kubeconfig("stranger"))
    with pytest.raises(InputError, match="Renew the credentials"):
        attach("smmcl-0", kubernetes=True)

    replace(plane, port=free_port()).log_in("astray", "token")
    monkeypatch.setenv("KUBECONFIG", plane.kubeconfig("astray"))
    assert "cannot reach" in cli("submit", *on_kubernetes, status=1)
    # Without a kubeconfig kr8s turns to the service account of the pod that it runs in, if any.
    monkeypatch.setattr(kr8s, "api", partial(kr8s.api, serviceaccount=str(plane.folder / "absent")))
    monkeypatch.setenv("KUBECONFIG", plane.kubeconfig("absent"))
    assert "Set KUBECONFIG" in cli("submit", *on_kubernetes, status=2)


def test_the_roles_allow_no_more_than_they_need(plane):
    for user in ("submitter", "deployer"):
        for action in ("get secrets", "create pods", "create pods --subresource=exec"):
            assert plane.kubectl("auth", "can-i", *action.split(), user=user, check=False) == "no"


def test_the_documented_deployments_yield_pods_that_the_policy_covers(plane):
    commands = re.findall(r"^kubectl ([^#\n]*)# as the (\w+)", (ROOT / "docs/kubernetes.md").read_text(), re.MULTILINE)
    assert {command.split()[-1] for command, _ in commands} >= {
        f"deploy/{each.parent.name}" for each in ROOT.glob("deploy/*/kustomization.yaml")
    }
    for command, user in commands:
        plane.kubectl(*shlex.split(command), user=user.replace("administrator", "admin"))
    job, cluster = pods_of(plane, "smmcl-job", 4), pods_of(plane, "smmcl", 3)
    (nightly,) = wait_for(lambda: plane.find("pods", "--selector=job-name=tonight"))

    (policy,) = plane.find("networkpolicies")
    for pod in [*job.values(), *cluster.values(), nightly]:
        assert policy["spec"]["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
        assert pod["spec"]["containers"][0]["image"].startswith("registry.example.com/")
    for name, pods in (("smmcl-job", job), ("smmcl", cluster)):
        (service,) = plane.find("services", "--selector", f"dask.org/cluster-name={name}")
        assert service["spec"]["selector"].items() <= pods["scheduler"]["metadata"]["labels"].items()
    assert portable_request(None, json.loads(command_of(job["job-runner"])[3])).store.startswith("s3://")
    assert plane.find("cronjobs")[0]["spec"]["concurrencyPolicy"] == "Forbid"
    parameters = json.loads(
        plane.kubectl("get", "configmap", nightly["spec"]["volumes"][0]["configMap"]["name"], "-ojson")
    )
    assert list(parameters["data"]) == ["parameters.yaml"]
