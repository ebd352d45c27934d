"""The series of a synthetic control loop, and of runs of misses, to add to a fleet as `extra`."""

import math
from collections.abc import Callable, Iterator

from fleet import Course, Health, Labels, Series

CYCLES = 10_000
"""In a second."""
DEADLINE = 50e-6
RUN_LIMIT = 3
WINDOW = 300
STOPPED = Health(up=False)


def runs(prefix: str, labels: Labels, *minutes: float, length: int = 7) -> Iterator[Series]:
    """Those of a pair or a loop that missed `length` in a row at each of `minutes`."""
    times = sorted((it * 60 for it in minutes), reverse=True)
    over = times if length > RUN_LIMIT else []
    courses = {
        "miss_run_limit": Course(RUN_LIMIT),
        "miss_runs_total": Course(
            0, tuple((it, math.inf, len(over) - index) for index, it in enumerate(over))
        ),
        "longest_miss_run": Course(0, tuple((it, it + WINDOW, length) for it in times)),
        "longest_miss_run_timestamp_seconds": Course(
            None, tuple((it, it + WINDOW, it) for it in times)
        ),
    }
    return (Series(prefix + name, labels, course) for name, course in courses.items())


def loop(
    node: str = "n1",
    name: str = "servo",
    health: Health | None = None,
    start: float = 5,
    end: float = math.inf,
    *,
    configured: bool = True,
    runs_at: tuple[float, ...] = (),
) -> list[Series]:
    """A loop with an objective of 0.999, which has `health` between two minutes."""
    labels = {"node": node, "loop": name, "job": "any", "instance": f"host{node[1:]}"}

    def series(metric: str, value: Callable[[Health], float | None], **more: str) -> Series:
        spells = ((start * 60, end * 60, value(health)),) if health else ()
        course = Course(value(Health()), spells, is_rate=metric.endswith("_total"))
        return Series(f"rdmapulse_loop_{metric}", labels | more, course)

    def running(metric: str, value: Callable[[Health], float | None], **more: str) -> Series:
        return series(metric, lambda it: value(it) if it.up else None, **more)

    def cycles(result: str, share: Callable[[Health], float]) -> Series:
        return series("cycles_total", lambda it: CYCLES * it.up * share(it), result=result)

    return [
        series("up", lambda it: int(it.up)),
        series("info", lambda it: 1, configured=str(configured).lower(), gpu="0", mps="false"),
        series("deadline_seconds", lambda it: DEADLINE),
        series("objective_ratio", lambda it: 0.999),
        cycles("met", lambda it: 1 - it.missed - it.unjudged),
        cycles("missed", lambda it: it.missed),
        cycles("unjudged", lambda it: it.unjudged),
        running("rtt_window_seconds", lambda it: 6e-6, quantile="0.5"),
        running("rtt_window_seconds", lambda it: it.p99, quantile="0.99"),
        running("rtt_window_seconds", lambda it: it.p99 * 1.3, quantile="0.999"),
        running("rtt_window_seconds", lambda it: it.p99 * 2, quantile="1"),
        running("jitter_seconds", lambda it: it.jitter, kind="ipdv"),
        running("regressed", lambda it: int(it.regressed)),
        running("baseline_ratio", lambda it: 1, statistic="median"),
        running("baseline_ratio", lambda it: 1 + it.regressed, statistic="p99"),
        running("baseline_info", lambda it: None if it.regressed else 1, state="healthy"),
        running("baseline_info", lambda it: 1 if it.regressed else None, state="regressed"),
        *runs("rdmapulse_loop_", labels, *runs_at),
    ]
