"""Where does the time go on one node's pairs?"""

from ..grafana import REAL, Json, changes, chosen, dashboard, incidents
from ..panels import graph
from ..promql import RAIL, by, join, lines, tag
from ..tables import Column, table
from .common import RAIL_LEGEND, narrowing, top, window_p99

PORTS = join(REAL, chosen("node", "device", "port"))
PAIRS = join(PORTS, chosen("probe", "peer"))
PAIRS_OR_RAILS = join(PORTS, chosen("probe"), chosen("peer", or_absent=True))
PAIRS_OR_NODE = join(
    REAL, chosen("node", "probe"), chosen("device", "port", "peer", or_absent=True)
)
ENVIRONMENT = f"{RAIL}, engine, memory, firmware, link_rate_gbps, pcie_link, distance"
DEADLINE = {"deadline": f"min(rdmapulse_deadline_seconds{{{PAIRS_OR_RAILS}}})"}
NO_PATHS = "No probe has flow_labels"
NOT_TOLD = "This hardware does not tell"
LINK = f"{RAIL}, peer"
LINK_LEGEND = RAIL_LEGEND + " to {{peer}}"
BY_RAIL = "At fleet detail it covers all peers of the rail."
BY_NODE = "At fleet detail it covers the whole node."


def _rate(metric: str, matchers: str, labels: str = "") -> str:
    rates = f"rate(rdmapulse_{metric}{{{matchers}}}[$__rate_interval])"
    if matchers == PAIRS_OR_NODE:
        # A whole node's series have no device by which to hide them.
        rates = lines(rates, f"and on () rdmapulse_port_state{{{PORTS}}}")
    return by("sum", labels, rates)


def _mean(summary: str) -> str:
    return "\n/\n".join(_rate(f"{summary}_{it}", PAIRS_OR_RAILS) for it in ("sum", "count"))


def _latency() -> list[Json]:
    window = f'rdmapulse_rtt_window_seconds{{{PAIRS}, quantile!="0"}}'
    stages = lines(
        _rate("stage_seconds_total", PAIRS_OR_RAILS, "stage"),
        "/ on () group_left ()",
        _rate("stage_pings_total", PAIRS_OR_RAILS),
    )
    return [
        graph(
            "Round trip",
            "Quantiles over the daemon's window. Of several pairs, each line is the worst one's. "
            "The loopback crosses no switch, so if it is slow the time goes in this host.",
            "s",
            {
                "quantile {{quantile}}": by("max", "quantile", window),
                "loopback p99": f'max(rdmapulse_loopback_rtt_window_seconds{{{PORTS}, quantile="0.99"}})',
            },
            limits=DEADLINE,
            log=True,
        ),
        graph(
            "Stages",
            f"Means. Post is this host, turnaround the peer, transit NICs and fabric. {BY_RAIL}",
            "s",
            {"{{stage}}": stages},
            stacked=True,
        ),
    ]


def _conditions() -> list[Json]:
    def of_rails(metric: str) -> str:
        return by("max", RAIL, f"rdmapulse_{metric}{{{PORTS}}}")

    return [
        graph(
            "Clocks",
            "A lower clock makes pings slower with no change of the fabric, so baselines are kept "
            "for each. The CPU's is known only where a CPU thread posts.",
            "hertz",
            {
                f"GPU of {RAIL_LEGEND}": of_rails("gpu_clock_hertz"),
                f"CPU near {RAIL_LEGEND}": of_rails("cpu_clock_hertz"),
            },
            empty=NOT_TOLD,
        ),
        graph(
            "Job and load",
            "Whether each port's GPU has a job, and its traffic as a share of its link's rate.",
            "percentunit",
            {
                f"job at {RAIL_LEGEND}": of_rails("gpu_has_job"),
                f"load of {RAIL_LEGEND}": of_rails("port_load_ratio"),
            },
            span=(0, 1),
            empty=NOT_TOLD,
        ),
    ]


def _comparisons() -> list[Json]:
    medians = f'rdmapulse_rtt_window_seconds{{{PAIRS}, quantile="0.5"}}'
    return [
        graph(
            "First ping against the rest",
            f"Means. The first of a burst meets cold caches, as a slow loop does. {BY_RAIL}",
            "s",
            {
                "first": _mean("rtt_first_window_seconds"),
                "later": _mean("rtt_later_window_seconds"),
            },
        ),
        graph(
            "GPU against CPU",
            "The worst median for each pair of engines. A port runs one at a time: pause its GPU "
            "to get a cpu line. If only the GPU's is slow, suspect PCIe and not the fabric.",
            "s",
            {"{{engine}} to {{peer_engine}}": by("max", "engine, peer_engine", medians)},
        ),
    ]


def _outcomes() -> list[Json]:
    def counter(title: str, reading: str, metric: str, matchers: str, label: str) -> Json:
        queries = {f"{{{{{label}}}}}": _rate(metric, matchers, label)}
        return graph(title, reading, "cps", queries, span=(0, 1), colours=colours.get(label))

    colours = {
        "result": {"met": "green", "missed": "red", "unjudged": "blue"},
        "outcome": {"ok": "green", "late": "orange", "timeout": "red", "preempted": "blue"},
    }

    return [
        counter(
            "Met and missed",
            "Every scheduled ping, once. Unjudged ones lower coverage, not attainment.",
            "slo_pings_total",
            PAIRS,
            "result",
        ),
        counter(
            "Outcomes",
            f"Late is slow, timeout is lost, preempted is a busy GPU or CPU. {BY_NODE}",
            "pings_total",
            PAIRS_OR_NODE,
            "outcome",
        ),
        counter(
            "Pings not sent",
            f"Timeout, error, down and overrun are misses; the rest lower coverage. {BY_NODE}",
            "pings_unsent_total",
            PAIRS_OR_NODE,
            "reason",
        ),
    ]


def _faults() -> list[Json]:
    errors = _rate("errors_total", PAIRS_OR_NODE, "kind") + " > 0"
    none = _rate("errors_total", PAIRS_OR_NODE) + " == 0"
    return [
        graph(
            "NIC counters",
            "This node's chosen ports, for all traffic. Retransmits and sequence errors mean loss.",
            "cps",
            {"{{kind}}": _rate("nic_events_total", PORTS, "kind")},
            span=(0, 1),
            apart="transmit_wait",
        ),
        graph(
            "Errors",
            f"Retry_exceeded is a broken path; connect and control are a dead peer. {BY_NODE}",
            "cps",
            {"{{kind}}": lines(errors, "or", tag(none, "kind", "none"))},
            span=(0, 1),
        ),
    ]


def _by_peer() -> Json:
    return graph(
        "p99 by peer",
        "One slow line is a path. All lines of a rail are this node's NIC.",
        "s",
        {LINK_LEGEND: by("max", LINK, window_p99(PAIRS))},
        limits=DEADLINE,
        log=True,
    )


def _paths() -> list[Json]:
    # The worst path is that of whichever probe spreads over flow labels, not of the chosen one.
    paths = join(PORTS, chosen("peer"))
    columns = f"{LINK}, probe"
    median, flow_label = (
        by("max", columns, f"rdmapulse_worst_path_{it}{{{paths}}}")
        for it in ("median_seconds", "flow_label")
    )
    return [
        graph(
            "The slowest path",
            "The median of each pair's worst ECMP path.",
            "s",
            {LINK_LEGEND + ", {{probe}}": median},
            empty=NO_PATHS,
        ),
        table(
            "Flow label of the slowest path",
            "Give it to rdmapulse bench --flow_label to measure that path alone.",
            columns,
            {"flow label": Column(top(64, flow_label))},
            empty=NO_PATHS,
            ascending="peer",
        ),
    ]


def _environment() -> Json:
    return table(
        "Environment",
        "What each port runs on. A row that differs from the others is the suspect.",
        ENVIRONMENT,
        {"ports": Column(by("count", ENVIRONMENT, f"rdmapulse_environment_info{{{PORTS}}}"))},
        ascending="device",
    )


def board() -> Json:
    round_trip, stages = _latency()
    return dashboard(
        "pair",
        "Where does the time go between one node and its peers?",
        narrowing("node", "device", "port", "peer", "probe", single="node probe"),
        [changes(PORTS), incidents(PORTS)],
        [
            (8, [_by_peer(), round_trip]),
            (5, _conditions()),
            (7, _outcomes()),
            (7, _faults()),
            (7, [stages, *_comparisons()]),
            (8, _paths()),
            (6, [_environment()]),
        ],
    )
