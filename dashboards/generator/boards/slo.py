"""Are we missing deadlines, and since when?"""

from ..grafana import REAL, Json, changes, chosen, dashboard, rules_gate
from ..panels import RED_FROM_ONE, graph, heat_map, stat, table
from ..promql import by, join, lines, nest
from ..rollups import BUCKETS, DEADLINE, JITTER, OBJECTIVE
from ..rules.slo import PAGE_BURN
from .common import (
    JUDGED,
    MET,
    MISSED,
    PAIR_COLUMNS,
    QUANTILES,
    narrowing,
    pairs_down,
    percentile,
    share,
    top,
    window_p99,
)

VARIABLES = ("probe", "zone", "node", "device", "port")
CHOSEN = join(REAL, chosen(*VARIABLES))
NO_OBJECTIVE = "Empty if the probe has no objective."


def _burn(window: str) -> str:
    missed = nest("", share(CHOSEN, MISSED, JUDGED, window=window))
    return lines(missed, "/", f"(1 - {OBJECTIVE.at(CHOSEN)})")


def _headline() -> list[Json]:
    return [
        stat(
            "Attainment",
            "The share of judged pings that met the deadline, over the time range.",
            "percentunit",
            share(CHOSEN, MET, JUDGED, window="$__range"),
            decimals=4,
        ),
        stat(
            "Objective",
            f"The share that should meet it: the strictest, if nodes differ. {NO_OBJECTIVE}",
            "percentunit",
            OBJECTIVE.at(CHOSEN),
            decimals=4,
        ),
        stat(
            "Coverage",
            "The share of scheduled pings that were judged. Attainment says nothing of the rest.",
            "percentunit",
            share(CHOSEN, JUDGED, window="$__range"),
            [(None, "red"), (0.5, "orange"), (0.9, "green")],
            decimals=1,
        ),
        stat(
            "Error budget left",
            f"Of the misses that the objective allows in the time range. {NO_OBJECTIVE}",
            "percentunit",
            "1 - " + _burn("$__range"),
            [(None, "red"), (0, "orange"), (0.25, "green")],
        ),
        stat(
            "Burn rate, 5 min",
            f"At 1 the budget just lasts. A pair pages above {PAGE_BURN}. {NO_OBJECTIVE}",
            "none",
            _burn("5m"),
            [(None, "green"), (1, "orange"), (PAGE_BURN, "red")],
            decimals=2,
        ),
        stat(
            "Pairs down",
            "Not connected now, and not paused. All their pings miss.",
            "none",
            pairs_down(CHOSEN),
            RED_FROM_ONE,
        ),
    ]


def _worst() -> list[Json]:
    missed = f"increase(rdmapulse_slo_pings_total{{{CHOSEN}, {MISSED}}}[$__range])"
    return [
        table(
            "Worst pairs by misses",
            "Pings that missed in the time range. A name in many rows is the suspect.",
            "short",
            top(20, by("sum", PAIR_COLUMNS, missed)),
            PAIR_COLUMNS,
            "missed",
            to_pair=True,
        ),
        table(
            "Worst pairs by p99",
            "Each pair's own p99, over the daemon's window. Click a value to open the pair.",
            "s",
            top(20, window_p99(CHOSEN, PAIR_COLUMNS)),
            PAIR_COLUMNS,
            "p99",
            to_pair=True,
        ),
    ]


def board() -> Json:
    deadline = {"deadline": DEADLINE.at(CHOSEN)}
    budget = [
        graph(
            "Attainment",
            "Below the dashed objective, the budget is spent too fast. A dip dates the fault.",
            "percentunit",
            {"attainment": share(CHOSEN, MET, JUDGED), "objective": OBJECTIVE.at(CHOSEN)},
        ),
        graph(
            "Burn rate",
            f"Misses over those allowed. Both lines high is a lasting fault. {NO_OBJECTIVE}",
            "none",
            {"5 min": _burn("5m"), "1 h": _burn("1h")},
        ),
        graph(
            "Coverage",
            "It falls with pauses, busy GPUs and the GPU budget. None of those is a miss.",
            "percentunit",
            {"coverage": share(CHOSEN, JUDGED)},
        ),
    ]
    latency = [
        graph(
            "Round trip against the deadline",
            "Percentiles of all chosen pings, interpolated in the histogram's buckets.",
            "s",
            {name: percentile(it, CHOSEN) for name, it in QUANTILES.items()} | deadline,
            log=True,
        ),
        graph(
            "Jitter against the deadline",
            "The mean difference between consecutive pings, on the pair where it is largest.",
            "s",
            {"worst pair": JITTER.at(join(CHOSEN, 'kind="ipdv"'))} | deadline,
            log=True,
        ),
    ]
    spread = heat_map(
        "Latency heat map",
        "Pings a second in each bucket. A second band is a slow path; timeouts sit at the top.",
        BUCKETS.at(CHOSEN, "le"),
    )
    return dashboard(
        "slo",
        "Control-loop SLO",
        "Are we missing deadlines, and since when?",
        [*narrowing(*VARIABLES), rules_gate("zone", "node")],
        changes(join(REAL, chosen("node", "device", "port"))),
        [_headline(), budget, latency, [spread], _worst()],
    )
