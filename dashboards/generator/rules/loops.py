"""The alerts of control loops that report their own round trips. Loops take no part in blame."""

from ..promql import by, lines
from ..subjects import LOOPS
from . import conditions, per_subject
from .conditions import Condition
from .model import NODE, Clock, Rule, alert

ON = f"on ({LOOPS.labels})"
RUNNING = "rdmapulse_loop_up == 1"
CONFIGURED = by("group", LOOPS.labels, 'rdmapulse_loop_info{configured="true"}')


def _stopped(clock: Clock) -> list[Condition]:
    """A loop that the daemon has forgotten has stopped too. One on a silent node may not have."""
    ran = by("group", LOOPS.labels, f"max_over_time(rdmapulse_loop_up[{clock('1h')}]) == 1")
    unlisted = lines(
        ran,
        f"unless {ON} {RUNNING}",
        f"unless {CONFIGURED}",
    )
    return [
        Condition(
            "Down",
            lines(CONFIGURED, f"unless {ON} {RUNNING}"),
            "1m",
            "Not running",
            "The daemon's config expects this loop, and it reports no cycles.",
            "critical",
        ),
        Condition(
            "Stopped",
            f"({unlisted})\nand on (node) rdmapulse_build_info",
            "2m",
            "Stopped",
            "It ran in the last hour. The daemon's config does not list it, so this pages nobody.",
        ),
    ]


def miss_run(clock: Clock) -> Condition:
    return conditions.miss_run(LOOPS, clock, wait="0s")


def rules(clock: Clock) -> list[Rule]:
    """A run of misses alerts even if the loop stops, which may be what the run caused."""
    burning = conditions.fast_burn(LOOPS, clock)
    running = f"and {ON} {RUNNING}"
    not_paging = f"unless {ON} {per_subject.recorded(LOOPS, burning)}"
    warnings = [
        conditions.slow_burn(LOOPS, clock),
        conditions.late_p99(LOOPS),
        conditions.high_jitter(LOOPS),
        conditions.regression(LOOPS),
        conditions.low_coverage(LOOPS, clock),
    ]
    alerts = [
        *(per_subject.rules(LOOPS, it, clock) for it in (*_stopped(clock), miss_run(clock))),
        per_subject.rules(LOOPS, burning, clock, running),
        *(per_subject.rules(LOOPS, it, clock, running, not_paging) for it in warnings),
    ]
    return [
        conditions.record_budget(LOOPS),
        *(conditions.record_burn(LOOPS, it, clock) for it in conditions.RECORDED_WINDOWS),
        *(rule for pair in alerts for rule in pair),
        alert(
            "LoopsRefused",
            by("max", "node", "rdmapulse_loops_refused") + " > 0",
            wait=clock("5m"),
            severity="warning",
            summary=f"{NODE} does not read some of its loops",
            detail="Rings that are damaged or over limits.loops: {{ $value }}.",
        ),
    ]
