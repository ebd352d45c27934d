"""Does a kubelet's work for the DaemonSet's container, on this host: volumes, variables, probes."""

import os
import re
import ssl
from pathlib import Path

from support import BINARY, Server, get, run

NODE = "gpu-001"


def files_of(cluster, namespace, volume):
    if "configMap" in volume:
        return cluster.read(namespace, "configmap", volume["configMap"]["name"])["data"]
    files = {}
    for source in volume.get("projected", {}).get("sources", []):
        entries = cluster.secret(namespace, source["secret"]["name"])
        files |= {item["path"]: entries[item["key"]] for item in source["secret"]["items"]}
    return files


class Pod:
    """The container's paths lie under `root`."""

    def __init__(self, cluster, namespace, name, root):
        spec = cluster.read(namespace, "daemonset", name)["spec"]["template"]["spec"]
        (self.container,) = spec["containers"]
        self.spec, self.root = spec, root
        self.ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        mounts = {mount["name"]: mount["mountPath"] for mount in self.container["volumeMounts"]}
        mounted = re.compile(f'"(?={"|".join(mounts.values())})')
        for volume in (it for it in spec["volumes"] if it["name"] in mounts):
            folder = root / mounts[volume["name"]].lstrip("/")
            folder.mkdir(parents=True)
            for file, text in files_of(cluster, namespace, volume).items():
                (folder / file).write_text(mounted.sub(f'"{root}', text))
        self.args = [f"{root}{it}" if it[0] == "/" else it for it in self.container["args"]]
        self.env = {"PATH": f"{Path(BINARY).parent}:{os.environ['PATH']}"}
        for variable in self.container["env"]:
            field = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
            self.env[variable["name"]] = (
                {"spec.nodeName": NODE}[field] if field else variable["value"]
            )

    def _command(self, container):
        return [it.replace("/tmp/", f"{self.root}/tmp/") for it in container["command"]]

    def read_zone(self, cluster, namespace):
        """Runs the init container of that name, with a token of the pod's own account."""
        (container,) = (it for it in self.spec["initContainers"] if it["name"] == "read-zone")
        server, certificate = cluster.access()
        token = cluster.kubectl("-n", namespace, "create", "token", self.spec["serviceAccountName"])
        (self.root / "token").write_text(token)
        (self.root / "ca.crt").write_text(certificate.read_text())
        text = "\n".join(container["args"]).replace("/run/kubernetes", str(self.root))
        text = text.replace("https://kubernetes.default.svc", server)
        arguments = text.replace("$(RDMAPULSE_NODE)", NODE).splitlines()
        run(*self._command(container), *arguments, env=self.env)

    def check(self):
        return run(BINARY, "check", *self.args[1:], env=self.env)

    def start(self):
        """On the emulated NIC, and with a name that needs no cluster DNS."""
        here = {
            "RDMAPULSE_RDMA__DEVICES": "emulated",
            "RDMAPULSE_PEERS__DNS": f"localhost:{self.ports['control']}",
        }
        has_zone = (self.root / "tmp/zone").exists()
        command = self._command(self.container) if has_zone else [BINARY]
        return Server(self.root / "log", *command, *self.args, env=self.env | here)

    def get(self, path, token=None):
        request = self.container["readinessProbe"]["httpGet"]
        return self._ask(request | {"path": path}, token)

    def passes(self, probe):
        return self._ask(self.container[probe]["httpGet"], None)[0] == 200

    def _ask(self, request, token):
        scheme, port = request["scheme"].lower(), self.ports[request["port"]]
        certificate = next(self.root.rglob("tls.crt"), None)
        tls = ssl.create_default_context(cafile=certificate) if certificate else None
        return get(f"{scheme}://127.0.0.1:{port}{request['path']}", token, tls)
