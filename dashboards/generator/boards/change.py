"""What changed?"""

from ..grafana import REAL, Json, changes, choice, chosen, dashboard, incidents, rules_gate
from ..panels import graph
from ..promql import PORT, RAIL, by, join, lines
from ..rollups import BASELINE, PENALTY, PLACEMENTS, REGRESSED
from ..tables import Column, table
from .common import (
    NOT_OF_BACKGROUND,
    PAIR_COLUMNS,
    RAIL_LEGEND,
    TO_PAIR,
    narrowing,
    percentile,
    top,
)

VARIABLES = ("probe", "zone", "node", "device", "port")
CHOSEN = join(REAL, chosen(*VARIABLES))
ANY_PROBE = join(REAL, chosen(*VARIABLES[1:]))
PORTS = join(REAL, chosen("node", "device", "port"))
NO_BASELINES = "No pair has a baseline yet"
LEARNT = "Empty while baselines are being learnt."


def _against_baseline() -> list[list[Json]]:
    ratios = f"rdmapulse_baseline_ratio{{{CHOSEN}}} > 0"
    columns = f"{PAIR_COLUMNS}, statistic"
    verdicts = f"rdmapulse_baseline_info{{{CHOSEN}}}"
    graphs = [
        graph(
            "Now against baseline",
            f"The pair that is furthest above its own baseline. 1 is unchanged. {LEARNT}",
            "none",
            {"{{statistic}}": BASELINE.at(CHOSEN, "statistic")},
            limits={"baseline": "vector(1)"},
            span=(0, 2),
        ),
        graph(
            "Regressed pairs",
            f"Slower than their baseline, until they recover or it is accepted. {LEARNT}",
            "none",
            {RAIL_LEGEND: REGRESSED.at(CHOSEN, RAIL)},
            span=(0, 4),
            stacked=True,
            empty=NO_BASELINES,
        ),
    ]
    tables = [
        table(
            "Furthest from baseline",
            f"Now over baseline. {LEARNT}",
            columns,
            {"ratio": Column(top(20, by("max", columns, ratios)), decimals=2)},
            empty=NO_BASELINES,
            styles=TO_PAIR,
        ),
        table(
            "Verdicts and suspects",
            "Suspects are what changed since the baseline. Not comparable is not healthy.",
            "state, suspects",
            {"pairs": Column(by("count", "state, suspects", verdicts))},
        ),
    ]
    return [graphs, tables]


def _against_earlier() -> list[Json]:
    return [
        graph(
            f"{name}: now against $ago ago",
            "Of all chosen pings, from histograms. A steady gap is a change; a shared shape is load. "
            + NOT_OF_BACKGROUND,
            "s",
            {"now": percentile(it, CHOSEN), "earlier": percentile(it, CHOSEN, ago="$ago")},
        )
        for name, it in (("Median", 0.5), ("p99", 0.99))
    ]


def _ordering() -> list[Json]:
    displaced = PLACEMENTS.at(join(ANY_PROBE, 'order="out_of_order"'), RAIL)
    return [
        graph(
            "Atomic penalty",
            "Round trips that an atomic waits behind a WRITE, on the worst pair. A step from 0 to "
            "1 suggests adaptive routing. Needs the write-fetch-add probe and the two beside it.",
            "none",
            {RAIL_LEGEND: PENALTY.at(ANY_PROBE, RAIL)},
            span=(0, 1),
            empty="No probe measures it",
        ),
        graph(
            "Out-of-order placement",
            "The share of large WRITEs whose pieces overtook each other. Above 0 is proof; 0 is "
            "only not seen. Needs a write probe larger than the MTU.",
            "percentunit",
            {RAIL_LEGEND: lines(displaced, "/", PLACEMENTS.at(ANY_PROBE, RAIL))},
            span=(0, 0.01),
            empty="No probe measures it",
        ),
    ]


def _environment() -> list[Json]:
    changed = f"rdmapulse_environment_last_change_timestamp_seconds{{{PORTS}}}"
    latest = "1000 * " + by("max", f"{PORT}, change", changed)
    versions = "nic_model, firmware, driver, kernel"
    return [
        table(
            "Latest changes",
            "The last change that each port saw in its own environment, newest first.",
            f"{PORT}, change",
            {"when": Column(top(50, latest), "dateTimeFromNow")},
            empty="No port has seen a change",
        ),
        table(
            "Versions in use",
            "More than one row for a NIC model is a rollout, or a node that missed one.",
            versions,
            {"ports": Column(by("count", versions, f"rdmapulse_environment_info{{{PORTS}}}"))},
        ),
    ]


def board() -> Json:
    ago = choice("ago", "Compare with", ["7d", "1d", "1h"], "How long ago the other line was.")
    rows = [*_against_baseline(), _environment(), _against_earlier(), _ordering()]
    return dashboard(
        "change",
        "Is it slower than it was, and what changed?",
        [*narrowing(*VARIABLES), ago, rules_gate("zone", "node")],
        [changes(PORTS), incidents(PORTS)],
        [(8, row) for row in rows],
    )
