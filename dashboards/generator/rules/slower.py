"""NICs and nodes that are clearly slower than like pairs, with no baseline and no deadline.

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
LEAST_LIKE_PAIRS = 5
LEAST_PAIRS_OF_A_NIC = 3

METHOD = "probe, engine, peer_engine, fabric"
LIKE = f"{METHOD}, {RAIL}, from_zone, to_zone, conditions"
NIC = f"{PORT}, {METHOD}"

CONDITIONS = "rdmapulse_pair_conditions_info"
ANY_MEDIAN = "rdmapulse:pair_median:seconds"
MEDIAN = "rdmapulse:comparable_pair_median:seconds"
RATIO = "rdmapulse:pair_to_like_pairs:ratio"
RISE = "rdmapulse:method_least_rise:ratio"
SLOW_NIC = "rdmapulse:nic_slower:bool"
SLOW_NODE = "rdmapulse:node_slower:bool"
SUSPECT = "rdmapulse:slower_suspect:bool"


def _quantile(share: float, labels: str, body: str) -> str:
    return nest(f"quantile by ({labels}) ", f"{share}, {body}")


def _medians() -> str:
    """Pairs within zones are alike. Pairs across zones are alike only between the same two."""
    window = select("rdmapulse_rtt_window_seconds", 'quantile="0.5"', NOT_BACKGROUND)
    medians = by("max", f"{LINK}, {METHOD}", f"{window} > 0")
    inside = copy(by("group", "zone", "rdmapulse_pair_up"), peer_zone="zone")
    across = copy(
        f"{medians} unless on (zone, peer_zone) {inside}", from_zone="zone", to_zone="peer_zone"
    )
    return lines(
        nest("", lines(across, f"or on ({PAIR}) {medians}")),
        f"and on ({PAIR}) rdmapulse_pair_up == 1",
        f"unless on ({LINK}) {FAILING}",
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


def _slow_nics() -> str:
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
    usual = lines(
        _quantile(0.5, LIKE, MEDIAN), f"and {by('count', LIKE, MEDIAN)} >= {LEAST_LIKE_PAIRS}"
    )
    spread = f"{SPREADS} * (1 - {_quantile(0.25, METHOD, RATIO)})"
    slow, nics = by("count", "node", SLOW_NIC), by("count", "node", by("group", PORT, RATIO))
    one = "{{ if $labels.device }}" + RAIL_NAME + " of {{ end }}" + NODE + " is"
    return [
        record(ANY_MEDIAN, _medians()),
        record(MEDIAN, _with_conditions(ANY_MEDIAN)),
        record(RATIO, lines(f"{MEDIAN} / on ({LIKE}) group_left ()", nest("", usual))),
        record(RISE, f"clamp_min({spread}, {LEAST_RISE})"),
        record(SLOW_NIC, _slow_nics()),
        record(SLOW_NODE, f"({slow} > 1) > 0.75 * {nics}"),
        record(SUSPECT, f"{SLOW_NODE} or on (node) {SLOW_NIC}"),
        alert(
            "SlowerThanPeers",
            few_or_count(SUSPECT, FEW["warning"]),
            wait=clock("10m"),
            severity="warning",
            summary=one_or_many(one, "NICs or nodes are") + " slower than like pairs",
            detail="Its medians are clearly above those of the same probe and rail elsewhere.",
        ),
    ]
