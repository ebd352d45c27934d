"""The life of one release on a real kubelet. Each test starts where the one before it ended."""

import json
import os
import re
import urllib.parse

import pytest
import yaml
from release import HOST, IMAGE, NAMESPACE, NODE, NODE_ADDRESS, metric
from support import ROOT, Server, get

PEER_PORT = 9786


def test_the_pod_becomes_ready_and_finds_itself_through_its_service(release):
    release.cluster.create("v1", "Namespace", NAMESPACE)
    done = release.helm("install")
    assert done.returncode == 0, done.stderr
    release.ready_pod()
    slices = json.loads(release.kubectl("get", "endpointslices", "-o", "json"))["items"]
    assert [end["addresses"] for it in slices for end in it["endpoints"]] == [[NODE_ADDRESS]]
    release.until(lambda: metric("peer_source_up", source="dns") == 1)


def test_it_answers_a_peer_over_soft_roce_and_probes_it(release):
    settings = {
        "NODE": "other",
        "RDMA__DEVICES": "rxe1",
        "CONTROL__KEY_FILE": "/key/key",
        "CONTROL__LISTEN": "192.0.2.2:18586",
        "HTTP__LISTEN": f"0.0.0.0:{PEER_PORT}",
        "PEERS__STATIC": '["192.0.2.1:18585"]',
        "PROBES__0__BURST": "4",
        "PROBES__0__TIMEOUT": "500ms",
    }
    container = {
        "env": [{"name": f"RDMAPULSE_{key}", "value": it} for key, it in settings.items()],
        "resources": {"limits": {"rdma/rdma_shared_device_a": 1}},
        "volumeMounts": [{"name": "key", "mountPath": "/key"}],
    }
    key = {"name": "key", "secret": {"secretName": "rdmapulse-key"}}
    release.create_pod("peer", container, hostNetwork=True, volumes=[key])
    release.until(lambda: metric("rtt_seconds_count", PEER_PORT, peer=NODE, fabric="soft-roce"))
    release.until(lambda: metric("rtt_seconds_count", peer="other", fabric="soft-roce"))


def scrape_config(monitor, kubeconfig):
    """What the Prometheus Operator makes of a PodMonitor."""

    def keep(label, value):
        name = "__meta_kubernetes_pod_" + re.sub(r"\W", "_", label)
        return {"action": "keep", "source_labels": [name], "regex": value}

    (endpoint,) = monitor["podMetricsEndpoints"]
    rules = [keep(f"label_{key}", it) for key, it in monitor["selector"]["matchLabels"].items()]
    rules += [keep("container_port_name", endpoint["port"])]
    rules += [
        {re.sub("L", "_l", key): it for key, it in rule.items()} for rule in endpoint["relabelings"]
    ]
    return {
        "job_name": "rdmapulse",
        "scrape_interval": "10s",
        "honor_labels": endpoint["honorLabels"],
        "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": kubeconfig}],
        "relabel_configs": rules,
    }


def test_prometheus_discovers_and_scrapes_it(release, tmp_path):
    monitor = release.cluster.read(NAMESPACE, "podmonitor", "rdmapulse")["spec"]
    job = scrape_config(monitor, release.cluster.env["KUBECONFIG"])
    (tmp_path / "config").write_text(json.dumps({"scrape_configs": [job]}))
    flags = [f"--config.file={tmp_path}/config", f"--storage.tsdb.path={tmp_path}/data"]

    def query(text):
        status, answer = get(f"http://{HOST}:9090/api/v1/query?query={urllib.parse.quote(text)}")
        return status == 200 and [it["metric"] for it in json.loads(answer)["data"]["result"]]

    with Server(tmp_path / "log", "prometheus", *flags) as prometheus:
        up = 'rdmapulse_pair_up{probe!="background"}'
        (pair,) = prometheus.until(lambda: query(f"{up} == 1"))
        assert (pair["node"], pair["instance"], pair["peer"]) == (NODE, NODE, "other")
        assert [it["node"] for it in query("up")] == [NODE]


def test_it_reads_the_loop_of_a_pod_that_is_not_root(release):
    pod = yaml.safe_load((ROOT / "deploy/loop-pod.yaml").read_text())
    (share,), (loop,) = pod["spec"]["initContainers"], pod["spec"]["containers"]
    assert loop["securityContext"]["runAsUser"] != 0
    share["image"] = loop["image"] = IMAGE
    program = {"path": os.environ["RDMAPULSE_TEST_IMAGES"] + "/loop"}
    pod["spec"]["volumes"].append({"name": "program", "hostPath": program})
    loop["volumeMounts"].append({"name": "program", "mountPath": "/usr/local/bin/loop"})
    folder = release.kubectl("exec", release.ready_pod(), "--", "stat", "-c%a", "/run/rdmapulse")
    assert folder == "1777\n"
    release.kubectl("create", "-f", "-", input=json.dumps(pod))
    release.until(lambda: metric("loop_cycles_total", loop="mirror", result="met"))
    assert metric("loop_up", loop="mirror") == 1
    release.kubectl("delete", "pod", pod["metadata"]["name"], "--grace-period=1")
    release.until(lambda: metric("loop_up", loop="mirror") == 0)


def test_a_misspelt_key_fails_the_upgrade_and_stops_no_pod(release):
    pod = release.ready_pod()
    before = release.container(pod), release.cluster.read(NAMESPACE, "configmap", "rdmapulse")
    done = release.helm("upgrade", "--set=config.peers.fanuot=6")
    assert done.returncode != 0 and "unknown field `fanuot`" in done.stdout + done.stderr, done
    after = release.container(pod), release.cluster.read(NAMESPACE, "configmap", "rdmapulse")
    assert after == before


def test_a_running_pod_checks_a_config_as_the_plain_manifest_says(release):
    manifest = (ROOT / "deploy/kubernetes.yaml").read_text()
    command = re.search(r"kubectl -n rdmapulse (exec .*) <", manifest)[1].split()
    config = release.cluster.read(NAMESPACE, "configmap", "rdmapulse")["data"]["rdmapulse.toml"]
    assert "The config is valid" in release.kubectl(*command, input=config)
    with pytest.raises(AssertionError, match="unknown field `typo`"):
        release.kubectl(*command, input=f"typo = 1\n{config}")


def has_baseline():
    states = ("healthy", "regressed", "undecided")
    return any(metric("baseline_info", peer="other", state=it) for it in states)


def test_a_rolling_update_keeps_the_baselines(release):
    def upgrade():
        # The new pod could not learn a baseline in the time that the test waits.
        done = release.helm("upgrade", "--set=config.baseline.learn=7d")
        assert done.returncode == 0, done.stderr

    release.until(has_baseline)
    old = release.ready_pod()
    assert release.exit_code_after(upgrade) == 0
    release.ready_pod(other_than=old)
    release.until(lambda: metric("pair_up", peer="other") and has_baseline())


def test_it_follows_new_shared_memory_from_the_mps_pod(release):
    pod = release.ready_pod()
    replace = "cd mps && rmdir shm && mkdir shm && mount -t tmpfs shm shm && touch shm/new"
    release.run_in_nvidias_folder("mps", replace)
    release.until(lambda: (it := release.container(pod))["restartCount"] == 1 and it["ready"])
    assert release.container(pod)["lastState"]["terminated"]["exitCode"] == 0
    assert release.kubectl("exec", pod, "--", "ls", "/dev/shm") == "new\n"


@pytest.mark.parametrize(
    ("key", "during", "after"),
    [
        ("nvidia.com/gpu.deploy.client", "paused-for-driver-upgrade", "true"),
        ("nvidia.com/gpu.deploy.device-plugin", "paused-for-driver-upgrade", "true"),
        ("network.nvidia.com/operator.mofed.wait", "true", "false"),
    ],
)
def test_it_leaves_the_node_for_a_driver_upgrade_and_comes_back(release, key, during, after):
    def label(value):
        release.kubectl("label", "--overwrite", "node", NODE, f"{key}={value}")

    assert release.exit_code_after(lambda: label(during)) == 0
    release.until(lambda: not release.pods())
    label(after)
    release.ready_pod()


def test_with_the_nri_plugin_it_starts_only_after_nvidias_toolkit(release):
    def waiting():
        for pod in release.pods():
            states = {
                it["name"]: it["state"] for it in pod["status"].get("initContainerStatuses", [])
            }
            if "running" in states.get("wait-for-toolkit", {}):
                return pod["metadata"]["name"]
        return None

    done = release.helm("upgrade", "--set=gpu.nri=true")
    assert done.returncode == 0, done.stderr
    pod = release.until(waiting)
    release.run_in_nvidias_folder("validator", "touch validations/toolkit-ready")
    assert release.ready_pod() == pod


def test_an_uninstall_stops_it_cleanly(release):
    uninstall = ["uninstall", "rdmapulse", "-n", NAMESPACE]
    assert release.exit_code_after(lambda: release.cluster.helm(*uninstall)) == 0
    release.until(lambda: not release.pods())
