"""The SLO dashboard's panels for runs of misses, of paced probes and of loops."""

from collections.abc import Callable

from ..grafana import REAL, Json, chosen
from ..panels import graph
from ..promql import PORT, by, either, join, lines, nest
from ..rollups import MISS_RUN, MISS_RUN_LIMIT
from ..subjects import LOOPS, PAIRS, Subject
from ..tables import Column, table
from . import loops

ANY_PROBE = join(REAL, chosen("zone", "node", "device", "port"))
"""The paced probe is seldom the chosen one."""
COLUMNS = f"{PORT}, peer, probe, loop"


def _over_the_limit(value: Callable[[Subject, str], str]) -> str:
    """A value for each pair and loop with a run over its limit in the time range."""

    def of(subject: Subject, matchers: str) -> str:
        longest, limit = (
            _peak(subject, it, matchers) for it in ("longest_miss_run", "miss_run_limit")
        )
        return by("max", COLUMNS, lines(value(subject, matchers), f"and {longest} > {limit}"))

    return either(of(PAIRS, ANY_PROBE), of(LOOPS, loops.CHOSEN))


def _peak(subject: Subject, metric: str, matchers: str) -> str:
    return f"max_over_time({subject.metric(metric, matchers)}[$__range])"


def _latest(subject: Subject, matchers: str) -> str:
    began, longest, limit = (
        subject.metric(it, matchers)
        for it in ("longest_miss_run_timestamp_seconds", "longest_miss_run", "miss_run_limit")
    )
    over = nest("", lines(began, f"and {longest} > {limit}"))
    return f"1000 * max_over_time({over}[$__range:1m])"


def row() -> list[Json]:
    longest = f"max_over_time({LOOPS.metric('longest_miss_run', loops.CHOSEN)}[$__rate_interval])"
    return [
        graph(
            "Misses in a row against the limit",
            "The longest run in the daemon's window, on the worst pair or node. Only loops and "
            "paced probes have runs, and every paced probe is drawn.",
            "none",
            {
                "probe {{probe}}": MISS_RUN.peak(ANY_PROBE, "probe"),
                loops.LEGEND: by("max", "loop", longest),
            },
            limits={
                "{{probe}} limit": MISS_RUN_LIMIT.at(ANY_PROBE, "probe"),
                "{{loop}} limit": by("min", "loop", LOOPS.metric("miss_run_limit", loops.CHOSEN)),
            },
            span=(0, 5),
            empty="No control loops or paced probes",
        ),
        table(
            "Runs over the limit",
            "The longest run of each pair and loop in the time range, and when the latest began. "
            "The daemon's log has every run.",
            COLUMNS,
            {
                "longest": Column(
                    _over_the_limit(lambda it, matchers: _peak(it, "longest_miss_run", matchers)),
                    steps=[(None, "red")],
                ),
                "limit": Column(
                    _over_the_limit(lambda it, matchers: _peak(it, "miss_run_limit", matchers))
                ),
                "latest": Column(_over_the_limit(_latest), "dateTimeAsLocalNoDateIfToday"),
            },
            empty="No run is over a limit",
            styles={"latest": {"custom.width": 100}, "limit": {"custom.width": 56}},
        ),
    ]
