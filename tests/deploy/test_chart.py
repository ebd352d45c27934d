"""What the chart renders, and what it refuses."""

import json
import tomllib

import pytest
import yaml
from cluster import CHART
from support import ROOT, attempt, run

EXAMPLES = ROOT / "deploy/helm/examples"


def render(*flags, example=None, release="rdmapulse"):
    """The objects, by kind and name."""
    flags += ("-f", EXAMPLES / f"{example}.yaml") if example else ()
    objects = yaml.safe_load_all(run("helm", "template", release, CHART, "-n", "ops", *flags))
    return {f"{it['kind']}/{it['metadata']['name']}": it for it in objects}


def template_of(objects):
    return objects["DaemonSet/rdmapulse"]["spec"]["template"]


def container_of(objects):
    return template_of(objects)["spec"]["containers"][0]


def config_of(objects):
    return tomllib.loads(objects["ConfigMap/rdmapulse"]["data"]["rdmapulse.toml"])


def test_the_plain_manifest_is_current():
    made, kept = run(ROOT / "scripts/manifest"), (ROOT / "deploy/kubernetes.yaml").read_text()
    assert made == kept, "run: scripts/manifest >deploy/kubernetes.yaml"


def test_the_chart_passes_lint_and_has_the_version_of_the_crate():
    run("helm", "lint", "--strict", CHART)
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    assert chart["version"] == chart["appVersion"] == version


def test_the_manual_names_every_example_and_value():
    manual = (ROOT / "docs/guides/kubernetes.md").read_text()
    names = [it.name for it in EXAMPLES.iterdir()]
    names += [f"`{key}" for key in yaml.safe_load((CHART / "values.yaml").read_text())]
    assert [name for name in names if name not in manual] == []


def test_the_pod_has_ipc_lock_alone_and_sees_gpus_without_taking_them():
    container = container_of(render())
    context = container["securityContext"]
    assert context["capabilities"] == {"drop": ["ALL"], "add": ["IPC_LOCK"]}
    assert not context.get("privileged") and context["allowPrivilegeEscalation"] is False
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"} in container["env"]
    assert set(container["resources"]["limits"]) == {"memory", "rdma/rdma_shared_device_a"}
    opted_in = container_of(render(example="sys-admin"))["securityContext"]
    assert opted_in["capabilities"]["add"] == ["IPC_LOCK", "SYS_ADMIN"]


def test_peers_come_from_the_headless_service_whether_ready_or_not():
    objects = render("--set=network.controlPort=20000")
    service = objects["Service/rdmapulse"]["spec"]
    assert (service["clusterIP"], service["publishNotReadyAddresses"]) == ("None", True)
    assert service["selector"].items() <= template_of(objects)["metadata"]["labels"].items()
    assert template_of(objects)["spec"]["dnsPolicy"] == "ClusterFirstWithHostNet"
    assert config_of(objects)["peers"] == {"dns": "rdmapulse.ops.svc:20000"}
    assert config_of(objects)["metrics"] == {"detail": "fleet"}


def test_a_secondary_network_replaces_the_hosts():
    objects = render("--set=rdma.resources={a.test/vf,a.test/vf}", example="secondary-network")
    template = template_of(objects)
    assert "hostNetwork" not in template["spec"]
    assert template["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"] == "rail-a,rail-b"
    assert container_of(objects)["resources"]["limits"] == {"memory": "4Gi", "a.test/vf": 2}


def test_every_term_of_a_users_affinity_keeps_off_a_node_whose_driver_is_replaced():
    def terms(*flags):
        affinity = template_of(render(*flags))["spec"]["affinity"]["nodeAffinity"]
        return affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]

    (own,) = (term["matchExpressions"] for term in terms())
    assert {it["key"]: it["values"][0] for it in own if it["operator"] == "NotIn"} == {
        "network.nvidia.com/operator.mofed.wait": "true",
        "nvidia.com/gpu.deploy.client": "paused-for-driver-upgrade",
        "nvidia.com/gpu.deploy.device-plugin": "paused-for-driver-upgrade",
    }
    rack = {"key": "rack", "operator": "Exists"}
    name = {"key": "metadata.name", "operator": "In", "values": ["gpu-001"]}
    given = json.dumps([{"matchExpressions": [rack]}, {"matchFields": [name]}])
    key = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
    assert terms("--set-json", f"{key}={given}") == [
        {"matchExpressions": [rack, *own]},
        {"matchFields": [name], "matchExpressions": own},
    ]


def test_under_the_gpu_operator_a_pod_without_a_runtime_class_waits_for_the_toolkit():
    def first_steps(settings):
        spec = template_of(render(f"--set={settings}"))["spec"]
        return [it["name"] for it in spec.get("initContainers", [])]

    assert first_steps("gpu.operatorClient=true,gpu.runtimeClassName=") == ["wait-for-toolkit"]
    assert first_steps("gpu.runtimeClassName=") == []


def test_the_check_before_an_upgrade_has_the_new_config_and_is_no_peer():
    objects = render("--set=config.peers.fanuot=6")
    (job,) = (it for it in objects.values() if it["kind"] == "Job")
    assert job["metadata"]["annotations"]["helm.sh/hook"] == "pre-upgrade"
    pod = job["spec"]["template"]["metadata"]
    assert tomllib.loads(pod["annotations"]["rdmapulse.toml"]) == config_of(objects)
    assert not objects["Service/rdmapulse"]["spec"]["selector"].items() <= pod["labels"].items()


def test_without_gpus_nothing_of_nvidia_is_asked_for():
    objects = render("--set=tolerations=null", example="cpu-only")
    network_operator = "network.nvidia.com/operator.mofed.wait"
    assert "nvidia" not in json.dumps(objects).replace(network_operator, "").lower()
    assert config_of(objects)["gpu"] == {"engine": "cpu"}


def host_mounts(spec, container):
    """For each host path in the container, where it is and whether it is read-only."""
    paths = {it["name"]: it["hostPath"]["path"] for it in spec["volumes"] if "hostPath" in it}
    mounts = (it for it in container["volumeMounts"] if it["name"] in paths)
    return {paths[it["name"]]: (it["mountPath"], it.get("readOnly", False)) for it in mounts}


def test_the_daemon_only_reads_the_folder_that_the_example_loop_writes():
    objects = render("--set=loops.enabled=true")
    mounts = host_mounts(template_of(objects)["spec"], container_of(objects))
    loop = yaml.safe_load((ROOT / "deploy/loop-pod.yaml").read_text())["spec"]
    (folder,) = host_mounts(loop, loop["containers"][0])
    assert mounts[folder] == (config_of(objects)["loop_dir"], True)


def test_an_mps_client_gets_the_pipes_and_the_shared_memory_of_its_control_daemon():
    def client(*flags):
        objects = render("--set=gpu.mps.enabled=true", *flags)
        spec, container = template_of(objects)["spec"], container_of(objects)
        variables = {it["name"]: it.get("value") for it in container["env"]}
        mounts = host_mounts(spec, container).items()
        writable = {inside: path for path, (inside, read_only) in mounts if not read_only}
        pipes = writable[variables["CUDA_MPS_PIPE_DIRECTORY"]]
        return pipes, writable.get("/dev/shm"), spec.get("hostIPC", False)

    assert client() == ("/run/nvidia/mps/nvidia.com/gpu/pipe", "/run/nvidia/mps/shm", False)
    on_host = "--set=gpu.mps.hostIPC=true,gpu.mps.pipeHostPath=/tmp/nvidia-mps"
    assert client(on_host) == ("/tmp/nvidia-mps", None, True)


def test_the_config_keeps_its_types_and_a_change_restarts_the_pods(tmp_path):
    config = {
        "zone": 'a "b" <c>\\\n{{ d }} é',
        "dedicated": False,
        "bench": {"max_pings": 20_000_000, "max_load": 0},
        "gpu": {"budget": 0.0000005, "map": {"mlx5_0:1": 3, "b": "GPU-1"}, "exclude": []},
        "probes": [{"name": "a", "flow_labels": [1, 2]}, {"name": "b"}],
        "loops": [{"name": "a", "max_miss_run": 2}, {"name": "b", "objective": 0.5}],
    }
    (tmp_path / "values").write_text(yaml.safe_dump({"config": config, "loops": {"enabled": True}}))
    objects = render("-f", tmp_path / "values")
    written = {key: config_of(objects)[key] for key in config}
    assert json.dumps(written, sort_keys=True) == json.dumps(config, sort_keys=True)
    assert template_of(objects)["metadata"] != template_of(render())["metadata"]
    assert template_of(render()) == template_of(render())


def test_dashboards_arrive_unchanged_and_labels_keep_their_names():
    objects = render(example="monitoring")
    shipped = [it["data"] for name, it in objects.items() if "-dashboard-" in name]
    shipped = [json.loads(text) for data in shipped for text in data.values()]
    originals = [json.loads(it.read_text()) for it in (ROOT / "dashboards").glob("*.json")]
    assert originals
    assert {it["uid"]: it for it in shipped} == {it["uid"]: it for it in originals}
    (endpoint,) = objects["PodMonitor/rdmapulse"]["spec"]["podMetricsEndpoints"]
    assert endpoint["honorLabels"] and "metricRelabelings" not in endpoint


def test_the_longest_release_name_fits_a_service():
    (service,) = (it for it in render(release="1." + "a" * 51) if it.startswith("Service/"))
    assert service == "Service/rdmapulse-1-" + "a" * 51


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("netwrok.mode=host", "netwrok"),
        ("gpu.sysadmin=true", "sysadmin"),
        ("network.mode=overlay", "network/mode"),
        ("network.mode=secondary", "network.attachments is empty"),
        ("network.attachments={rail}", "set network.mode to secondary"),
        ("network.httpPort=18585", "are the same"),
        ("network.httpPort=80", "httpPort"),
        ("config.http.listen=0.0.0.0:1", "config/http/listen"),
        ("config.node=everyone", "config/node"),
        ("rdma.resources={hca}", "rdma/resources"),
        ("loops.hostPath=/dev", "loops/hostPath"),
        ("config.loops[0].name=mirror", "set loops.enabled"),
        ("gpu.enabled=false,gpu.mps.enabled=true", "set gpu.enabled too"),
    ],
)
def test_a_bad_value_is_named(setting, said):
    done = attempt("helm", "template", CHART, "--set", setting)
    assert done.returncode != 0 and said in done.stderr, done.stderr
