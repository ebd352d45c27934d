"""What is wrong with a pair or a loop. The alerts of Prometheus and of Grafana are made of these."""

from dataclasses import dataclass

from ..promql import by, either, join, lines, nest, select
from ..subjects import JUDGED, MISSED, UNJUDGED, Subject
from .model import Clock, Rule, record

PAGE_BURN = 14.4
"""Spends 2% of a 30-day budget in an hour."""
SEPARATE_MISSES = 3
"""Scrapes that must show new misses. One late ping, or one lost burst, shows in only one."""
RECORDED_WINDOWS = ("5m", "6h")
"""Those of the burn rates that the runbook shows. Recording the others would only cost time."""
JITTER_SHARE = 0.25
LEAST_COVERAGE = 0.5
RUN_HOLD = "10m"
"""How long one run of misses keeps its alert firing."""


@dataclass(frozen=True)
class Condition:
    """`expr` gives the subjects that have it. They alert once they have had it for `wait`."""

    name: str
    expr: str
    wait: str
    what: str
    detail: str
    severity: str = "warning"
    labels: str = ""
    """What it has beyond the subject's own labels."""


def budget(subject: Subject) -> str:
    """The name of the recorded error budget."""
    return f"rdmapulse:{subject.group}_budget:ratio"


def burn(subject: Subject, window: str) -> str:
    """The name of a recorded burn rate."""
    return f"rdmapulse:{subject.name}_burn_rate:{window}"


def record_budget(subject: Subject) -> Rule:
    return record(budget(subject), subject.budget())


def record_burn(subject: Subject, window: str, clock: Clock) -> Rule:
    return record(burn(subject, window), subject.burn_rate(clock(window), budget(subject)))


def _burns_above(least: float, subject: Subject, window: str, clock: Clock) -> str:
    return nest("", subject.burn_rate(clock(window), budget(subject))) + f" > {least}"


def fast_burn(subject: Subject, clock: Clock) -> Condition:
    expr = lines(
        f"{burn(subject, '5m')} > {PAGE_BURN}",
        f"and {_burns_above(PAGE_BURN, subject, '1h', clock)}",
        f"and on ({subject.labels})",
        f"changes({select(subject.results, MISSED)}[{clock('5m')}]) >= {SEPARATE_MISSES}",
    )
    detail = f"Misses are spending the error budget over {PAGE_BURN} times too fast."
    return Condition("FastBurn", expr, "2m", "Missing deadlines", detail, "critical")


def slow_burn(subject: Subject, clock: Clock) -> Condition:
    """It waits longer than its short window, so what is over by then never fires it."""
    return Condition(
        "SlowBurn",
        lines(f"{burn(subject, '6h')} > 1", f"and {_burns_above(1, subject, '30m', clock)}"),
        "45m",
        "Below the objective",
        f"More {subject.round_trips} have missed than the objective allows, "
        "over 6 hours and over 30 minutes.",
    )


def miss_run(subject: Subject, clock: Clock, wait: str) -> Condition:
    """The counter has moved or is new, which increase() would miss for a first run.

    A restart can leave the counter where it was, so the longest run is held to the limit as well.
    """
    runs, hold = subject.metric("miss_runs_total"), clock(RUN_HOLD)
    counted = lines(
        f"{runs} > 0", f"unless {runs} == last_over_time({runs}[{clock('1h')}] offset {hold})"
    )
    longest, limit, began = (
        f"max_over_time({subject.metric(it)}[{hold}])"
        for it in ("longest_miss_run", "miss_run_limit", "longest_miss_run_timestamp_seconds")
    )
    recent = lines(longest, f"> {limit}", f"and time() - {began} < {clock.seconds(RUN_HOLD)}")
    return Condition(
        "MissRun",
        by("group", subject.labels, either(counted, recent)),
        wait,
        "Too many misses in a row",
        f"In the last 10 minutes, more {subject.round_trips} missed in a row than the limit allows.",
        "critical",
    )


def late_p99(subject: Subject) -> Condition:
    p99 = subject.over_deadline(subject.metric("rtt_window_seconds", 'quantile="0.99"'))
    return Condition(
        "P99OverDeadline",
        lines(f"{p99} > 1", f"unless on ({subject.settings}) {budget(subject)} > 0.0101"),
        "10m",
        "p99 is over the deadline",
        "More than 1 in 100 round trips is late.",
    )


def high_jitter(subject: Subject, matchers: str = "") -> Condition:
    jitter = subject.over_deadline(subject.metric("jitter_seconds", 'kind="ipdv"', matchers))
    return Condition(
        "HighJitter",
        f"{jitter} > {JITTER_SHARE}",
        "15m",
        "High jitter",
        f"Consecutive round trips differ by over {JITTER_SHARE:.0%} of the deadline.",
    )


def regression(subject: Subject) -> Condition:
    info = subject.metric("baseline_info", 'state="regressed"')
    regressed = lines(
        by("group", join(subject.labels, "suspects"), info),
        f"and on ({subject.labels}) {subject.metric('regressed')} == 1",
    )
    return Condition(
        "Regression",
        regressed,
        "5m",
        "Slower than the baseline",
        "{{ with $labels.suspects }}Changed since the baseline: {{ . }}."
        "{{ else }}Nothing that the daemon can see has changed.{{ end }}",
        labels="suspects",
    )


def low_coverage(subject: Subject, clock: Clock) -> Condition:
    """The share is 1 / (1 + unjudged / judged), which reads each counter only once."""
    judged, unjudged = (subject.rate(clock("5m"), it) for it in (JUDGED, UNJUDGED))
    scheduled_per_judged = nest("", lines(f"1 + {unjudged}", f"/ {judged}"))
    return Condition(
        "LowCoverage",
        f"1 / {scheduled_per_judged} < {LEAST_COVERAGE}",
        "30m",
        "Low coverage",
        f"Under {LEAST_COVERAGE:.0%} of the {subject.round_trips} are judged, so misses go unseen.",
    )
