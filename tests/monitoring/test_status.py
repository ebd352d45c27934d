"""`rdmapulse status` names the culprits that the rules name, on the rules' own scenarios."""

import copy
import json
import subprocess
import threading
from collections import defaultdict
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fleet import DEADLINE, METHOD, Pair
from scenarios import SCENARIOS, SLOWER_THAN_PEERS, alert
from servers import eventually
from stack import BINARY, Daemon, reserve

WINDOW = 300
CASES = SCENARIOS | {f"slower: {name}": it for name, it in SLOWER_THAN_PEERS.items()}
PLACE = ("alertname", "node", "device", "port", "zone", "peer")
ALONE = """
http.listen = "127.0.0.1:0"
control.listen = "127.0.0.1:0"
state_dir = "state"
loop_dir = "loops"
rdma.devices = ["emulated"]
gpu.engine = "cpu"
peers.static = ["{peer}"]
background.rate = 0
"""


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A real snapshot, with one pair that has never connected."""
    with ExitStack() as stack:
        directory = tmp_path_factory.mktemp("status") / "node"
        daemon = stack.enter_context(Daemon(directory, ALONE, peer=reserve(stack)))
        eventually("a pair", lambda: json.loads(daemon.request("/api/v1/snapshot"))["pairs"])
        return json.loads(daemon.request("/api/v1/snapshot"))


def health(pair):
    """The scenarios are far enough from their objectives for a plain ratio to stand for the judge."""
    met, missed = pair["window"]["met"], pair["window"]["missed"]
    if pair["state"] == "down":
        return "down"
    if missed > 14.4 * (1 - (pair["objective"] or 0)) * (met + missed):
        return "missing"
    return "doubtful" if missed > (1 - (pair["objective"] or 0)) * (met + missed) else "ok"


def snapshots(real, fleet, time):
    """What each host's /api/v1/snapshot holds at that time, from the series that it exports."""
    hosts = defaultdict(lambda: real | {"time": time, "ports": [], "events": [], "pairs": {}})
    for name, labels, course in fleet.series():
        if (value := course.at(time)) is None or name == "up":
            continue
        host = hosts[labels["instance"]]
        host["node"] = host["member"] = host["instance"] = labels["node"]
        if name == "rdmapulse_loopback_idle_median_seconds":
            port = real["ports"][0] | {"device": labels["device"], "port": int(labels["port"])}
            idle = {"median_seconds": value, "conditions": labels["conditions"]}
            host["ports"].append(port | {"idle_loopback": idle, "state": "ready"})
        if "peer" not in labels:
            continue
        names = {it: labels[it] for it in Pair._fields}
        if (key := tuple(names.values())) not in host["pairs"]:
            usual = {"objective": fleet.objectives[labels["probe"]], "deadline_seconds": DEADLINE}
            quiet = {"last_error": None, "concerns": [], "missing_since": None}
            host["pairs"][key] = copy.deepcopy(real["pairs"][0]) | names | METHOD | usual | quiet
            host["pairs"][key]["window"] = {"met": 0, "missed": 0, "unjudged": 0}
            host["pairs"][key]["rtt_seconds"]["samples"] = WINDOW
        pair = host["pairs"][key]
        if name == "rdmapulse_pair_up":
            pair["state"] = "up" if value else "down"
        elif name == "rdmapulse_pair_conditions_info":
            pair["conditions"] = labels["conditions"]
            pair["follows_load"] = labels["follows_load"] == "true"
        elif name == "rdmapulse_slo_pings_total":
            pair["window"][labels["result"]] = round(value * WINDOW)
        elif name == "rdmapulse_rtt_window_seconds":
            pair["rtt_seconds"]["median" if labels["quantile"] == "0.5" else "p99"] = value
    for host in hosts.values():
        host["pairs"] = [pair | {"health": health(pair)} for pair in host["pairs"].values()]
    return hosts


def status(real, fleet, minutes):
    served = snapshots(real, fleet, minutes * 60)

    class Hosts(BaseHTTPRequestHandler):
        def do_GET(self):
            snapshot = served.get(self.path.split("/")[1])
            self.send_response(200 if snapshot else 502)
            self.end_headers()
            self.wfile.write(json.dumps(snapshot).encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Hosts) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        hosts = f"http://127.0.0.1:{server.server_port}/host[0-{fleet.nodes - 1}]"
        ran = subprocess.run(
            [BINARY, "status", "--json", hosts], check=False, capture_output=True, text=True
        )
        server.shutdown()
    return ran.returncode, json.loads(ran.stdout)["suspects"]


def as_alert(suspect):
    if suspect["symptom"] == "slower":
        name = "SlowerThanPeers"
    elif suspect["kind"] == "pair":
        name = "PairDown" if suspect["symptom"] == "down" else "FastBurn"
    elif suspect["kind"] == "daemons":
        name = "DaemonsMissing"
    else:
        name = suspect["kind"].title() + "Failing"
    return alert(name) | suspect


def places(alerts):
    """A pair's alert has the zones of its ends as well, which do not say where it is."""
    without_zones = (it | {"zone": ""} if "peer" in it else it for it in alerts)
    return sorted([it.get(label, "") for label in PLACE] for it in without_zones)


@pytest.mark.parametrize("case", CASES)
def test_it_names_what_the_rules_name(real, case):
    scenario = CASES[case]
    code, suspects = status(real, scenario.fleet(), scenario.minutes)
    found = [as_alert(it) for it in suspects]
    if case == "scattered pairs":
        # The rules send one alert for more than four pairs, and the command lists them.
        assert [it["alertname"] for it in found] == ["RdmapulseFastBurn"] * 6
    else:
        assert places(found) == places(scenario.alerts)
    assert code == (1 if scenario.alerts else 0)
