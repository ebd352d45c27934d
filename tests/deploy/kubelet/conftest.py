"""A cluster of one node. The control plane runs on this host, and the node in the Soft-RoCE guest.

scripts/test-kubelet gives the tests a network namespace of their own, with a tap to the guest.
"""

import contextlib
import os
import signal
import sys
from pathlib import Path

import pytest
from cluster import start
from release import HOST, NAMESPACE, NODE, NODE_ADDRESS, Release
from support import ROOT, Server, attempt

CONTROLLERS = "daemonset,job,endpointslice,serviceaccount,garbagecollector"


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with start(folder, HOST) as cluster, contextlib.ExitStack() as servers:

        def serve(name, *command, **options):
            return servers.enter_context(Server(folder / f"{name}.log", *command, **options))

        kubeconfig = cluster.env["KUBECONFIG"]
        common = [f"--kubeconfig={kubeconfig}", "--secure-port=0", "--leader-elect=false"]
        serve("controllers", "kube-controller-manager", *common, f"--controllers={CONTROLLERS}")
        serve("scheduler", "kube-scheduler", *common)
        # It stands in for CoreDNS, with the record that the headless Service would get.
        record = f"--host-record=rdmapulse.{NAMESPACE}.svc.cluster.local,{NODE_ADDRESS}"
        only_that = ["--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"]
        serve("dns", "dnsmasq", "--no-daemon", *only_that, f"--listen-address={HOST}", record)

        script, images = Path(__file__).with_name("node.sh"), os.environ["RDMAPULSE_TEST_IMAGES"]
        guest = {"SOFT_ROCE_TAP": "tap0", "SOFT_ROCE_MEMORY": "3072", "SOFT_ROCE_TIMEOUT": "3600"}
        node = serve(
            "node",
            *(ROOT / "scripts/soft-roce", script, images, kubeconfig, sys.executable),
            env=os.environ | guest,
            stop_signal=signal.SIGTERM,
            patience=600,
        )
        show = ["kubectl", "get", "node", NODE, "-o=jsonpath={.status.allocatable}"]
        node.until(lambda: '_a":"8"' in attempt(*show, env=cluster.env).stdout, pause=3)
        yield Release(cluster, node, folder)
