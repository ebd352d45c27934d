"""A fleet that exists only as the series that its daemons would export.

The rule tests and the benchmark both read it. test_live.py holds its labels to a real scrape.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple

PINGS = 32
"""In a second, on each pair."""
DEADLINE = 50e-6
LOOPBACK = 2e-6
MICROSECONDS = [2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 18, 20, 25, 30, 35, 40, 50, 75, 100, 150, 250]
BOUNDS = [it / 1e6 for it in (*MICROSECONDS, 500, 1000, 2500, 5000, 1e4, 1e5, 1e6)] + [math.inf]
METHOD = {"engine": "gpu", "peer_engine": "gpu", "fabric": "roce"}
ENVIRONMENT = dict.fromkeys(
    ["nic_model", "firmware", "link_rate_gbps", "port_mtu", "gpu", "gpu_model", "driver", "cuda"]
    + ["rdma_core", "kernel", "pcie_link", "gpu_pcie_link", "distance", "numa_node", "memory"],
    "same",
) | {"engine": "gpu", "fabric": "roce"}

Labels = dict[str, str]


class Pair(NamedTuple):
    node: str
    device: str
    port: str
    peer: str
    peer_device: str
    peer_port: str
    zone: str
    peer_zone: str
    probe: str


@dataclass(frozen=True)
class Health:
    """The state of a pair. `missed` and `unjudged` are shares of its scheduled pings."""

    missed: float = 0
    unjudged: float = 0
    up: bool = True
    paused: bool = False
    p99: float = 12e-6
    median: float = 6e-6
    jitter: float = 1e-6
    regressed: bool = False
    errors: float = 0
    conditions: str = ""
    follows_load: bool = False


@dataclass(frozen=True)
class Fault:
    """The pairs that `hits` picks have this health from `start` until `end`, in seconds."""

    hits: Callable[[Pair], bool]
    health: Health
    start: float = 0
    end: float = math.inf


@dataclass(frozen=True)
class Course:
    """Values over time: `usual`, but for spells of (start, end, value). None is absent."""

    usual: float | None
    spells: tuple[tuple[float, float, float | None], ...] = ()
    is_rate: bool = False
    decimals: int = 0
    """Those of a counter: none for events, and more for seconds."""

    def at(self, time: float) -> float | None:
        return next((it for start, end, it in self.spells if start <= time < end), self.usual)

    def samples(self, step: int, count: int, start: int = 0) -> list[float | None]:
        """What scrapes see from `start` on. A rate is seen as a counter."""
        seen: list[float | None] = []
        total = 0.0
        for index in range(count):
            value = self.at(start + index * step)
            seen.append(
                round(total, self.decimals) if self.is_rate and value is not None else value
            )
            total += (value or 0) * step
        return seen


class Series(NamedTuple):
    name: str
    labels: Labels
    course: Course


@dataclass
class Fleet:
    """Nodes n0, n1, ... in zones z0, z1, ..., with rails mlx5_0, mlx5_1, ..."""

    nodes: int = 12
    rails: int = 2
    zones: int = 3
    detail: str = "fleet"
    objectives: dict[str, float | None] = field(default_factory=lambda: {"write": 0.999})
    faults: list[Fault] = field(default_factory=list)
    edit: Callable[[Series], Series] = lambda series: series
    extra: list[Series] = field(default_factory=list)

    def zone(self, index: int) -> str:
        return f"z{index * self.zones // self.nodes}" if self.zones else ""

    def peers(self, index: int) -> list[int]:
        """Four at most: two in its own zone, and two that are a zone or more away."""
        size = self.nodes // max(self.zones, 1)
        first = index - index % size
        near = [first + (index + step) % size for step in (1, 2)]
        hops = [1 + (index + step) % max(self.zones - 1, 1) for step in (0, 1)]
        far = [
            (first + size * hop + (index + step) % size) % self.nodes
            for step, hop in enumerate(hops)
        ]
        return sorted({*near, *far} - {index})

    def series(self, everything: bool = False) -> Iterator[Series]:
        """What the alerts read, or with `everything` also what only the dashboards read."""
        yield from map(self.edit, self.extra)
        for index in range(self.nodes):
            for series in self._of_node(index, everything):
                labels = series.labels | {"job": "any", "instance": f"host{index}"}
                name = series.name if series.name == "up" else f"rdmapulse_{series.name}"
                yield self.edit(Series(name, labels, series.course))

    def _of_node(self, index: int, everything: bool) -> Iterator[Series]:
        node = {"node": f"n{index}"}
        yield Series("up", {}, Course(1))
        yield Series("build_info", node | {"version": "0"}, Course(1))
        yield Series("peer_source_up", node | {"source": "file"}, Course(1))
        for name in ("config_last_reload_successful", "state_last_write_successful"):
            yield Series(name, node, Course(1))
        for name in ("paused", "paused_gpus", "stuck_workers"):
            yield Series(name, node, Course(0))
        if everything:
            yield from _costs(node, self.rails)
        for rail in range(self.rails):
            port = node | {"device": f"mlx5_{rail}", "port": "1"}
            yield Series("environment_info", port | ENVIRONMENT, Course(1))
            yield Series("port_state", port | {"state": "ready"}, Course(1))
            idle = port | {"conditions": "roce"}
            yield Series("loopback_idle_median_seconds", idle, Course(LOOPBACK))
            if everything:
                yield from _of_port(port)
            for probe in self.objectives:
                rails = range(self.rails) if rail == 0 else []
                of_node = self._hits(
                    [it for each in rails for it in self.pairs(index, each, probe)]
                )
                yield from self._of_rail(self.pairs(index, rail, probe), everything, of_node)

    def pairs(self, index: int, rail: int, probe: str) -> list[Pair]:
        """Those that a node starts on one rail."""
        port = (f"mlx5_{rail}", "1")
        return [
            Pair(f"n{index}", *port, f"n{peer}", *port, self.zone(index), self.zone(peer), probe)
            for peer in self.peers(index)
        ]

    def _hits(self, pairs: list[Pair]) -> list[list[Fault]]:
        return [[it for it in self.faults if it.hits(pair)] for pair in pairs]

    def _of_rail(
        self, pairs: list[Pair], everything: bool, of_node: list[list[Fault]]
    ) -> Iterator[Series]:
        """`of_node` has the faults of all the node's pairs, on the rail that exports their sums."""
        named = [pair._asdict() for pair in pairs]
        rail = {name: named[0][name] for name in ("node", "device", "port", "probe", "zone")}
        objective = self.objectives[rail["probe"]]
        is_brief = self.detail == "fleet" and rail["probe"] == "background"
        faults = self._hits(pairs)
        summed = [(it, [hit]) for it, hit in zip(named, faults, strict=True)]
        for labels, hits in summed if self.detail == "full" else [(rail, faults)]:
            yield Series("deadline_seconds", labels, Course(DEADLINE))
            if objective is not None:
                yield Series("objective_ratio", labels, Course(objective))
            if everything and not is_brief:
                yield from _latency(labels | METHOD, hits)
        of_probe = {name: rail[name] for name in ("node", "probe")}
        whole_node = [(of_probe, of_node)] if of_node and not is_brief else []
        for labels, hits in summed if self.detail == "full" else whole_node:
            answered = _summed(hits, lambda it: PINGS * (1 - it.missed * it.up))
            yield Series("pings_total", labels | {"outcome": "ok"}, answered)
            late = _summed(hits, lambda it: PINGS * it.missed * it.up)
            yield Series("pings_total", labels | {"outcome": "late"}, late)
            if everything:
                yield from _counters("pings_unsent_total", labels, "reason", "down budget paused")
                yield from _counters("errors_total", labels, "kind", "connect retry_exceeded")
        for pair, hit in zip(pairs, faults, strict=True):
            yield from _of_pair(pair, hit, everything, is_brief)


def _of_pair(pair: Pair, faults: list[Fault], everything: bool, is_brief: bool) -> Iterator[Series]:
    """`is_brief` gives the few series that the background probe has at the `fleet` level."""

    def series(name: str, value: Callable[[Health], float | None], **extra: str) -> Series:
        spells = tuple((it.start, it.end, value(it.health)) for it in faults)
        course = Course(value(Health()), spells, is_rate=name.endswith("_total"))
        return Series(name, pair._asdict() | extra, course)

    yield series("pair_up", lambda it: int(it.up))
    yield series("pair_paused", lambda it: int(it.paused))
    yield series("slo_pings_total", lambda it: PINGS * (1 - it.missed - it.unjudged), result="met")
    yield series("slo_pings_total", lambda it: PINGS * it.missed, result="missed")
    yield series("slo_pings_total", lambda it: PINGS * it.unjudged, result="unjudged")
    yield series("rtt_window_seconds", lambda it: it.p99, quantile="0.99", **METHOD)
    yield series("rtt_window_seconds", lambda it: it.median, quantile="0.5", **METHOD)
    if any(it.health.regressed for it in faults):
        suspected = {"state": "regressed", "suspects": "firmware"}
        yield series("baseline_info", _if_regressed, **suspected)
        if is_brief:
            yield series("regressed", _if_regressed)
    if is_brief:
        return
    yield series("regressed", lambda it: int(it.regressed))
    yield series("baseline_info", lambda it: None if it.regressed else 1, state="healthy")
    yield series("path_errors_total", lambda it: it.errors)
    yield series("jitter_seconds", lambda it: it.jitter, kind="ipdv", **METHOD)
    for conditions, follows in {(it.health.conditions, it.health.follows_load) for it in faults}:
        if conditions:
            labels = {"conditions": conditions, "follows_load": str(follows).lower()}
            yield series("pair_conditions_info", partial(_is_under, conditions), **labels)
    if everything:
        for statistic in ("median", "p99"):
            yield series("baseline_ratio", lambda it: 1 + it.regressed, statistic=statistic)
        yield series("atomic_penalty_round_trips", lambda it: 0.1, **METHOD)
        yield from _counters("placements_total", pair._asdict(), "order", "out_of_order")
        yield series("placements_total", lambda it: PINGS, order="in_order")
        yield series("worst_path_median_seconds", lambda it: 7e-6, **METHOD)
        yield series("worst_path_flow_label", lambda it: 5)


def _if_regressed(health: Health) -> int | None:
    return 1 if health.regressed else None


def _is_under(conditions: str, health: Health) -> int | None:
    return 1 if health.conditions == conditions else None


def _counters(
    name: str, labels: Labels, label: str, values: str, rate: float = 0
) -> Iterator[Series]:
    for value in values.split():
        yield Series(name, labels | {label: value}, Course(rate, (), True, 9))


def _summed(hits: list[list[Fault]], rate: Callable[[Health], float]) -> Course:
    """The sum of a rate over some pairs, each given as the faults that hit it."""
    courses = [
        Course(rate(Health()), tuple((it.start, it.end, rate(it.health)) for it in faults))
        for faults in hits
    ]
    edges = sorted({edge for faults in hits for it in faults for edge in (it.start, it.end)})
    spells = tuple((a, b, sum(it.at(a) or 0 for it in courses)) for a, b in pairwise(edges))
    return Course(len(hits) * rate(Health()), spells, is_rate=True, decimals=9)


def _below(bound: float, health: Health) -> float:
    """Pings a second. Those that miss take as long as the p99."""
    usual = max(0, 1 - (4e-6 / bound) ** 4)
    return PINGS * health.up * ((1 - health.missed) * usual + health.missed * (health.p99 <= bound))


def _latency(labels: Labels, hits: list[list[Fault]]) -> Iterator[Series]:
    def seconds(usual: float, slowed: bool = True) -> Course:
        return _summed(hits, lambda it: PINGS * it.up * (usual + slowed * it.missed * it.p99))

    pings = _summed(hits, lambda it: PINGS * it.up)
    for bound in BOUNDS:
        bucket = labels | {"le": str(bound).replace("inf", "+Inf")}
        yield Series("rtt_seconds_bucket", bucket, _summed(hits, partial(_below, bound)))
    for summary, mean in (("first", 7e-6), ("later", 5.5e-6)):
        yield Series(f"rtt_{summary}_window_seconds_sum", labels, seconds(mean))
        yield Series(f"rtt_{summary}_window_seconds_count", labels, pings)
    yield Series("stage_pings_total", labels, pings)
    for stage, mean in (("post", 1e-6), ("turnaround", 1.5e-6), ("transit", 3e-6)):
        course = seconds(mean, slowed=stage == "transit")
        yield Series("stage_seconds_total", labels | {"stage": stage}, course)


def _of_port(port: Labels) -> Iterator[Series]:
    change = {"fields": "firmware", "change": "firmware 1 to 2"}
    yield Series("environment_last_change_timestamp_seconds", port | change, Course(-1200))
    incident = {"kind": "stall", "cause": "congestion"}
    yield Series("last_incident_timestamp_seconds", port | incident, Course(-600))
    kinds = "retransmit sequence_error congestion link_flap error transmit_wait"
    yield from _counters("nic_events_total", port, "kind", kinds)
    loopback = port | {"fabric": "roce", "quantile": "0.99"}
    yield Series("loopback_rtt_window_seconds", loopback, Course(4e-6))
    yield Series("gpu_clock_hertz", port, Course(1.98e9))
    yield Series("cpu_clock_hertz", port, Course(3e9))
    yield Series("gpu_has_job", port, Course(1))
    yield Series("port_load_ratio", port, Course(0.4))


def _costs(node: Labels, gpus: int) -> Iterator[Series]:
    yield Series("gpu_budget_ratio", node, Course(0.002))
    yield Series("process_resident_bytes", node, Course(3e7))
    yield Series("process_cpu_seconds_total", node, Course(0.02, (), True, 9))
    yield from _counters(
        "gpu_busy_seconds_total", node, "gpu", " ".join(map(str, range(gpus))), 0.001
    )
