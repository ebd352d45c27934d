"""Three daemons, a Prometheus and an Alertmanager, on the shipped rules and routing sped up."""

import json
import os
import re
import socket
from contextlib import ExitStack
from pathlib import Path

import yaml
from servers import Alertmanager, Prometheus, Receiver, Server, eventually

from dashboards.generator import rules
from dashboards.generator.links import Addresses
from dashboards.generator.rules.model import Clock

ROOT = Path(__file__).parents[2]
BINARY = Path(os.environ.get("RDMAPULSE_TEST_BINARY", ROOT / "target/debug/rdmapulse")).absolute()
SPEED = 20
CLOCK = Clock(SPEED)
SCRAPE = 2

ODD = 'a"b\\n.(<script>'
ZONES = {"gpu-1": "rack1", "gpu-2": "rack2", ODD: ""}

# The objective is on a READ, which needs no thread at the far end, so a busy machine can judge it.
CONFIG = """
node = {node}
zone = "{zone}"
state_dir = "state"
loop_dir = "loops"
http.listen = "127.0.0.1:0"
control.listen = "{control}"
rdma.devices = ["emulated"]
gpu.engine = "cpu"
peers.static = {peers}
metrics = {{ detail = "{detail}", window = "5m" }}
baseline = {{ learn = "6s", window = "6s" }}
emulated = {{ {emulated} }}
background = {{ rate = 10, deadline = "1s", objective = "none" }}
probes = [
  {{ name = "read", op = "read", interval = "250ms", burst = 8, objective = 0.99, {limits} }},
  {{ name = "write-fetch-add", op = "write-fetch-add", objective = "none", {limits} }},
  {{ name = "two-writes", batch = 2, objective = "none", {limits} }},
  {{ name = "fetch-add", op = "fetch-add", objective = "none", {limits} }},
  {{ name = "write-16k", size = "16KiB", flow_labels = 2, objective = "none", {limits} }},
]
"""
LIMITS = 'deadline = "20ms", timeout = "20ms"'
TAIL = 'tail = "500ms", tail_share = 0.25'
"""Far past the timeout: on a busy machine, a ping that is only late reads as preempted."""


class Daemon(Server):
    LISTENING = r'"http":"(127\.0\.0\.1:\d+)"'
    READY = "/readyz"

    def __init__(self, directory, config, **settings):
        super().__init__(directory, [BINARY, "run", "--config=config.toml", "--log-format=json"])
        self.config, self.settings = config, settings
        self._write('firmware = "1"')

    def _write(self, emulated):
        text = self.config.format(emulated=emulated, limits=LIMITS, **self.settings)
        (self.directory / "config.toml").write_text(text)

    def is_connected(self):
        states = re.findall(r"^rdmapulse_pair_up{.*} (\d)$", self.request("/metrics"), re.MULTILINE)
        return set(states) == {"1"}

    def emulate(self, settings):
        self._write(settings)
        self.reload()


def routing(receiver):
    """The shipped config of Alertmanager, with a webhook on each receiver."""
    config = yaml.safe_load((ROOT / "deploy/prometheus/alertmanager.yml").read_text())
    for route in [config["route"], *config["route"]["routes"]]:
        waits = {"group_wait", "group_interval", "repeat_interval"} & route.keys()
        route |= {key: CLOCK(route[key]) for key in waits}
    for entry in config["receivers"]:
        entry["webhook_configs"] = [{"url": receiver.url}]
    return config


def reserve(stack):
    """A port that is bound and not listening, so that only its daemon can take it."""
    held = stack.enter_context(socket.socket())
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{held.getsockname()[1]}"


def is_of_loops(query):
    """Whether it needs a control loop or a paced probe, which a Stack does not have."""
    return bool(re.search("rdmapulse_loop_|miss_run", query["expr"]))


class Stack(ExitStack):
    """`bare` is a second Prometheus, which has no rules."""

    def start(self, directory, detail):
        self.detail = detail
        controls = {node: reserve(self) for node in ZONES}
        self.daemons = {
            node: self.enter_context(
                Daemon(
                    directory / f"node{index}",
                    CONFIG,
                    node=json.dumps(node),
                    zone=ZONES[node],
                    control=controls[node],
                    peers=json.dumps([it for other, it in controls.items() if other != node]),
                    detail=detail,
                )
            )
            for index, node in enumerate(ZONES)
        }
        for daemon in self.daemons.values():
            eventually("the mesh to form", daemon.is_connected)
        self.receiver = self.enter_context(Receiver())
        manager = Alertmanager(directory / "alertmanager", routing(self.receiver))
        self.alertmanager = self.enter_context(manager)
        (directory / "rules.yml").write_text(rules.text(Addresses(), SPEED))
        targets = [{"targets": [daemon.address for daemon in self.daemons.values()]}]
        scraping = {
            "global": {"scrape_interval": f"{SCRAPE}s"},
            "scrape_configs": [{"job_name": "any", "static_configs": targets}],
        }
        alerting = {
            "rule_files": [str(directory / "rules.yml")],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [manager.address]}]}]},
        }
        self.prometheus = self.enter_context(Prometheus(directory / "main", scraping | alerting))
        self.bare = self.enter_context(Prometheus(directory / "bare", scraping))
