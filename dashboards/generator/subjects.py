"""The two things that are held to a deadline: a probe's pair, and a user's control loop."""

from dataclasses import dataclass

from .promql import PAIR, PORT_PROBE, by, join, lines, nest, select

MET, MISSED, JUDGED = 'result="met"', 'result="missed"', 'result=~"met|missed"'
UNJUDGED = 'result="unjudged"'
NOT_BACKGROUND = 'probe!="background"'
"""Leaves out the probe whose times follow the job's traffic."""


@dataclass(frozen=True)
class Subject:
    """How the metrics of one kind of subject are named and labelled."""

    name: str
    labels: str
    """What tells one subject from another."""
    settings: str
    """What its deadline and objective are known by."""
    group: str
    """The label that holds the name of its probe or loop."""
    prefix: str
    results: str
    """The counter of round trips that were met, missed or unjudged."""
    round_trips: str
    alert_prefix: str

    def metric(self, name: str, *matchers: str) -> str:
        return select(self.prefix + name, *matchers)

    def rate(self, window: str, *matchers: str) -> str:
        """Round trips a second, for each subject."""
        return by("sum", self.labels, f"rate({select(self.results, *matchers)}[{window}])")

    def budget(self, matchers: str = "") -> str:
        """The share of round trips that the objective allows to miss."""
        return "1 - " + by("max", self.settings, self.metric("objective_ratio", matchers))

    def burn_rate(self, window: str, budget: str, matchers: str = "") -> str:
        """The share of judged round trips that missed, over the budget. NaN if none was judged.

        That share is 1 / (1 + met / missed), which reads each counter only once.
        """
        met, missed = (self.rate(window, join(matchers, it)) for it in (MET, MISSED))
        judged_per_miss = nest("", lines(f"1 + {met}", f"/ {missed}"))
        return lines(f"1 / {budget}", f"/ on ({self.settings}) group_right ()", judged_per_miss)

    def over_deadline(self, series: str, matchers: str = "") -> str:
        """Seconds as a share of each subject's own deadline."""
        deadline = by("max", self.settings, self.metric("deadline_seconds", matchers))
        return lines(
            by("max", self.labels, series), f"/ on ({self.settings}) group_left () {deadline}"
        )


PAIRS = Subject(
    name="pair",
    labels=PAIR,
    settings=PORT_PROBE,
    group="probe",
    prefix="rdmapulse_",
    results="rdmapulse_slo_pings_total",
    round_trips="pings",
    alert_prefix="",
)
LOOPS = Subject(
    name="loop",
    labels="node, loop",
    settings="node, loop",
    group="loop",
    prefix="rdmapulse_loop_",
    results="rdmapulse_loop_cycles_total",
    round_trips="cycles",
    alert_prefix="Loop",
)
