"""A real kube-apiserver and etcd. They run no pod by themselves."""

import base64
import contextlib
import json
import os
import secrets
import ssl
from pathlib import Path

from support import ROOT, Server, attempt, certificate, free_ports, get, run

CHART = ROOT / "deploy/helm/rdmapulse"
CRDS = os.environ.get("RDMAPULSE_TEST_CRDS", Path(__file__).with_name("crds.yaml"))
CLUSTER_POLICY = Path(__file__).with_name("cluster-policy.yaml")


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {
            "KUBECONFIG": str(folder / "kubeconfig"),
            "KUBECACHEDIR": str(folder / "cache"),
        }
        self.env = {name: it for name, it in self.env.items() if not name.startswith("HELM_")}

    def kubectl(self, *words, input=None):
        return run("kubectl", *words, env=self.env, input=input)

    def helm(self, *words):
        return run("helm", *words, env=self.env)

    def try_helm(self, *words):
        return attempt("helm", *words, env=self.env)

    def submit(self, *objects):
        """Whether the server would take these, with no field that it does not know."""
        command = ["kubectl", "apply", "--dry-run=server", "--validate=strict", "-f", "-"]
        # Not as a List, which kubectl would validate by itself.
        text = "\n".join(map(json.dumps, objects))
        return attempt(*command, env=self.env, input=text)

    def create(self, version, kind, name, namespace=None, labels=None, **fields):
        metadata = {"name": name, "namespace": namespace, "labels": labels}
        body = {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}
        self.kubectl("create", "-f", "-", input=json.dumps(body))

    def read(self, namespace, kind, name):
        return json.loads(self.kubectl("-n", namespace, "get", kind, name, "-o", "json"))

    def access(self):
        """The server's URL, and the path of its certificate."""
        entry = json.loads((self.folder / "kubeconfig").read_text())["clusters"][0]["cluster"]
        return entry["server"], Path(entry["certificate-authority"])

    def secret(self, namespace, name):
        data = self.read(namespace, "secret", name)["data"]
        return {entry: base64.b64decode(text).decode() for entry, text in data.items()}


@contextlib.contextmanager
def start(folder, address="127.0.0.1"):
    *ports, api_port = free_ports(3)
    store, gossip = (f"127.0.0.1:{port}" for port in ports)
    api = f"{address}:{api_port}"
    cert, key = certificate(folder, address)
    token = secrets.token_hex()
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    kubeconfig = {
        "clusters": [
            {
                "name": "test",
                "cluster": {"server": f"https://{api}", "certificate-authority": str(cert)},
            }
        ],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").touch(0o600)
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    etcd = [
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls=http://{store}",
        f"--advertise-client-urls=http://{store}",
        f"--listen-peer-urls=http://{gossip}",
        f"--initial-advertise-peer-urls=http://{gossip}",
        f"--initial-cluster=default=http://{gossip}",
    ]
    apiserver = [
        f"--etcd-servers=http://{store}",
        f"--bind-address={address}",
        f"--advertise-address={address}",
        "--endpoint-reconciler-type=none",
        f"--secure-port={api_port}",
        f"--tls-cert-file={cert}",
        f"--tls-private-key-file={key}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        f"--service-account-issuer=https://{api}",
        f"--token-auth-file={folder}/tokens",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--allow-privileged",
        "--kubelet-preferred-address-types=InternalIP",
        # No controller is there to lift the taint of a new node.
        "--disable-admission-plugins=TaintNodesByCondition",
    ]
    tls = ssl.create_default_context(cafile=cert)
    with Server(folder / "etcd.log", "etcd", *etcd) as database:
        database.until(lambda: get(f"http://{store}/health")[0] == 200)
        with Server(folder / "apiserver.log", "kube-apiserver", *apiserver) as server:
            server.until(lambda: get(f"https://{api}/readyz", token, tls)[0] == 200)
            cluster = Cluster(folder)
            cluster.kubectl("create", "-f", CRDS, "-f", CLUSTER_POLICY)
            wait = ["wait", "--for=condition=Established", "--timeout=3m", "crd", "--all"]
            server.until(lambda: attempt("kubectl", *wait, env=cluster.env).returncode == 0)
            cluster.create("node.k8s.io/v1", "RuntimeClass", "nvidia", handler="runc")
            yield cluster
