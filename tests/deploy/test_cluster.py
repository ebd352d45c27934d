"""The chart and the plain manifest against a real API server, and their config against the binary."""

import json
import re
import secrets

import pytest
import yaml
from cluster import CHART, start
from pod import NODE, Pod
from support import BINARY, ROOT, attempt, certificate, free_ports, run

EXAMPLES = sorted((ROOT / "deploy/helm/examples").glob("*.yaml"))
TOKEN = secrets.token_hex()
GPU_PRESENT = {"nvidia.com/gpu.present": "true"}
CLIENT = "nvidia.com/gpu.deploy.client"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def namespace(cluster):
    name = f"test-{secrets.token_hex(4)}"
    cluster.create("v1", "Namespace", name)
    cluster.create("v1", "ServiceAccount", "default", name)
    return name


def on_loopback():
    http, control = free_ports(2)
    return f"--set=network.address=127.0.0.1,network.httpPort={http},network.controlPort={control}"


def make_secrets(cluster, namespace, values, folder):
    def make(name, entries):
        cluster.create("v1", "Secret", name, namespace, stringData=entries)

    if "key" in values:
        make(values["key"]["existingSecret"], {"key": run(BINARY, "keygen")})
    if "http" in values:
        make(values["http"]["tokenSecret"], {"token": TOKEN})
        make(values["http"]["adminTokenSecret"], {"token": secrets.token_hex()})
        make(values["http"]["tlsSecret"], {it.name: it.read_text() for it in certificate(folder)})


def assert_starts(pod, token=None):
    pod.check()
    with pod.start() as daemon:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            daemon.until(lambda probe=probe: pod.passes(probe))
        status, metrics = pod.get("/metrics", token)
        assert status == 200
        assert re.search(rf'^rdmapulse_build_info{{.*node="{NODE}"', metrics, re.MULTILINE)
        assert pod.get("/metrics")[0] == (401 if token else 200)


@pytest.mark.parametrize("example", [None, *EXAMPLES], ids=lambda it: it.stem if it else "default")
def test_each_variant_installs_and_its_config_starts_the_daemon(
    cluster, namespace, example, tmp_path
):
    values = yaml.safe_load(example.read_text()) if example else {}
    release = ["rdmapulse", CHART, "-n", namespace, *(["-f", example] if example else [])]
    objects = list(yaml.safe_load_all(cluster.helm("template", *release)))
    (template,) = (it["spec"]["template"] for it in objects if it["kind"] == "DaemonSet")
    template_as_pod = json.loads(json.dumps(template)) | {"apiVersion": "v1", "kind": "Pod"}
    template_as_pod["metadata"] |= {"name": "pod", "namespace": namespace}
    verdict = cluster.submit(*objects, template_as_pod)
    assert (verdict.returncode, verdict.stderr) == (0, "")

    make_secrets(cluster, namespace, values, tmp_path)
    cluster.helm("install", *release, on_loopback())
    pod = Pod(cluster, namespace, "rdmapulse", tmp_path / "pod")
    assert_starts(pod, TOKEN if "http" in values else None)


@pytest.mark.parametrize("zone", ["leaf-07", "1.10", None])
def test_a_pod_takes_its_zone_from_a_label_of_its_node(cluster, namespace, zone, tmp_path):
    label = "fabric.topograph.run/tier-0"
    flags = ["-n", namespace, f"--set=zoneLabel={label}", on_loopback()]
    cluster.helm("install", "rdmapulse", CHART, *flags)
    pod = Pod(cluster, namespace, "rdmapulse", tmp_path)
    cluster.create("v1", "Node", NODE, labels={label: zone} if zone else {})
    try:
        pod.read_zone(cluster, namespace)
    finally:
        cluster.kubectl("delete", "node", NODE)
    with pod.start() as daemon:
        daemon.until(lambda: pod.passes("startupProbe"))
        assert json.loads(pod.get("/api/v1/snapshot")[1])["zone"] == (zone or "")
    account = f"--as=system:serviceaccount:{namespace}:rdmapulse"
    may_list = attempt("kubectl", "auth", "can-i", "list", "nodes", account, env=cluster.env)
    assert may_list.stdout == "no\n"


def test_the_server_is_strict(cluster, namespace):
    flags = ["-n", namespace, "--set=podMonitor.enabled=true,prometheusRule.enabled=true"]
    objects = yaml.safe_load_all(cluster.helm("template", "rdmapulse", CHART, *flags))
    misspelt = [it | {"spec": it["spec"] | {"typo": 1}} for it in objects if "spec" in it]
    assert cluster.submit(*misspelt).stderr.count('unknown field "spec.typo"') == 5


def test_the_key_is_random_and_outlives_upgrades_and_the_release(cluster, namespace, tmp_path):
    def helm(command, *flags, release="rdmapulse"):
        cluster.helm(command, release, CHART, "-n", namespace, "--no-hooks", *flags)
        return cluster.secret(namespace, f"{release}-key")["key"]

    first = helm("install")
    assert re.fullmatch("[0-9a-f]{64}", first)
    assert helm("install", release="rdmapulse-other") != first
    assert helm("upgrade", "--set=config.peers.fanout=6") == first

    both = f"{first}\n{run(BINARY, 'keygen')}"
    patch = json.dumps({"stringData": {"key": both}})
    cluster.kubectl("-n", namespace, "patch", "secret", "rdmapulse-key", "-p", patch)
    assert helm("upgrade", on_loopback()) == both
    assert_starts(Pod(cluster, namespace, "rdmapulse", tmp_path))

    cluster.helm("uninstall", "rdmapulse", "-n", namespace)
    assert helm("install") == both
    assert helm("upgrade", "--set=key.existingSecret=rdmapulse-key") == both


@pytest.fixture
def gpu_operator(cluster):
    """Returns what makes a ClusterPolicy, and a GPU node for each of the given sets of labels."""

    def install(*nodes, **policy):
        cluster.create("nvidia.com/v1", "ClusterPolicy", "cluster-policy", **policy)
        cluster.create("v1", "Node", "no-gpu")
        for number, labels in enumerate(nodes):
            cluster.create("v1", "Node", f"gpu-{number}", labels=GPU_PRESENT | labels)

    yield install
    cluster.kubectl("delete", "clusterpolicies,nodes", "--all", "--wait=false")


def installed_pod(cluster, namespace):
    cluster.helm("upgrade", "--install", "--no-hooks", "rdmapulse", CHART, "-n", namespace)
    return cluster.read(namespace, "daemonset", "rdmapulse")["spec"]["template"]


def test_the_operators_client_label_is_selected_once_every_gpu_node_has_it(
    cluster, namespace, gpu_operator
):
    gpu_operator({CLIENT: "true"}, {})
    assert installed_pod(cluster, namespace)["spec"]["nodeSelector"] == GPU_PRESENT
    cluster.kubectl("label", "node", "gpu-1", f"{CLIENT}=paused-for-driver-upgrade")
    spec = installed_pod(cluster, namespace)["spec"]
    assert spec["nodeSelector"] == GPU_PRESENT | {CLIENT: "true"}
    assert spec["runtimeClassName"] == "nvidia"


def test_the_nri_plugin_is_asked_for_the_gpus_in_a_namespace_that_it_serves(
    cluster, namespace, gpu_operator
):
    variable = {"name": "NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES", "value": f"other,{namespace}"}
    gpu_operator(spec={"cdi": {"nriPluginEnabled": True}, "toolkit": {"env": [variable]}})
    pod = installed_pod(cluster, namespace)
    assert "runtimeClassName" not in pod["spec"]
    asked = pod["metadata"]["annotations"]["nvidia.cdi.k8s.io/container.rdmapulse"]
    assert asked == "management.nvidia.com/gpu=all"
    refused = cluster.try_helm("install", "rdmapulse", CHART, "-n", "default")
    assert refused.returncode != 0 and variable["name"] in refused.stderr, refused.stderr


def test_a_missing_runtime_class_fails_the_install(cluster, namespace):
    install = ["install", "rdmapulse", CHART, "-n", namespace, "--set=gpu.runtimeClassName=absent"]
    refused = cluster.try_helm(*install)
    assert refused.returncode != 0 and "no RuntimeClass absent" in refused.stderr, refused.stderr
    cluster.helm(*install, "--set=gpu.detect=false")


def test_the_plain_manifest_holds_no_key_and_works_as_its_header_says(cluster, tmp_path):
    manifest = ROOT / "deploy/kubernetes.yaml"
    cluster.kubectl("apply", "--validate=strict", "-f", manifest)
    assert cluster.kubectl("-n", "rdmapulse", "get", "secrets", "-o", "name") == ""
    command = re.search(r"rdmapulse keygen \| kubectl (.*)", manifest.read_text())[1]
    cluster.kubectl(*command.split(), input=run(BINARY, "keygen"))
    Pod(cluster, "rdmapulse", "rdmapulse", tmp_path).check()
