"""The alerts that can wait for the morning. None repeats what a page says of a link."""

from ..promql import LINK, PAIR, PORT, by, copy, either, lines
from ..subjects import LOOPS, NOT_BACKGROUND, PAIRS
from . import conditions, per_subject
from .conditions import Condition
from .missing import MISSING
from .model import NODE, RAIL_NAME, Clock, Rule, alert, few_or_count, one_or_many, record
from .pages import CULPRIT
from .slo import DOWN, FAILING, PAUSED

FEW = per_subject.FEW["warning"]
ENGINES = ["cpu", "gpu-proxy", "gpu-assisted", "gpu"]
"""From the worst to the best."""

ENGINE_RANK = "rdmapulse:port_engine:rank"


def _warning(name: str, expr: str, wait: str, summary: str, detail: str) -> Rule:
    return alert(name, expr, wait=wait, severity="warning", summary=summary, detail=detail)


def _of_pairs(condition: Condition, clock: Clock) -> list[Rule]:
    unless = (f"unless on ({LINK}) {FAILING}", f"unless on ({PAIR}) {PAUSED}")
    return per_subject.rules(PAIRS, condition, clock, *unless)


def slow_burn(clock: Clock) -> list[Rule]:
    warning = _of_pairs(conditions.slow_burn(PAIRS, clock), clock)
    return [conditions.record_burn(PAIRS, "6h", clock), *warning]


def of_pairs(clock: Clock) -> list[Rule]:
    errors = lines(
        by("sum", PAIR, f"increase(rdmapulse_path_errors_total[{clock('15m')}]) > 0"),
        f"unless on ({LINK}) max_over_time({FAILING}[{clock('15m')}])",
    )
    every = [
        conditions.late_p99(PAIRS),
        conditions.high_jitter(PAIRS, NOT_BACKGROUND),
        conditions.regression(PAIRS),
        Condition(
            "CompletionErrors",
            errors,
            "5m",
            "Completion errors",
            "A request failed, stalled or was corrupted in the last 15 minutes.",
        ),
        Condition(
            "ProbeDown",
            DOWN,
            "10m",
            "Not connected",
            "The probe has no objective, so this pages nobody.",
        ),
        conditions.low_coverage(PAIRS, clock),
    ]
    return [rule for condition in every for rule in _of_pairs(condition, clock)]


def _engine(clock: Clock) -> list[Rule]:
    """A port should run what it ran in the last day, and what others with its hardware run."""
    models = "nic_model, gpu_model"
    ranks = (
        f"{rank} * "
        + by(
            "group",
            f"{PORT}, engine, {models}",
            f'rdmapulse_environment_info{{engine=~"{engine}(-on-cpu)?"}}',
        )
        for rank, engine in enumerate(ENGINES, 1)
    )
    earlier = by("max", PORT, f"max_over_time({ENGINE_RANK}[{clock('1d')}])")
    below = lines(
        either(
            f"{ENGINE_RANK} < on ({PORT}) group_left () {earlier}",
            f"{ENGINE_RANK} < on ({models}) group_left () {by('max', models, ENGINE_RANK)}",
        ),
        "unless on (node) (rdmapulse_paused == 1 or rdmapulse_paused_gpus > 0)",
    )
    series = "rdmapulse:port_warning:EngineDegraded"
    where = one_or_many(f"{NODE} {RAIL_NAME} runs", "ports run")
    return [
        record(ENGINE_RANK, "\nor\n".join(ranks)),
        record(series, by("group", f"{PORT}, engine", below)),
        _warning(
            "EngineDegraded",
            few_or_count(series, FEW, "engine"),
            clock("15m"),
            where + " the {{ $labels.engine }} engine",
            "A better one ran there in the last day, or runs on the same hardware elsewhere.",
        ),
    ]


def _failed_ports(clock: Clock) -> list[Rule]:
    """A port that never worked may have no pairs to fail. One that has may already page."""
    failed = lines(
        by("group", PORT, 'rdmapulse_port_state{state=~"failed|starting"} == 1'),
        f"unless on ({PORT}) {FAILING}",
    )
    series = "rdmapulse:port_warning:PortFailed"
    return [
        record(series, failed),
        _warning(
            "PortFailed",
            few_or_count(series, FEW),
            clock("10m"),
            one_or_many(f"{NODE} cannot use {RAIL_NAME}", "ports cannot be used"),
            "The daemon runs, but nothing is probed or answered there. Its status says why.",
        ),
    ]


def _silent(clock: Clock) -> str:
    """Nodes that peers still know or whose scrape fails, unless they paused or already page."""

    def peers(series: str) -> str:
        return by("group", "node", copy(by("group", "peer", series), node="peer"))

    seen = f"last_over_time(rdmapulse_build_info[{clock('6h')}]) and on (job, instance) up == 0"
    return lines(
        either(peers('rdmapulse_pair_up{peer_device!=""}'), by("group", "node", seen)),
        "unless on (node) rdmapulse_build_info",
        f"unless on (node) {CULPRIT}",
        f"unless on (node) {MISSING}",
        f"unless on (node) last_over_time(rdmapulse_paused[{clock('6h')}]) == 1",
        "unless on (node) " + peers(PAUSED),
    )


def _with_baseline(state: str) -> str:
    """Nodes with a pair or a loop in that state."""
    series = (it.metric("baseline_info", f'state="{state}"') for it in (PAIRS, LOOPS))
    return by("group", "node", "\nor\n".join(series))


def of_nodes(clock: Clock) -> list[Rule]:
    pings = f"rdmapulse_pings_total{{{NOT_BACKGROUND}}}"
    idle = by("sum", "node", f"rate({pings}[{clock('15m')}])") + " == 0"
    connected = by("max", "node", f"rdmapulse_pair_up{{{NOT_BACKGROUND}}}") + " == 1"
    starved = lines(
        by("max", "node", "rdmapulse_stuck_workers") + " > 0", "or", f"({idle} and {connected})"
    )
    return [
        *_engine(clock),
        *_failed_ports(clock),
        _warning(
            "ProbeSilent",
            _silent(clock),
            clock("10m"),
            f"{NODE} exports no metrics",
            "It is not paused, and nothing watches the pairs that it starts.",
        ),
        _warning(
            "NoMetrics",
            "absent(rdmapulse_build_info)",
            clock("10m"),
            "No rdmapulse daemon is scraped",
            "No other alert of these rules can see a fault.",
        ),
        _warning(
            "ProbeStarved",
            starved,
            clock("10m"),
            f"{NODE} is not probing",
            "A worker is stuck, or its pairs are up and it has sent no ping for 15 minutes.",
        ),
        _warning(
            "ReloadFailed",
            by("min", "node", "rdmapulse_config_last_reload_successful") + " == 0",
            clock("5m"),
            f"{NODE} refused its new config",
            "It runs on the old one, and would not start on the new.",
        ),
        _warning(
            "PeerSourceDown",
            by("min", "node, source", "rdmapulse_peer_source_up") + " == 0",
            clock("15m"),
            f"{NODE} cannot read its peers from " + "{{ $labels.source }}",
            "It keeps the last good list, so it misses nodes that join or leave.",
        ),
        _warning(
            "StateNotSaved",
            by("min", "node", "rdmapulse_state_last_write_successful") + " == 0",
            clock("15m"),
            f"{NODE} cannot write its state",
            "A restart would lose what it has learnt since the last good write.",
        ),
        _warning(
            "BaselinesLost",
            _with_baseline("unknown"),
            clock("5m"),
            f"{NODE} has lost its baselines",
            "It cannot see a regression until its present latency is accepted.",
        ),
        _warning(
            "BaselineUndecided",
            _with_baseline("undecided"),
            clock("15m"),
            f"{NODE} cannot tell whether it has regressed",
            "Some of its pairs or loops look slower without proof, or too little can be judged.",
        ),
    ]
