"""Where is it?"""

from ..grafana import REAL, Json, changes, chosen, dashboard, rules_gate
from ..panels import RED_FROM_ONE, graph, matrix, stat, table
from ..promql import RAIL, by, default, join, lines
from ..rollups import NIC_EVENTS, PAUSED, UP
from ..rules.blame import AT, BLAME
from .common import (
    JUDGED,
    NEEDS_RULES,
    RAIL_LEGEND,
    narrowing,
    pairs_down,
    percentile,
    share,
    top,
    window_p99,
)

RAILS = join(REAL, chosen("device", "port"))
PROBED = join(RAILS, chosen("probe", "zone"))
PAIRS = join(PROBED, chosen("peer_zone"))
NODES = by("group", "node", f"rdmapulse_port_state{{{RAILS}}} @ end()")
WORST = "Each cell is the p99 of its worst pair: a maximum, not a percentile of the group."
ALL_ZONES = "It covers every zone."


def _headline() -> list[Json]:
    return [
        stat("Nodes", f"Daemons that are scraped. {ALL_ZONES}", "none", f"count({NODES})"),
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


def _inventory() -> list[Json]:
    engines = "engine, memory, fabric"
    return [
        table(
            "Suspects",
            f"What best explains the pairs that fail now, on any probe. {NEEDS_RULES}",
            "none",
            by("count", f"kind, {AT}", f"{BLAME}{{{RAILS}}}"),
            f"kind, {AT}",
            "failing pairs",
            empty="-",
        ),
        table(
            "Engines in use",
            f"Only the gpu engine times what a GPU sees with no CPU on the path. {ALL_ZONES}",
            "none",
            by("count", engines, f"rdmapulse_environment_info{{{RAILS}}}"),
            engines,
            "ports",
        ),
    ]


def _matrices() -> list[list[Json]]:
    zones = window_p99(PAIRS, "zone, peer_zone")
    for label in ("zone", "peer_zone"):
        zones = default(zones, label, "(no zone)")
    by_zone = matrix(
        "Worst pair's p99, zone by zone: $device",
        f"{WORST} A red row and column is a bad zone; a red matrix is a bad rail.",
        zones,
        "zone",
        "peer_zone",
    )
    by_node = matrix(
        "Worst pair's p99, node by peer",
        f"{WORST} The 128 slowest are shown: choose a zone, a peer zone and a rail to see all.",
        top(128, window_p99(PAIRS, "node, peer")),
        "node",
        "peer",
    )
    return [[by_zone | {"repeat": "device", "repeatDirection": "h", "maxPerRow": 2}], [by_node]]


def _cost() -> list[Json]:
    def of_nodes(operator: str, series: str) -> str:
        return by(operator, "", lines(by("max", "node", series), f"and on (node) {NODES}"))

    def spread(series: str) -> dict[str, str]:
        return {"most": of_nodes("max", series), "mean": of_nodes("avg", series)}

    gpu = {
        "busiest GPU": of_nodes("max", "rate(rdmapulse_gpu_busy_seconds_total[$__rate_interval])"),
        "budget": of_nodes("max", "rdmapulse_gpu_budget_ratio"),
    }
    panels = [
        graph(
            "The probe's GPU time",
            f"The share that it takes from a tenant. At the budget, coverage falls. {ALL_ZONES}",
            "percentunit",
            gpu,
        ),
        graph(
            "The probe's CPU time",
            f"Of one core, for each daemon. {ALL_ZONES}",
            "percentunit",
            spread("rate(rdmapulse_process_cpu_seconds_total[$__rate_interval])"),
        ),
        graph(
            "The probe's memory",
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
            "Of all pings that the chosen zones start, from histograms. Rails should agree.",
            "s",
            {RAIL_LEGEND: percentile(0.99, PROBED, RAIL)},
            log=True,
        ),
        graph(
            "Coverage by rail",
            "The share of scheduled pings that were judged. A low one hides misses.",
            "percentunit",
            {RAIL_LEGEND: share(PROBED, JUDGED, labels=RAIL)},
        ),
        graph(
            "NIC events",
            f"The NICs' own counters, for all traffic. Compare their onset with p99. {ALL_ZONES}",
            "cps",
            {"{{kind}}": NIC_EVENTS.at(RAILS, "kind")},
            apart="transmit_wait",
        ),
    ]
    return dashboard(
        "fleet",
        "Fleet",
        "Which zone, rail or node is slow, and what does the probe cost?",
        [*narrowing("probe", "device", "port", "zone", "peer_zone"), rules_gate("zone")],
        changes(RAILS),
        [_headline(), _inventory(), rails, *_matrices(), _cost()],
    )
