"""Where is it?"""

from ..grafana import REAL, Json, changes, chosen, dashboard, incidents, rules_gate, section
from ..panels import RED_FROM_ONE, graph, stat
from ..promql import PAIR, PORT, RAIL, by, default, either, join, lines, nest
from ..rollups import DEADLINE, NIC_EVENTS, PAUSED, UP
from ..subjects import JUDGED, PAIRS
from ..tables import DOWN, NEAR_DEADLINE, Column, matrix, table
from . import alerts
from .common import (
    NOT_OF_BACKGROUND,
    RAIL_LEGEND,
    narrowing,
    pairs_down,
    percentile,
    share,
    window_p99,
)

PORTS = join(REAL, chosen("node", "device", "port"))
PROBED = join(PORTS, chosen("probe", "zone"))
CHOSEN = join(PROBED, chosen("peer_zone"))
NODES = by("group", "node", f"rdmapulse_port_state{{{PORTS}}} @ end()")
WORST = (
    "Each cell is the p99 of its worst pair as a share of the deadline: "
    f"orange from {NEAR_DEADLINE:.0%}, and red from 100%."
)
FITTING = 16
"""The columns of a matrix that fit on a laptop's screen."""
ALL_ZONES = "It covers every zone."


def _headline() -> list[Json]:
    nodes = f"count({NODES})"
    return [
        *alerts.counts(),
        stat("Nodes", f"Daemons that are scraped. {ALL_ZONES}", "none", nodes, empty="None"),
        stat("Pairs up", "Connected, with the path proven.", "none", UP.at(PROBED)),
        stat(
            "Pairs down",
            "Not connected, and not paused.",
            "none",
            pairs_down(PROBED),
            RED_FROM_ONE,
        ),
        stat("Pairs paused", "Either end is paused or restarting.", "none", PAUSED.at(PROBED)),
    ]


def _ports() -> Json:
    unready = f'rdmapulse_port_state{{{PORTS}, state!="ready"}} == 1'
    return table(
        "Ports that are not ready",
        f"They probe nothing and answer nobody. The node's status says why. {ALL_ZONES}",
        f"{PORT}, state",
        {"ports": Column(by("count", f"{PORT}, state", unready))},
        empty="No port is failed, paused or starting",
        ascending="state",
    )


def _engines() -> Json:
    engines = "engine, memory, fabric"
    return table(
        "Engines in use",
        f"Only the gpu engine times what a GPU sees with no CPU on the path. {ALL_ZONES}",
        engines,
        {"ports": Column(by("count", engines, f"rdmapulse_environment_info{{{PORTS}}}"))},
    )


def _worst(labels: str) -> str:
    """A pair that is down outranks any that is slow."""
    down = lines(
        f"rdmapulse_pair_up{{{CHOSEN}}} == 0",
        f"unless on ({PAIR}) rdmapulse_pair_paused{{{CHOSEN}}} == 1",
    )
    slow = PAIRS.over_deadline(window_p99(CHOSEN), PROBED)
    return either(f"{DOWN:.0f} * {by('group', labels, down)}", by("max", labels, slow))


def _by_zone() -> Json:
    zones = _worst("zone, peer_zone")
    for label in ("zone", "peer_zone"):
        zones = default(zones, label, "(no zone)")
    return matrix(
        "p99 against the deadline, by zone: $device",
        f"{WORST} A red row and column is a bad zone; a red matrix is a bad rail.",
        by("max", "zone, peer_zone", zones),
        "zone",
        "peer_zone",
    ) | {"repeat": "device", "repeatDirection": "h", "maxPerRow": 2}


def _by_node() -> Json:
    """The whole matrix of a large fleet is mostly blank, with its red cells out of sight."""
    peers = by("count", "", by("group", "peer", f"rdmapulse_pair_up{{{CHOSEN}}}"))
    cells = f"scalar({FITTING**2} * group({peers} <= {FITTING}) or vector({FITTING}))"
    return matrix(
        "p99 as a share of the deadline, node by peer",
        f"{WORST} A red row and column is a bad node. With over {FITTING} peers, only the "
        f"{FITTING} worst cells are shown: choose some nodes to see all of theirs.",
        nest("topk", lines(f"{cells},", _worst("node, peer"))),
        "node",
        "peer",
    )


def _cost() -> list[Json]:
    def of_nodes(operator: str, series: str) -> str:
        return by(operator, "", lines(by("max", "node", series), f"and on (node) {NODES}"))

    def spread(series: str) -> dict[str, str]:
        return {"most": of_nodes("max", series), "mean": of_nodes("avg", series)}

    busy = of_nodes("max", "rate(rdmapulse_gpu_busy_seconds_total[$__rate_interval])")
    panels = [
        graph(
            "The daemon's GPU time",
            f"The share that it takes from a tenant. At the budget, coverage falls. {ALL_ZONES}",
            "percentunit",
            {"busiest GPU": busy},
            limits={"budget": of_nodes("max", "rdmapulse_gpu_budget_ratio")},
        ),
        graph(
            "The daemon's CPU time",
            f"Of one core, for each daemon. {ALL_ZONES}",
            "percentunit",
            spread("rate(rdmapulse_process_cpu_seconds_total[$__rate_interval])"),
        ),
        graph(
            "The daemon's memory",
            f"Resident, for each daemon. It should be flat. {ALL_ZONES}",
            "bytes",
            spread("rdmapulse_process_resident_bytes"),
        ),
    ]
    return [panel | {"maxDataPoints": 60} for panel in panels]


def board() -> Json:
    rails = [
        graph(
            "p99 by rail",
            "Of all pings that the chosen nodes start, from histograms. Rails should agree. "
            + NOT_OF_BACKGROUND,
            "s",
            {RAIL_LEGEND: percentile(0.99, PROBED, RAIL)},
            limits={"deadline": DEADLINE.at(PROBED)},
            log=True,
        ),
        graph(
            "Coverage by rail",
            "The share of scheduled pings that were judged. A low one hides misses.",
            "percentunit",
            {RAIL_LEGEND: share(PROBED, JUDGED, labels=RAIL)},
            most=1,
        ),
        graph(
            "NIC events",
            f"The NICs' own counters, for all traffic. Compare their onset with p99. {ALL_ZONES}",
            "cps",
            {"{{kind}}": NIC_EVENTS.at(PORTS, "kind")},
            span=(0, 1),
            apart="transmit_wait",
        ),
    ]
    variables = narrowing("probe", "zone", "node", "device", "port", "peer_zone")
    return dashboard(
        "fleet",
        "Which zone, rail or node is slow, and what does the daemon cost?",
        [*variables, rules_gate("zone", "node")],
        [changes(PORTS), incidents(PORTS)],
        [
            (3, _headline()),
            (6, [alerts.firing()]),
            (6, [alerts.suspects(), _ports()]),
            (7, [_by_zone()]),
            (8, rails),
            (14, [_by_node()]),
            section("The daemon itself"),
            (7, _cost()),
            (5, [_engines()]),
        ],
    )
