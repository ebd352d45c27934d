"""Gives each failing link to the one suspect that explains the most.

A suspect is a set of links: those of a NIC, a node, a zone, a rail. Its score is the sum of their
weights, so unwell links speak for it and healthy ones against it. A failing link goes to the best
suspect that it belongs to. The labels at_* say where a suspect is.

Links are many, so their weights are first summed by port, for NICs and nodes, and by bundle, the
links of one rail between two zones, for all that is wider. Every link belongs to the fleet, so a
suspect that scores less than the fleet is dropped at once, which keeps the widest faults cheap.
"""

from dataclasses import dataclass

from ..promql import LINK, PORT, RAIL, by, copy, either, join, lines, nest, tag
from .model import Clock, Rule, record
from .slo import DOWN, FAILING, WEIGHT

BUNDLE = f"zone, peer_zone, {RAIL}"
FAR_PORT = "peer, peer_device, peer_port"
AT_RAIL = "at_device, at_port"
AT = f"at_node, at_zone, {AT_RAIL}"

NIC_WEIGHT = "rdmapulse:nic_evidence:weight"
BUNDLE_WEIGHT = "rdmapulse:bundle_evidence:weight"
BUNDLE_ENDS = "rdmapulse:bundle_end_evidence:weight"
NEIGHBOURS = "rdmapulse:node_peer:bool"
VANISHED = "rdmapulse:node_vanished:bool"
NAMEABLE = "rdmapulse:node_nameable:bonus"
SCORE = "rdmapulse:suspect:score"
NIC_BLAME = "rdmapulse:nic_blame:score"
BUNDLE_BLAME = "rdmapulse:bundle_blame:score"
BLAME = "rdmapulse:link_blame:score"

LEAST_SCORE = 2
"""One link alone is a bad pair."""


@dataclass(frozen=True)
class Kind:
    """A kind of suspect: the labels that name one, and the ends that belong to any."""

    name: str
    labels: str
    matchers: str = ""


ACROSS = 'across="zones"'
ZONED = 'at_zone!=""'
NIC, NODE = NARROW = [Kind("nic", PORT), Kind("node", "node")]
FLEET = Kind("fleet", "")
WIDE = [
    Kind("rail", AT_RAIL),
    FLEET,
    Kind("spine-rail", AT_RAIL, ACROSS),
    Kind("spine", "", ACROSS),
    Kind("zone-rail", f"at_zone, {AT_RAIL}", ZONED),
    Kind("zone", "at_zone", ZONED),
    Kind("uplink-rail", f"at_zone, {AT_RAIL}", ACROSS),
    Kind("uplink", "at_zone", ACROSS),
]
KINDS = NARROW + WIDE
"""Of two that explain the same links, the earlier is named."""


def _nic_weights() -> list[Rule]:
    """For each port, the sum of the links that it starts and the sum of those that it answers.

    A peer that has never answered has no device yet, and is taken to be on the same rail.
    """
    answered = by("sum", FAR_PORT, WEIGHT + '{peer_device!=""}')
    unanswered = by("sum", f"peer, {RAIL}", WEIGHT + '{peer_device=""}')
    far = lines(
        copy(answered, node="peer", device="peer_device", port="peer_port"),
        "or",
        copy(unanswered, node="peer"),
    )
    return [
        record(NIC_WEIGHT, by("sum", PORT, WEIGHT), end="near"),
        record(NIC_WEIGHT, by("sum", PORT, far), end="far"),
    ]


def _bundle_ends() -> str:
    """Each bundle at both its zones, with a label if those differ."""
    inside = copy(by("group", "zone", BUNDLE_WEIGHT), peer_zone="zone")
    zoned = BUNDLE_WEIGHT + '{zone!="", peer_zone!=""}'
    across = tag(f"{zoned} unless on (zone, peer_zone) {inside}", "across", "zones")
    bundles = nest("", lines(across, f"or on ({BUNDLE}) {BUNDLE_WEIGHT}"))
    ends = either(copy(bundles, at_zone="zone"), copy(bundles, at_zone="peer_zone"))
    return copy(ends, at_device="device", at_port="port")


def _vanished() -> str:
    peers = copy(by("group", "peer", DOWN), node="peer")
    return lines(by("group", "node", peers), "unless on (node) rdmapulse_build_info")


def lately_vanished(clock: Clock) -> str:
    """Nodes that have vanished, for as long as the misses of that count."""
    return f"max_over_time({VANISHED}[{clock('6m')}])"


def _nameable(clock: Clock) -> str:
    """A node can be told from its peer if it has two, or has vanished.

    Vanishing also adds a point, so that the blame does not pass to its only NIC when it returns.
    """
    both_ways = either(
        by("group", "node, other", copy(NEIGHBOURS, other="peer")),
        by("group", "node, other", copy(NEIGHBOURS, other="node", node="peer")),
    )
    return lines(lately_vanished(clock), "or", f"0 * ({by('count', 'node', both_ways)} >= 2)")


def _narrow_score(kind: Kind) -> str:
    """One direction is enough: a firewall breaks only the links that are dialled towards a node."""
    sums = (by("sum", labels, NIC_WEIGHT) for labels in (kind.labels, join(kind.labels, "end")))
    bonus = NAMEABLE if kind == NODE else f"0 * {NAMEABLE}"
    return lines(by("max", kind.labels, "\nor\n".join(sums)), f"+ on (node) group_left () {bonus}")


def _members(kind: Kind, ends: str, unit: str, operator: str) -> str:
    """One series for each port or bundle of each suspect, even if both its ends are in there."""
    selector = f"{ends}{{{kind.matchers}}}" if kind.matchers else ends
    return by(operator, join(unit, kind.labels), selector)


def _score(kind: Kind) -> Rule:
    if kind in NARROW:
        total = _narrow_score(kind)
    else:
        total = by("sum", kind.labels, _members(kind, BUNDLE_ENDS, BUNDLE, "max"))
    precedence = (len(KINDS) - KINDS.index(kind)) / 100
    expr = nest("", f"{total} >= {LEAST_SCORE}") + f" + {precedence}"
    if kind != FLEET:
        expr = lines(expr, f'> scalar(max({SCORE}{{kind="{FLEET.name}"}}) or vector(0))')
    return record(SCORE, expr, kind=kind.name)


def _claim(kind: Kind, ends: str, unit: str) -> str:
    score = f'* on ({kind.labels}) group_left (kind) {SCORE}{{kind="{kind.name}"}}'
    return lines(_members(kind, ends, unit, "group"), score)


def _best(unit: str, claims: list[str]) -> str:
    return nest(f"topk by ({unit}) ", "1,\n" + "\nor\n".join(claims))


def _nic_blame() -> str:
    """The better of each port's NIC and its node."""
    scores = by("max", f"kind, {PORT}", f'{SCORE}{{kind="{NIC.name}"}}')
    nic = copy(scores, at_device="device", at_port="port")
    return copy(_best(PORT, [nic, _claim(NODE, NIC_WEIGHT, PORT)]), at_node="node")


def _link_blame() -> str:
    """The best of the suspects of a link's own port, its peer's port and its bundle."""
    far = copy(NIC_BLAME, peer="node", peer_device="device", peer_port="port")
    sources = [
        (FAILING, PORT, NIC_BLAME),
        (FAILING, FAR_PORT, far),
        (FAILING + '{peer_device=""}', f"peer, {RAIL}", copy(NIC_BLAME, peer="node")),
        (FAILING, BUNDLE, BUNDLE_BLAME),
    ]
    claims = [
        lines(f"{links} * on ({labels}) group_left (kind, {AT})", best)
        for links, labels, best in sources
    ]
    return _best(LINK, claims)


def evidence(clock: Clock) -> list[Rule]:
    """What blame needs to know of nodes."""
    return [
        record(NEIGHBOURS, by("group", "node, peer", WEIGHT)),
        record(VANISHED, _vanished()),
        record(NAMEABLE, _nameable(clock)),
    ]


def rules() -> list[Rule]:
    """They end in BLAME: one series for each failing link that has a culprit."""
    return [
        *_nic_weights(),
        record(BUNDLE_WEIGHT, by("sum", BUNDLE, WEIGHT)),
        record(BUNDLE_ENDS, _bundle_ends()),
        _score(FLEET),
        *(_score(kind) for kind in KINDS if kind != FLEET),
        record(NIC_BLAME, _nic_blame()),
        record(BUNDLE_BLAME, _best(BUNDLE, [_claim(kind, BUNDLE_ENDS, BUNDLE) for kind in WIDE])),
        record(BLAME, _link_blame()),
    ]
