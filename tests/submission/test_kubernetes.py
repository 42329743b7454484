"""DaskJobs on a real control plane. The tests play the kubelet: they run pods' commands here, and report the end."""

import json
import os
import re
import shlex
import shutil
import ssl
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from http.client import HTTPSConnection
from pathlib import Path

import kr8s
import pytest
import yaml

from benchmarks.proxy import Answer, proxy_to
from benchmarks.submit_servers import LOOPBACK, free_port, serving, wait_for
from dist_smmcl import InputError
from dist_smmcl.submission import attach, handle, submit
from dist_smmcl.submission import on_kubernetes as kubernetes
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


@pytest.fixture
def proxy(plane, monkeypatch):
    """Reach the API server through a proxy, and make no pause before a repeat."""
    trust = ssl.create_default_context(cafile=plane.folder / "tls.crt")
    with proxy_to(lambda: HTTPSConnection("127.0.0.1", plane.port, context=trust)) as proxy:
        user = proxy.url.rpartition(":")[2]
        plane.log_in(user, "admin-token", proxy.url)
        monkeypatch.setenv("KUBECONFIG", plane.kubeconfig(user))
        monkeypatch.setattr(kubernetes, "PAUSES_S", (0, 0))
        monkeypatch.setattr(handle, "POLL_S", 0)
        yield proxy


@pytest.fixture(scope="module")
def succeeded(plane):
    """The id of a job that succeeded, and whose pod has been cleaned up since."""
    return ended_without_pod(plane, "Succeeded", "Successful")


def ended_without_pod(plane, phase, job_status):
    pods = {"image": "example/smmcl:1", "driver_memory": "1GiB", "volume": "data:/data"}
    keys = {"views": "/data/x.npy", "labels": "/data/y.csv", "store": "/data/s.zarr"}
    job = submit(**keys, workers=1, memory_limit="1GiB", kubernetes=pods).id
    pods_of(plane, job, 3)
    operator_says(plane, job, "ClusterCreated")
    report(plane, f"{job}-runner", phase, {"terminated": {"exitCode": int(phase == "Failed")}})
    operator_says(plane, job, job_status)
    plane.kubectl("delete", "pod", f"{job}-runner")
    return job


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


def test_a_job_keeps_its_ending_when_its_pod_is_gone(plane, succeeded, cli):
    assert cli("job", succeeded, "status", "--kubernetes").startswith("succeeded: ")
    assert "pod is gone" in cli("job", succeeded, "result", "--kubernetes")
    failed = ended_without_pod(plane, "Failed", "Failed")
    assert "the job failed" in cli("job", failed, "result", "--kubernetes", status=1)


@pytest.mark.parametrize("answer", [Answer(429, headers={"Retry-After": "0"}), Answer(503)])
def test_every_call_outlasts_a_busy_server(succeeded, proxy, cli, answer):
    proxy.answer = lambda request: answer if len(proxy.requests) % 2 else request.forward()
    assert "succeeded" in cli("job", succeeded, "result", "--kubernetes")
    proxy.answer = lambda request: answer
    assert f"status {answer.status}" in cli("job", succeeded, "result", "--kubernetes", status=1)


@pytest.mark.parametrize("answer", [None, Answer(503)])
def test_waiting_outlasts_an_outage_but_not_for_ever(succeeded, proxy, monkeypatch, answer):
    job = attach(succeeded, kubernetes=True)
    proxy.answer = lambda request: answer if len(proxy.requests) < 20 else request.forward()
    assert "succeeded" in job.result()
    proxy.answer = lambda request: answer
    with pytest.raises(TimeoutError, match="out of reach"):
        job.result(timeout=0)
    monkeypatch.setattr(handle, "LONGEST_OUTAGE_S", 0)
    with pytest.raises(ConnectionError, match="API server"):
        job.result()


def test_a_job_is_created_and_deleted_once_though_the_answers_are_lost(plane, proxy, on_kubernetes, cli):
    def lose_the_answer(request):
        answer = request.forward()
        return Answer(503) if request.method != "GET" and answer.status < 300 else answer

    proxy.answer = lose_the_answer
    job = cli("submit", *on_kubernetes)
    cli("job", job, "cancel", "--kubernetes")
    changes = [request.method for request in proxy.requests if request.method != "GET"]
    assert changes[:4] == ["POST", "POST", "DELETE", "DELETE"]
    wait_for(lambda: not plane.find("daskjobs", f"--field-selector=metadata.name={job}"))


def test_a_login_that_expires_is_named(plane, succeeded, proxy, tmp_path, monkeypatch, cli):
    (token := tmp_path / "token.json").write_text(json.dumps({"status": {"token": "admin-token"}}))
    login = {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [str(token)]}
    plane.log_in("plugin", server=proxy.url, exec=login)
    monkeypatch.setenv("KUBECONFIG", plane.kubeconfig("plugin"))
    job = attach(succeeded, kubernetes=True)
    token.unlink()
    proxy.answer = lambda request: Answer(401)
    with pytest.raises(InputError, match=r"token\.json.*Log in again"):
        job.result()
    assert "Log in again" in cli("job", succeeded, "result", "--kubernetes", status=2)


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
