"""NICs and nodes that are clearly slower than their like, with no baseline and no deadline.

`rdmapulse status` has the same method and thresholds. docs/development/fleet.md explains them.
"""

from ..promql import LINK, PAIR, PORT, RAIL, by, copy, either, lines, nest, select, tag
from ..subjects import NOT_BACKGROUND
from .model import NODE, RAIL_NAME, Clock, Rule, alert, few_or_count, one_or_many, record
from .per_subject import FEW
from .slo import FAILING

LEAST_RISE = 0.125
SPREADS = 6
LEAST_RISE_SECONDS = 0.5e-6
LEAST_LIKE_PORTS = 3
LEAST_LIKE_PAIRS = 5
LEAST_PAIRS_OF_A_NIC = 3

METHOD = "probe, engine, peer_engine, fabric"
LIKE = f"{METHOD}, {RAIL}, from_zone, to_zone, conditions"
NIC = f"{PORT}, {METHOD}"

CONDITIONS = "rdmapulse_pair_conditions_info"
LOOPBACK = "rdmapulse:idle_loopback_median:seconds"
LOOPBACK_RATIO = "rdmapulse:loopback_to_like_ports:ratio"
SLOW_LOOPBACK = "rdmapulse:loopback_slower:bool"
ANY_MEDIAN = "rdmapulse:pair_median:seconds"
MEDIAN = "rdmapulse:comparable_pair_median:seconds"
RATIO = "rdmapulse:pair_to_like_pairs:ratio"
RISE = "rdmapulse:method_least_rise:ratio"
SLOW_NIC = "rdmapulse:nic_slower:bool"
SLOW_NODE = "rdmapulse:node_slower:bool"
SUSPECT = "rdmapulse:slower_suspect:bool"


def _quantile(share: float, labels: str, body: str) -> str:
    return nest(f"quantile by ({labels}) ", f"{share}, {body}")


def _to_like(medians: str, like: str, least: int) -> str:
    """Divides each median by that of its like, if there are enough of those."""
    usual = lines(_quantile(0.5, like, medians), f"and {by('count', like, medians)} >= {least}")
    return lines(f"{medians} / on ({like}) group_left ()", nest("", usual))


def _least_rise(ratios: str, labels: str) -> str:
    return f"clamp_min({SPREADS} * (1 - {_quantile(0.25, labels, ratios)}), {LEAST_RISE})"


def _slow_loopbacks() -> str:
    """A port whose pairs all fail has another alert, and is left out."""
    rise = _least_rise(LOOPBACK_RATIO, "conditions")
    slow = lines(
        f"{LOOPBACK_RATIO} > on (conditions) group_left () (1 + {rise})",
        f"and {LOOPBACK} - {LOOPBACK} / {LOOPBACK_RATIO} > {LEAST_RISE_SECONDS}",
        f"and on ({PORT}) (rdmapulse_pair_up == 1 unless on ({LINK}) {FAILING})",
    )
    return by("group", PORT, slow)


def _medians() -> str:
    """Pairs within zones are alike. Pairs across zones are alike only between the same two."""
    has_zones = 'zone!="", peer_zone!=""'
    window = select("rdmapulse_rtt_window_seconds", 'quantile="0.5"', NOT_BACKGROUND, has_zones)
    slow_peer = copy(SLOW_LOOPBACK, peer="node", peer_device="device", peer_port="port")
    medians = by("max", f"{LINK}, {METHOD}", f"{window} > 0")
    inside = copy(by("group", "zone", "rdmapulse_pair_up"), peer_zone="zone")
    across = copy(
        f"{medians} unless on (zone, peer_zone) {inside}", from_zone="zone", to_zone="peer_zone"
    )
    return lines(
        nest("", lines(across, f"or on ({PAIR}) {medians}")),
        f"and on ({PAIR}) rdmapulse_pair_up == 1",
        f"unless on ({LINK}) {FAILING}",
        f"unless on ({PORT}) {SLOW_LOOPBACK}",
        f"unless on (peer, peer_device, peer_port) {slow_peer}",
    )


def _with_conditions(medians: str) -> str:
    """Gives each pair its conditions, and leaves out those whose medians follow the load."""
    known = by("group", f"{PAIR}, conditions", CONDITIONS)
    return lines(
        nest(
            "",
            lines(
                f"{medians} * on ({PAIR}) group_left (conditions)",
                nest(f"topk by ({PAIR}) ", f"1, {known}"),
                f"or on ({PAIR}) {medians}",
            ),
        ),
        f'unless on ({PAIR}) {CONDITIONS}{{follows_load="true"}}',
    )


def _at_both_ends(series: str) -> str:
    """Each pair once at its own port, and once at its peer's."""
    moved = copy(series, source="node", node="peer", device="peer_device", port="peer_port")
    return either(series, tag(moved, "end", "far"))


def _nics_with_slow_pairs() -> str:
    ratios = _at_both_ends(RATIO)
    seconds = _at_both_ends(f"({MEDIAN} - {MEDIAN} / {RATIO})")
    conditions = (
        f"{_quantile(0.5, NIC, ratios)} > on ({METHOD}) group_left () (1 + {RISE})",
        f"{_quantile(0.25, NIC, ratios)} > on ({METHOD}) group_left () (1 + {RISE} / 2)",
        f"{by('count', NIC, ratios)} >= {LEAST_PAIRS_OF_A_NIC}",
        f"{_quantile(0.5, NIC, seconds)} > {LEAST_RISE_SECONDS}",
    )
    return by("group", PORT, "\nand\n".join(nest("", it) for it in conditions))


def rules(clock: Clock) -> list[Rule]:
    """A node stands for its NICs if it has several, and over three quarters of them are slow."""
    compared = by("group", PORT, f"{RATIO} or {LOOPBACK_RATIO}")
    slow, nics = by("count", "node", SLOW_NIC), by("count", "node", compared)
    loopbacks = by("max", f"{PORT}, conditions", "rdmapulse_loopback_idle_median_seconds")
    one = "{{ if $labels.device }}" + RAIL_NAME + " of {{ end }}" + NODE + " is"
    return [
        record(LOOPBACK, loopbacks),
        record(LOOPBACK_RATIO, _to_like(LOOPBACK, f"{RAIL}, conditions", LEAST_LIKE_PORTS)),
        record(SLOW_LOOPBACK, _slow_loopbacks()),
        record(ANY_MEDIAN, _medians()),
        record(MEDIAN, _with_conditions(ANY_MEDIAN)),
        record(RATIO, _to_like(MEDIAN, LIKE, LEAST_LIKE_PAIRS)),
        record(RISE, _least_rise(RATIO, METHOD)),
        record(SLOW_NIC, lines(SLOW_LOOPBACK, f"or {_nics_with_slow_pairs()}")),
        record(SLOW_NODE, f"({slow} > 1) > 0.75 * {nics}"),
        record(SUSPECT, f"{SLOW_NODE} or on (node) {SLOW_NIC}"),
        alert(
            "SlowerThanPeers",
            few_or_count(SUSPECT, FEW["warning"]),
            wait=clock("10m"),
            severity="warning",
            summary=one_or_many(one, "NICs or nodes are") + " slower than peers",
            detail="Its loopback, or the medians of its pairs, are clearly above those elsewhere.",
        ),
    ]
