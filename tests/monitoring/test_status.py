"""`rdmapulse status` names the culprits that the rules name, on the rules' own scenarios."""

import json
import subprocess
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fleet import DEADLINE, METHOD, Pair
from scenarios import SCENARIOS, SLOWER_THAN_PEERS, alert
from stack import BINARY

WINDOW = 300
CASES = SCENARIOS | {f"slower: {name}": it for name, it in SLOWER_THAN_PEERS.items()}
PLACE = ("alertname", "node", "device", "port", "zone", "peer")


def snapshots(fleet, time):
    """What each host's /api/v1/snapshot holds at that time, from the series that it exports."""
    hosts = defaultdict(lambda: {"time": time, "ports": [], "pairs": {}})
    for name, labels, course in fleet.series():
        if (value := course.at(time)) is None or name == "up":
            continue
        host = hosts[labels["instance"]]
        host["node"] = labels["node"]
        if "peer" not in labels:
            continue
        names = {it: labels[it] for it in Pair._fields}
        usual = {"objective": fleet.objectives[labels["probe"]], "deadline_seconds": DEADLINE}
        empty = {"window": {}, "rtt_seconds": {"samples": WINDOW}}
        pair = host["pairs"].setdefault(tuple(names.values()), names | METHOD | usual | empty)
        if name == "rdmapulse_pair_up":
            pair["state"] = "up" if value else "down"
        elif name == "rdmapulse_slo_pings_total":
            pair["window"][labels["result"]] = round(value * WINDOW)
        elif name == "rdmapulse_rtt_window_seconds":
            pair["rtt_seconds"]["median" if labels["quantile"] == "0.5" else "p99"] = value
    return {name: it | {"pairs": list(it["pairs"].values())} for name, it in hosts.items()}


def status(fleet, minutes):
    served = snapshots(fleet, minutes * 60)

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
def test_it_names_what_the_rules_name(case):
    scenario = CASES[case]
    code, suspects = status(scenario.fleet(), scenario.minutes)
    found = [as_alert(it) for it in suspects]
    if case == "scattered pairs":
        # The rules send one alert for more than four pairs, and the command lists them.
        assert [it["alertname"] for it in found] == ["RdmapulseFastBurn"] * 6
    else:
        assert places(found) == places(scenario.alerts)
    assert code == (1 if scenario.alerts else 0)
