"""Gives each failing link to the one suspect that explains the most.

A suspect is a set of links: those of a NIC, a node, a zone, a rail. Its score is the sum of their
weights, so unwell links speak for it and healthy ones against it. A failing link goes to the best
suspect that it belongs to. The labels at_* say where an end of a link, or a suspect, is.

Suspects wider than a node are scored on bundles, the links of one rail between two zones, which
are far fewer.
"""

from dataclasses import dataclass

from ..promql import LINK, RAIL, by, copy, either, join, lines, nest, tag
from .model import Clock, Rule, record
from .slo import DOWN, FAILING, WEIGHT

BUNDLE = f"zone, peer_zone, {RAIL}"
AT_RAIL = "at_device, at_port"
AT = f"at_node, at_zone, {AT_RAIL}"

NIC_WEIGHT = "rdmapulse:nic_evidence:weight"
BUNDLE_WEIGHT = "rdmapulse:bundle_evidence:weight"
BUNDLE_ENDS = "rdmapulse:bundle_end_evidence:weight"
FAILING_ENDS = "rdmapulse:link_end_failing:bool"
VANISHED = "rdmapulse:node_vanished:bool"
NAMEABLE = "rdmapulse:node_nameable:bonus"
SCORE = "rdmapulse:suspect:score"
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
NARROW = [Kind("nic", f"at_node, {AT_RAIL}"), Kind("node", "at_node")]
WIDE = [
    Kind("rail", AT_RAIL),
    Kind("fleet", ""),
    Kind("spine-rail", AT_RAIL, ACROSS),
    Kind("spine", "", ACROSS),
    Kind("zone-rail", f"at_zone, {AT_RAIL}", ZONED),
    Kind("zone", "at_zone", ZONED),
    Kind("uplink-rail", f"at_zone, {AT_RAIL}", ACROSS),
    Kind("uplink", "at_zone", ACROSS),
]
KINDS = NARROW + WIDE
"""Of two that explain the same links, the earlier is named."""


def _link_ends(links: str) -> str:
    """Each link twice. A peer that has never answered is taken to be on the same rail."""
    on_rail = copy(links, at_device="device", at_port="port")
    far = copy(on_rail, at_node="peer")
    for label in ("device", "port"):
        far = f'label_replace({far}, "at_{label}", "$1", "peer_{label}", "(.+)")'
    return either(tag(copy(on_rail, at_node="node"), "end", "near"), tag(far, "end", "far"))


def _bundles() -> str:
    """Weights by bundle, with a label on those that join two different zones."""
    inside = copy(by("group", "zone", WEIGHT), peer_zone="zone")
    bundles = by("sum", BUNDLE, WEIGHT)
    zoned = by("sum", BUNDLE, WEIGHT + '{zone!="", peer_zone!=""}')
    across = nest("", lines(zoned, f"unless on (zone, peer_zone) {inside}"))
    return lines(tag(across, "across", "zones"), f"or on ({BUNDLE})", bundles)


def _bundle_ends() -> str:
    on_rail = copy(BUNDLE_WEIGHT, at_device="device", at_port="port")
    return lines(copy(on_rail, at_zone="zone"), "or", copy(on_rail, at_zone="peer_zone"))


def _vanished() -> str:
    return lines(
        by("group", "at_node", copy(DOWN, at_node="peer")),
        "unless on (at_node) " + copy("rdmapulse_build_info", at_node="node"),
    )


def _nameable(clock: Clock) -> str:
    """A node can be told from its peer if it has two, or has vanished.

    Vanishing also adds a point, for as long as its misses count, so that the blame does not pass
    to its only NIC when it returns.
    """
    neighbours = by("group", "node, peer", WEIGHT)
    both_ways = either(
        by("group", "at_node, other", copy(neighbours, at_node="node", other="peer")),
        by("group", "at_node, other", copy(neighbours, at_node="peer", other="node")),
    )
    vanished = f"max_over_time({VANISHED}[{clock('6m')}])"
    return lines(vanished, "or", f"0 * ({by('count', 'at_node', both_ways)} >= 2)")


def _narrow_score(kind: Kind) -> str:
    """One direction is enough: a firewall breaks only the links that are dialled towards a node."""
    sums = (by("sum", labels, NIC_WEIGHT) for labels in (kind.labels, join(kind.labels, "end")))
    bonus = NAMEABLE if kind.labels == "at_node" else f"0 * {NAMEABLE}"
    return lines(
        by("max", kind.labels, "\nor\n".join(sums)), f"+ on (at_node) group_left () {bonus}"
    )


def _members(kind: Kind, ends: str, unit: str, operator: str) -> str:
    """One series for each link or bundle of each suspect, even if both its ends are in there."""
    selector = f"{ends}{{{kind.matchers}}}" if kind.matchers else ends
    return by(operator, join(unit, kind.labels), selector)


def _score(kind: Kind) -> Rule:
    if kind in NARROW:
        total = _narrow_score(kind)
    else:
        total = by("sum", kind.labels, _members(kind, BUNDLE_ENDS, BUNDLE, "max"))
    precedence = (len(KINDS) - KINDS.index(kind)) / 100
    expr = nest("", f"{total} >= {LEAST_SCORE}") + f" + {precedence}"
    return record(SCORE, expr, kind=kind.name)


def _claim(kind: Kind, ends: str, unit: str) -> str:
    score = f'* on ({kind.labels}) group_left (kind) {SCORE}{{kind="{kind.name}"}}'
    return lines(_members(kind, ends, unit, "group"), score)


def _best(unit: str, claims: list[str]) -> str:
    return nest(f"topk by ({unit}) ", "1,\n" + "\nor\n".join(claims))


def rules(clock: Clock) -> list[Rule]:
    """They end in BLAME: one series for each failing link that has a culprit."""
    wide = f"{FAILING} * on ({BUNDLE}) group_left (kind, {AT}) {BUNDLE_BLAME}"
    return [
        record(NIC_WEIGHT, by("sum", f"at_node, {AT_RAIL}, end", _link_ends(WEIGHT))),
        record(VANISHED, _vanished()),
        record(NAMEABLE, _nameable(clock)),
        record(BUNDLE_WEIGHT, _bundles()),
        record(BUNDLE_ENDS, _bundle_ends()),
        *map(_score, KINDS),
        record(BUNDLE_BLAME, _best(BUNDLE, [_claim(kind, BUNDLE_ENDS, BUNDLE) for kind in WIDE])),
        record(FAILING_ENDS, _link_ends(FAILING)),
        record(BLAME, _best(LINK, [*(_claim(kind, FAILING_ENDS, LINK) for kind in NARROW), wide])),
    ]
