"""The chart's release on the node, as its administrator sees it."""

import json
import re

import yaml
from cluster import CHART
from support import ROOT, get

HOST, NODE_ADDRESS = "198.51.100.1", "198.51.100.2"
NODE, NAMESPACE = "gpu-001", "rdmapulse"
IMAGE = "localhost/rdmapulse:" + yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
VALUES = ROOT / "tests/deploy/kubelet/values.yaml"


class Release:
    def __init__(self, cluster, node, folder):
        self.cluster, self.node, self.folder = cluster, node, folder

    def kubectl(self, *words, input=None):
        return self.cluster.kubectl("-n", NAMESPACE, *words, input=input)

    def helm(self, command, *flags):
        words = [command, "rdmapulse", CHART, "-n", NAMESPACE, "-f", VALUES, *flags]
        return self.cluster.try_helm(*words)

    def until(self, condition):
        """Waits for the condition, and describes the pods if it never comes true."""
        try:
            return self.node.until(condition, pause=3)
        except AssertionError:
            print(self.kubectl("describe", "pods"))
            raise

    def pods(self):
        found = self.kubectl("get", "pods", "-l", "app.kubernetes.io/name=rdmapulse", "-o", "json")
        return json.loads(found)["items"]

    def ready_pod(self, other_than=None):
        def find():
            for pod in self.pods():
                conditions = {
                    it["type"]: it["status"] for it in pod["status"].get("conditions", [])
                }
                if conditions.get("Ready") == "True" and pod["metadata"]["name"] != other_than:
                    return pod["metadata"]["name"]
            return None

        return self.until(find)

    def container(self, pod):
        status = self.cluster.read(NAMESPACE, "pod", pod)["status"]
        return status.get("containerStatuses", [{}])[0]

    def exit_of(self, pod):
        return self.container(pod).get("state", {}).get("terminated")

    def create_pod(self, name, container, **spec):
        container = {"name": name, "image": IMAGE} | container
        spec |= {"containers": [container], "automountServiceAccountToken": False}
        self.cluster.create("v1", "Pod", name, NAMESPACE, spec=spec)

    def run_in_nvidias_folder(self, name, script):
        """Runs a script in the node's /run/nvidia, as a pod of the GPU Operator would."""
        mount = {"name": "run", "mountPath": "/run/nvidia", "mountPropagation": "Bidirectional"}
        container = {
            "command": ["sh", "-c", script],
            "workingDir": "/run/nvidia",
            "securityContext": {"privileged": True, "runAsUser": 0},
            "volumeMounts": [mount],
        }
        volumes = [{"name": "run", "hostPath": {"path": "/run/nvidia"}}]
        self.create_pod(name, container, hostNetwork=True, volumes=volumes, restartPolicy="Never")
        assert self.until(lambda: self.exit_of(name))["exitCode"] == 0, self.kubectl("logs", name)

    def exit_code_after(self, action):
        """How the daemon ends when `action` removes its pod."""
        pod = self.ready_pod()
        patch = ["patch", "pod", pod, "--type=merge", "-p"]
        self.kubectl(*patch, '{"metadata": {"finalizers": ["example.com/read-status"]}}')
        action()
        ended = self.until(lambda: self.exit_of(pod))
        self.kubectl(*patch, '{"metadata": {"finalizers": null}}')
        return ended["exitCode"]


def metric(name, port=9785, **labels):
    """The sum of the daemon's series that have these labels, or None if it has none."""
    text = get(f"http://{NODE_ADDRESS}:{port}/metrics")[1]
    series = re.findall(rf"^rdmapulse_{name}\{{(.*)\}} (\S+)$", text, re.MULTILINE)
    wanted = {f'{label}="{value}"' for label, value in labels.items()}
    values = [float(value) for found, value in series if wanted <= set(found.split(","))]
    return sum(values) if values else None
