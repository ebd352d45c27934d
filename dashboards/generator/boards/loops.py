"""The SLO dashboard's panels for control loops that report their own round trips."""

from ..grafana import Json, chosen
from ..panels import graph
from ..promql import by, either, lines, nest
from ..rules.conditions import LEAST_COVERAGE
from ..subjects import JUDGED, LOOPS, MET
from ..tables import OF_DEADLINE, Column, table

CHOSEN = chosen("node", "loop")
NONE = "No control loops"
LEGEND = "loop {{loop}}"
WORST_NODE = "Of a loop that runs on several nodes, each line is the worst one's."
COVERAGE = [(None, "red"), (LEAST_COVERAGE, "orange"), (0.9, "green")]
STATES = {
    "0": ("down", "red"),
    "1": ("not scraped", "orange"),
    "2": ("stopped", "orange"),
    "3": ("running", "green"),
}
"""From the worst to the best. A loop is down if it is stopped and the config expects it."""
VERDICTS = {
    "1": ("healthy", "green"),
    "2": ("learning", "text"),
    "3": ("not_comparable", "orange"),
    "4": ("undecided", "orange"),
    "5": ("unknown", "orange"),
    "6": ("regressed", "red"),
}


def _each(series: str) -> str:
    return by("max", LOOPS.labels, series)


def share(window: str, part: str, whole: str = "") -> str:
    """For each loop, its cycles with one result over those with others."""
    return "\n/\n".join(LOOPS.rate(window, CHOSEN, it) for it in (part, whole))


def burn_rate(window: str) -> str:
    return LOOPS.burn_rate(window, nest("", LOOPS.budget(CHOSEN)), CHOSEN)


def _state() -> str:
    up = LOOPS.metric("up", CHOSEN)
    return either(
        f"3 * {_each(up + ' == 1')}",
        "0 * " + _each(LOOPS.metric("info", CHOSEN, 'configured="true"')),
        f"2 + {_each(up)}",
        "1 + 0 * " + _each(f"last_over_time({up}[$__range])"),
    )


def not_running() -> str:
    """How many loops are in any other state."""
    return by("sum", "", f"{_state()} < bool 3")


def summary() -> Json:
    p99 = LOOPS.metric("rtt_window_seconds", CHOSEN, 'quantile="0.99"') + " > 0"
    verdicts = (
        f"{value} * " + _each(LOOPS.metric("baseline_info", CHOSEN, f'state="{state}"'))
        for value, (state, _) in VERDICTS.items()
    )
    longest = f"max_over_time({LOOPS.metric('longest_miss_run', CHOSEN)}[$__range])"
    columns = {
        "state": Column(_state(), words=STATES),
        "p99": Column(_each(p99), "s"),
        "of deadline": Column(LOOPS.over_deadline(p99, CHOSEN), "percentunit", OF_DEADLINE, 0),
        "attainment": Column(share("$__range", MET, JUDGED), "percentunit", decimals=4),
        "objective": Column(_each(LOOPS.metric("objective_ratio", CHOSEN)), "percentunit", (), 4),
        "coverage": Column(share("$__range", JUDGED), "percentunit", COVERAGE, 1),
        "longest run": Column(_each(longest)),
        "baseline": Column(either(*verdicts), words=VERDICTS),
    }
    return table(
        "Loops",
        "State, p99 and baseline are the present ones, and the rest covers the time range. "
        "A loop is down if it has stopped and the daemon's config lists it.",
        LOOPS.labels,
        columns,
        empty=NONE,
        ascending="state",
    )


def graphs() -> list[Json]:
    def worst(labels: str, metric: str, matcher: str) -> str:
        return by("max", labels, LOOPS.metric(metric, CHOSEN, matcher) + " > 0")

    quantiles = {"median": "0.5", "p99": "0.99", "p99.9": "0.999", "max": "1"}
    deadline = {"{{loop}} deadline": by("min", "loop", LOOPS.metric("deadline_seconds", CHOSEN))}
    ratios = worst("loop, statistic", "baseline_ratio", 'statistic=~"median|p99"')
    any_loop = lines("vector(1)", f"and on () {LOOPS.metric('baseline_ratio', CHOSEN)}")
    return [
        graph(
            "Loop round trip against the deadline",
            f"Quantiles over the daemon's window. {WORST_NODE}",
            "s",
            {
                "{{loop}} " + name: worst("loop", "rtt_window_seconds", f'quantile="{it}"')
                for name, it in quantiles.items()
            },
            limits=deadline,
            log=True,
            empty=NONE,
        ),
        graph(
            "Loop jitter against the deadline",
            f"The mean difference between consecutive cycles. {WORST_NODE}",
            "s",
            {"{{loop}}": worst("loop", "jitter_seconds", 'kind="ipdv"')},
            limits=deadline,
            log=True,
            empty=NONE,
        ),
        graph(
            "Loop against its baseline",
            f"Now over the baseline, so 1 is unchanged. {WORST_NODE}",
            "none",
            {"{{loop}} {{statistic}}": ratios},
            limits={"baseline": any_loop},
            span=(0, 2),
            empty="No control loop has a baseline",
        ),
    ]
