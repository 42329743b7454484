"""A real Kubernetes control plane and the Dask operator on loopback. There is no kubelet, so pods stay pending."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from benchmarks.submit_servers import free_port, listens, serving, wait_for
from tests.cases import ROOT

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl")
NAMESPACE = "dist-smmcl"
CHART = Path(find_spec("dask_kubernetes").origin).parent / "operator/deployment/helm/dask-kubernetes-operator"


@dataclass(frozen=True)
class ControlPlane:
    folder: Path
    port: int

    def kubeconfig(self, user):
        return str(self.folder / f"{user}.json")

    def log_in(self, user, token="", server="", **credentials):
        server = server or f"https://127.0.0.1:{self.port}"
        cluster = {"server": server, "certificate-authority": str(self.folder / "tls.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": credentials or {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user, "namespace": NAMESPACE}}],
        }
        Path(self.kubeconfig(user)).write_text(json.dumps(config))

    def kubectl(self, *arguments, user="admin", given=None, check=True):
        command = ["kubectl", "--kubeconfig", self.kubeconfig(user), "--cache-dir", self.folder / "cache", *arguments]
        done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=120, cwd=ROOT)
        assert not check or (done.returncode == 0 and "PodSecurity" not in done.stderr), done.stderr
        return done.stdout.strip()

    def find(self, kind, *selection):
        return json.loads(self.kubectl("get", kind, *selection, "--output=json"))["items"]


@contextmanager
def control_plane(folder):
    """Yield a control plane with deploy/base applied, and a kubeconfig for each of its service accounts."""
    plane, etcd, peers = ControlPlane(folder, free_port()), free_port(), free_port()
    certificate = """openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout tls.key -out tls.crt -subj /CN=test
        -addext subjectAltName=IP:127.0.0.1"""
    subprocess.run(certificate.split(), cwd=folder, check=True, capture_output=True)
    (folder / "tokens.csv").write_text('admin-token,admin,1,"system:masters"\n')
    plane.log_in("admin", "admin-token")
    with ExitStack() as stack:

        def serve(name, options, **environment):
            stack.enter_context(serving([*name, *options.split()], folder / Path(name[-1]).name, **environment))

        serve(
            ["etcd"],
            f"""--data-dir data --unsafe-no-fsync --listen-client-urls http://127.0.0.1:{etcd}
            --advertise-client-urls http://127.0.0.1:{etcd} --listen-peer-urls http://127.0.0.1:{peers}
            --initial-advertise-peer-urls http://127.0.0.1:{peers} --initial-cluster default=http://127.0.0.1:{peers}""",
        )
        serve(
            ["kube-apiserver"],
            f"""--etcd-servers=http://127.0.0.1:{etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
            --secure-port={plane.port} --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24
            --tls-cert-file=../tls.crt --tls-private-key-file=../tls.key --token-auth-file=../tokens.csv
            --authorization-mode=RBAC --service-account-issuer=https://127.0.0.1:{plane.port}
            --service-account-key-file=../tls.key --service-account-signing-key-file=../tls.key""",
        )
        wait_for(lambda: listens(plane.port) and plane.kubectl("get", "--raw=/readyz", check=False) == "ok")
        plane.kubectl("create", "--validate=false", "--filename", CHART / "crds")
        plane.kubectl("apply", "-k", "deploy/base")
        serve(
            ["kube-controller-manager"],
            """--kubeconfig=../admin.json --bind-address=127.0.0.1 --secure-port=0 --leader-elect=false
            --controllers=deployment,replicaset,job,serviceaccount,garbagecollector""",
        )
        # The operator gets only the role that its own Helm chart gives it.
        rules = (CHART / "templates/clusterrole.yaml").read_text().partition("\nrules:")[2].partition("{{")[0]
        role = (
            f"apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: operator}}\nrules:{rules}"
        )
        plane.kubectl("create", "--filename=-", given=role)
        plane.kubectl("create", "serviceaccount", "operator")
        binding = "--clusterrole=operator", f"--serviceaccount={NAMESPACE}:operator"
        plane.kubectl("create", "clusterrolebinding", "operator", *binding)
        for account in ("operator", "dist-smmcl-submitter", "dist-smmcl-deployer"):
            plane.log_in(account.removeprefix("dist-smmcl-"), plane.kubectl("create", "token", account))
        serve(
            [sys.executable, "-m", "kopf"],
            "run -m dask_kubernetes.operator.controller --all-namespaces --standalone",
            KUBECONFIG=plane.kubeconfig("operator"),
        )
        wait_for(lambda: plane.find("serviceaccounts", "--field-selector=metadata.name=default"))
        yield plane
