"""Are we missing deadlines, and since when?"""

from ..grafana import (
    REAL,
    Json,
    changes,
    chosen,
    dashboard,
    incidents,
    label_values,
    loop_incidents,
    rules_gate,
    section,
)
from ..panels import ORANGE_FROM_ONE, RED_FROM_ONE, graph, heat_map, stat
from ..promql import by, either, join, lines, nest
from ..rollups import BUCKETS, DEADLINE, JITTER, OBJECTIVE, worst_burn_rate
from ..rules.conditions import PAGE_BURN
from ..subjects import JUDGED, LOOPS, MET, MISSED, PAIRS
from ..tables import OF_DEADLINE, Column, table
from . import alerts, loops, miss_runs
from .common import (
    NOT_OF_BACKGROUND,
    PAIR_COLUMNS,
    QUANTILES,
    TO_PAIR,
    narrowing,
    pairs_down,
    percentile,
    share,
    top,
    window_p99,
)

VARIABLES = ("probe", "zone", "node", "device", "port")
CHOSEN = join(REAL, chosen(*VARIABLES))
PORTS = join(REAL, chosen("node", "device", "port"))
NO_OBJECTIVE = "No objective"
OF_ALL_PAIRS = "Of all chosen pairs together, over the time range."


def _burn_of_all(window: str) -> str:
    missed = nest("", share(CHOSEN, MISSED, JUDGED, window=window))
    return lines(missed, "/", f"(1 - {OBJECTIVE.at(CHOSEN)})")


def _headline() -> list[Json]:
    worst = either(worst_burn_rate(CHOSEN), loops.burn_rate("5m"))
    return [
        *alerts.counts(),
        stat(
            "Worst burn rate",
            "Of the worst pair or loop, over 5 minutes. At 1 its error budget just lasts, "
            f"and above {PAGE_BURN} it pages.",
            "none",
            by("max", "", f"{worst} >= 0"),
            [(None, "green"), (1, "orange"), (PAGE_BURN, "red")],
            decimals=1,
            empty=NO_OBJECTIVE,
        ),
        stat(
            "Pairs down",
            "Not connected now, and not paused. All their pings miss.",
            "none",
            pairs_down(CHOSEN),
            RED_FROM_ONE,
        ),
        stat(
            "Loops not running",
            "Control loops that were seen in the time range, and report no cycles now.",
            "none",
            loops.not_running(),
            ORANGE_FROM_ONE,
            empty="No loops",
        ),
    ]


def _budget() -> list[Json]:
    """Pairs and loops share these graphs, since shares and rates have no unit."""

    def lowest(series: str) -> str:
        return by("min", "loop", f"{nest('', series)} >= 0")

    objectives = {
        "objective": OBJECTIVE.at(CHOSEN),
        "{{loop}} objective": by("max", "loop", LOOPS.metric("objective_ratio", loops.CHOSEN)),
    }
    return [
        graph(
            "Burn rate, 5 min",
            "Misses over those that the objective allows. One bad NIC shows in the worst pair, "
            "and hardly in all pairs together.",
            "none",
            {
                "all pairs": _burn_of_all("5m"),
                loops.LEGEND: by("max", "loop", loops.burn_rate("5m")),
                "worst pair": worst_burn_rate(CHOSEN),
            },
            limits={
                "budget lasts at 1": "vector(1)",
                f"pages at {PAGE_BURN}": f"vector({PAGE_BURN})",
            },
            span=(0, 20),
            colours={"worst pair": "orange"},
        ),
        graph(
            "Attainment",
            "Below the dashed objective, the budget is spent too fast. A dip dates the fault.",
            "percentunit",
            {
                "all pairs": share(CHOSEN, MET, JUDGED),
                loops.LEGEND: lowest(loops.share("$__rate_interval", MET, JUDGED)),
            },
            limits=objectives,
            span=(0.9999, None),
            most=1,
            empty="No probes or control loops",
        ),
        graph(
            "Coverage",
            "The share that was judged. It falls with pauses, busy GPUs, the GPU budget and a "
            "loop's overwritten samples. None of those is a miss.",
            "percentunit",
            {
                "all pairs": share(CHOSEN, JUDGED),
                loops.LEGEND: lowest(loops.share("$__rate_interval", JUDGED)),
            },
            most=1,
            empty="No probes or control loops",
        ),
    ]


def _totals() -> list[Json]:
    return [
        stat(
            "Attainment of all pairs",
            f"The share of judged pings that met the deadline. {OF_ALL_PAIRS}",
            "percentunit",
            share(CHOSEN, MET, JUDGED, window="$__range"),
            decimals=4,
        ),
        stat(
            "Objective",
            "The share that should meet it: the strictest, if nodes differ.",
            "percentunit",
            OBJECTIVE.at(CHOSEN),
            decimals=4,
            empty=NO_OBJECTIVE,
        ),
        stat(
            "Error budget left",
            f"The share of the allowed misses that has not been used. {OF_ALL_PAIRS}",
            "percentunit",
            "1 - " + _burn_of_all("$__range"),
            [(None, "red"), (0, "orange"), (0.25, "text")],
            empty=NO_OBJECTIVE,
        ),
        stat(
            "Coverage of all pairs",
            f"The share of scheduled pings that were judged. {OF_ALL_PAIRS}",
            "percentunit",
            share(CHOSEN, JUDGED, window="$__range"),
            loops.COVERAGE,
            decimals=1,
        ),
    ]


def _latency() -> list[Json]:
    deadline = {"deadline": DEADLINE.at(CHOSEN)}
    return [
        graph(
            "Probe round trip against the deadline",
            "Percentiles of all chosen pings, interpolated in the histogram's buckets. "
            + NOT_OF_BACKGROUND,
            "s",
            {name: percentile(it, CHOSEN) for name, it in QUANTILES.items()},
            limits=deadline,
            log=True,
        ),
        graph(
            "Probe jitter against the deadline",
            "The mean difference between consecutive pings, on the pair where it is largest. "
            + NOT_OF_BACKGROUND,
            "s",
            {"worst pair": JITTER.at(join(CHOSEN, 'kind="ipdv"'))},
            limits=deadline,
            log=True,
        ),
    ]


def _worst() -> list[Json]:
    increase = f"increase({PAIRS.results}{{{CHOSEN}, {MISSED}}}[$__range]) > 0"
    missed = nest("round", by("sum", PAIR_COLUMNS, increase))
    p99 = by("max", PAIR_COLUMNS, PAIRS.over_deadline(window_p99(CHOSEN), CHOSEN))
    return [
        table(
            "Worst pairs by misses",
            "Pings that missed in the time range. A name in many rows is the suspect.",
            PAIR_COLUMNS,
            {"missed": Column(top(20, missed), "locale")},
            empty="No ping missed",
            styles=TO_PAIR,
        ),
        table(
            "Worst pairs by p99",
            "Each pair's own p99 over the daemon's window, as a share of its deadline.",
            PAIR_COLUMNS,
            {"of deadline": Column(top(20, p99), "percentunit", OF_DEADLINE, 0)},
            styles=TO_PAIR,
        ),
    ]


def board() -> Json:
    spread = heat_map(
        "Latency heat map",
        "Pings a second in each bucket. A second band is a slow path; timeouts sit at the top. "
        + NOT_OF_BACKGROUND,
        BUCKETS.at(CHOSEN, "le"),
    )
    # Probes and loops stand side by side, so that no screen is blank where there is only one.
    round_trip, jitter = _latency()
    loop_round_trip, *loop_others = loops.graphs()
    loop = label_values("loop", LOOPS.metric("up", chosen("node")))
    return dashboard(
        "slo",
        "Are we missing deadlines, and since when?",
        [*narrowing(*VARIABLES, with_loops=True), loop, rules_gate("zone", "node")],
        [changes(PORTS), incidents(PORTS), loop_incidents(chosen("node", "loop"))],
        [
            (3, _headline()),
            (6, [alerts.firing()]),
            (8, _budget()),
            (8, [round_trip, loop_round_trip]),
            (5, [loops.summary()]),
            (6, miss_runs.row()),
            (8, [jitter, *loop_others]),
            section("Pairs"),
            (3, _totals()),
            (9, _worst()),
            (8, [spread]),
        ],
    )
