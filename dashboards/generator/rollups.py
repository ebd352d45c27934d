"""Sums and extremes over all nodes, which the rules record and the dashboards read.

A graph of a large fleet cannot read every pair's series in time. So a panel asks for the rollup, or
else for the daemon's own series with the matcher rules="$rules". That hidden variable is "loaded"
when the rollups can answer, which selects none of those series. It is empty, which selects them
all, when the rules are not loaded or the dashboard is narrowed to some zones or nodes.
"""

from dataclasses import dataclass

from .promql import RAIL, by, either, join, nest
from .subjects import PAIRS as EACH_PAIR

MARKER = "rdmapulse:rules:loaded"
WORST_BURN = "rdmapulse:rail_burn_rate:max"
GATE = 'rules="$rules"'


@dataclass(frozen=True)
class Rollup:
    """A metric aggregated to rail, probe and `labels`. A counter is summed as a rate."""

    metric: str
    labels: str = ""
    operator: str = "sum"

    @property
    def is_counter(self) -> bool:
        return self.metric.endswith(("_total", "_bucket"))

    @property
    def name(self) -> str:
        operation = "rate2m" if self.is_counter else self.operator
        return f"rdmapulse:rail_{self.metric.removesuffix('_total')}:{operation}"

    def _raw(self, matchers: str, window: str, offset: str = "") -> str:
        series = f"rdmapulse_{self.metric}" + (f"{{{matchers}}}" if matchers else "")
        return f"rate({series}[{window}]{offset})" if self.is_counter else series + offset

    def rule(self, window: str) -> str:
        """What is recorded."""
        return by(self.operator, join(RAIL, "probe", self.labels), self._raw("", window))

    def at(self, matchers: str, labels: str = "", ago: str = "") -> str:
        """Its value at each step of a graph."""
        offset = f" offset {ago}" if ago else ""
        raw = self._raw(join(matchers, GATE), "$__rate_interval", offset)
        return self._first_of(labels, f"{self.name}{{{matchers}}}{offset}", raw)

    def peak(self, matchers: str, labels: str) -> str:
        """A gauge's largest value around each step of a graph, so that a long range hides none."""
        recorded, raw = (
            f"max_over_time({it}[$__rate_interval])"
            for it in (f"{self.name}{{{matchers}}}", self._raw(join(matchers, GATE), ""))
        )
        return self._first_of(labels, recorded, raw)

    def over(self, matchers: str, window: str) -> str:
        """A counter's gain over a window, in a unit that only cancels in a ratio of two."""
        recorded = f"sum_over_time({self.name}{{{matchers}}}[{window}])"
        return self._first_of("", recorded, self._raw(join(matchers, GATE), window))

    def _first_of(self, labels: str, recorded: str, raw: str) -> str:
        again = "sum" if self.operator == "count" else self.operator
        return either(by(again, labels, recorded), by(self.operator, labels, raw))


PINGS = Rollup("slo_pings_total", "result")
PAIRS = Rollup("pair_up", operator="count")
UP = Rollup("pair_up")
PAUSED = Rollup("pair_paused")
BUCKETS = Rollup("rtt_seconds_bucket", "engine, le")
JITTER = Rollup("jitter_seconds", "kind", "max")
DEADLINE = Rollup("deadline_seconds", operator="min")
OBJECTIVE = Rollup("objective_ratio", operator="max")
BASELINE = Rollup("baseline_ratio", "statistic", "max")
REGRESSED = Rollup("regressed")
PENALTY = Rollup("atomic_penalty_round_trips", operator="max")
PLACEMENTS = Rollup("placements_total", "order")
NIC_EVENTS = Rollup("nic_events_total", "kind")
MISS_RUN = Rollup("longest_miss_run", operator="max")
MISS_RUN_LIMIT = Rollup("miss_run_limit", operator="min")

GROUPS = {
    "latency": [BUCKETS],
    "rollups": [PINGS, JITTER, DEADLINE, OBJECTIVE, NIC_EVENTS],
    "pairs": [PAIRS, UP, PAUSED, MISS_RUN, MISS_RUN_LIMIT, PLACEMENTS],
    "changes": [BASELINE, REGRESSED, PENALTY],
}
"""Prometheus evaluates groups side by side, and the rules of one in turn."""


def worst_burn_rate(matchers: str) -> str:
    """That of the worst pair, over 5 minutes."""
    gated = join(matchers, GATE)
    raw = EACH_PAIR.burn_rate("5m", nest("", EACH_PAIR.budget(gated)), gated)
    return either(by("max", "", f"{WORST_BURN}{{{matchers}}}"), by("max", "", raw))
