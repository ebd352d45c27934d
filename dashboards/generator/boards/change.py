"""What changed?"""

from ..grafana import REAL, Json, changes, choice, chosen, dashboard, rules_gate
from ..panels import graph, table
from ..promql import PORT, RAIL, by, join, lines
from ..rollups import BASELINE, PENALTY, PLACEMENTS, REGRESSED
from .common import PAIR_COLUMNS, RAIL_LEGEND, narrowing, percentile, top

VARIABLES = ("probe", "zone", "node", "device", "port")
CHOSEN = join(REAL, chosen(*VARIABLES))
ANY_PROBE = join(REAL, chosen(*VARIABLES[1:]))
PORTS = join(REAL, chosen("node", "device", "port"))
LEARNT = "Empty while baselines are being learnt."


def _against_baseline() -> list[list[Json]]:
    ratios = f"rdmapulse_baseline_ratio{{{CHOSEN}}} > 0"
    columns = f"{PAIR_COLUMNS}, statistic"
    graphs = [
        graph(
            "Now against baseline",
            f"The pair that is furthest above its own baseline. 1 is unchanged. {LEARNT}",
            "none",
            {"{{statistic}}": BASELINE.at(CHOSEN, "statistic"), "baseline": "vector(1)"},
        ),
        graph(
            "Regressed pairs",
            f"Slower than their baseline, until they recover or it is accepted. {LEARNT}",
            "none",
            {RAIL_LEGEND: REGRESSED.at(CHOSEN, RAIL)},
            stacked=True,
        ),
    ]
    tables = [
        table(
            "Furthest from baseline",
            f"Now over baseline. Click a value to open the pair. {LEARNT}",
            "none",
            top(20, by("max", columns, ratios)),
            columns,
            "ratio",
            to_pair=True,
        ),
        table(
            "Verdicts and suspects",
            "Suspects are what changed since the baseline. Not comparable is not healthy.",
            "none",
            by("count", "state, suspects", f"rdmapulse_baseline_info{{{CHOSEN}}}"),
            "state, suspects",
            "pairs",
        ),
    ]
    return [graphs, tables]


def _against_earlier() -> list[Json]:
    return [
        graph(
            f"{name}: now against $ago ago",
            "Of all chosen pings, from histograms. A steady gap is a change; a shared shape is load.",
            "s",
            {"now": percentile(it, CHOSEN), "$ago ago": percentile(it, CHOSEN, ago="$ago")},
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
        ),
        graph(
            "Out-of-order placement",
            "The share of large WRITEs whose pieces overtook each other. Above 0 is proof; 0 is "
            "only not seen. Needs a write probe larger than the MTU.",
            "percentunit",
            {RAIL_LEGEND: lines(displaced, "/", PLACEMENTS.at(ANY_PROBE, RAIL))},
        ),
    ]


def _environment() -> list[Json]:
    changed = f"rdmapulse_environment_last_change_timestamp_seconds{{{PORTS}}}"
    versions = "nic_model, firmware, driver, kernel"
    return [
        table(
            "Latest changes",
            "The last change that each port saw in its own environment, newest first.",
            "dateTimeFromNow",
            top(50, "1000 * " + by("max", f"{PORT}, change", changed)),
            f"{PORT}, change",
            "when",
        ),
        table(
            "Versions in use",
            "More than one row for a NIC model is a rollout, or a node that missed one.",
            "none",
            by("count", versions, f"rdmapulse_environment_info{{{PORTS}}}"),
            versions,
            "ports",
        ),
    ]


def board() -> Json:
    ago = choice("ago", "Compare with", ["7d", "1d", "1h"], "How long ago the other line was.")
    return dashboard(
        "change",
        "Change",
        "Is it slower than it was, and what changed?",
        [*narrowing(*VARIABLES), ago, rules_gate("zone", "node")],
        changes(PORTS),
        [*_against_baseline(), _against_earlier(), _ordering(), _environment()],
    )
