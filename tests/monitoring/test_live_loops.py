"""A real control loop, a paced probe and a port that cannot be used, on the rules sped up.

The tests share their servers and run in order.
"""

import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest
from loops import loop, runs
from scenarios import LINK
from servers import Prometheus, eventually
from stack import ROOT, TAIL, Daemon, is_of_loops, reserve
from viewer import BOARDS, View, numbers

from dashboards.generator import rules
from dashboards.generator.links import Addresses

SPEED = 30
CONFIG = """
node = "{node}"
state_dir = "state"
loop_dir = "loops"
http.listen = "127.0.0.1:0"
control.listen = "{control}"
rdma = {{ devices = {devices}, wait_for_devices = true }}
gpu.engine = "cpu"
peers.static = {peers}
baseline = {{ learn = "6s", window = "6s" }}
emulated = {{ {emulated} }}
background.rate = 0
loops = {loops}
[[probes]]
name = "paced"
op = "read"
pace = "1ms"
burst = 8
max_miss_run = 0
objective = "none"
deadline = "20ms"
timeout = "20ms"
"""
SERVO = '[{ name = "servo", deadline = "1s", max_miss_run = 1500, stopped_after = "10s" }]'
"""The example's period is 1 ms, so no stall of a busy machine makes a run over this limit."""


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    home = tmp_path_factory.mktemp("loops")
    build = ["cc", "-O2", "-Iinclude", "examples/loop.c", "-o", home / "loop"]
    subprocess.run(build, cwd=ROOT, check=True)
    with ExitStack() as stack:
        near, far = reserve(stack), reserve(stack)

        def start(node, **settings):
            settings = {
                key: json.dumps(it) if isinstance(it, list) else it for key, it in settings.items()
            }
            return stack.enter_context(Daemon(home / node, CONFIG, node=node, **settings))

        peer = start("b", control=far, devices=["emulated", "absent_0"], peers=[], loops=[])
        (home / "a/loops").mkdir(parents=True)
        environment = os.environ | {"RDMAPULSE_LOOP_DIR": str(home / "a/loops")}
        program = stack.enter_context(
            subprocess.Popen([home / "loop", "servo", "900"], env=environment)
        )
        stack.callback(program.kill)
        daemon = start("a", control=near, devices=["emulated"], peers=[far], loops=SERVO)
        (home / "rules.yml").write_text(rules.text(Addresses(), SPEED))
        targets = [{"targets": [daemon.address, peer.address]}]
        config = {
            "global": {"scrape_interval": "1s"},
            "scrape_configs": [{"job_name": "any", "static_configs": targets}],
            "rule_files": [str(home / "rules.yml")],
        }
        prometheus = stack.enter_context(Prometheus(home / "prometheus", config))
        eventually("a baseline", partial(prometheus.labels, "rdmapulse_loop_baseline_ratio"))
        yield SimpleNamespace(daemon=daemon, program=program, prometheus=prometheus)


def fired(live, name):
    """The labels of that alert, if it has ever fired."""
    alerts = f'max_over_time(ALERTS{{alertname="Rdmapulse{name}", alertstate="firing"}}[1h])'
    return live.prometheus.labels(f"group without (alertname, alertstate, severity) ({alerts})")


def test_one_stall_of_the_loop_raises_an_alert(live):
    assert fired(live, "LoopMissRun") == []
    live.program.send_signal(signal.SIGSTOP)
    time.sleep(3)
    live.program.send_signal(signal.SIGCONT)
    alerts = eventually("the alert", partial(fired, live, "LoopMissRun"))
    assert alerts == [{"node": "a", "loop": "servo"}]


def test_a_run_of_a_paced_probe_raises_an_alert(live):
    live.daemon.emulate(TAIL)
    (alert,) = eventually("the alert", partial(fired, live, "MissRun"))
    assert (alert["node"], alert["peer"], alert["probe"]) == ("a", "b", "paced")


def test_a_port_that_cannot_be_used_raises_a_warning(live):
    alerts = eventually("the alert", partial(fired, live, "PortFailed"))
    assert alerts == [{"node": "b", "device": "absent_0", "port": "1"}]


def test_the_synthetic_series_have_the_labels_of_the_real_ones(live):
    scraped = {"probe": "paced", "job": "any", "instance": "any"}
    for name, labels, _ in [*loop(), *runs("rdmapulse_", LINK | scraped)]:
        found = set(live.prometheus.api("labels", **{"match[]": name}))
        optional = {"__name__", "suspects", "zone", "peer_zone", "gpu", "mps"}
        assert found - optional == labels.keys() - optional, name


def test_every_query_of_loops_and_runs_returns_data(live):
    def empty():
        view = View(live.prometheus, BOARDS["rdmapulse-slo"], time.time(), 300, 30, hide="nothing")
        return [
            (panel["title"], target["refId"])
            for panel, _ in view.panels()
            for target in panel["targets"]
            if is_of_loops(target) and not numbers(view.run(target))
        ]

    # The table of runs looks once a minute.
    eventually("data", lambda: {title for title, _ in empty()} <= {"Runs over the limit"}, 60)
    assert set(empty()) <= {("Runs over the limit", "C")}


def test_a_loop_that_is_killed_is_down(live):
    assert fired(live, "LoopDown") == []
    live.program.kill()
    alerts = eventually("the alert", partial(fired, live, "LoopDown"))
    assert alerts == [{"node": "a", "loop": "servo"}]
