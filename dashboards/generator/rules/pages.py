"""The alerts that page: one for each culprit, and links that no culprit explains."""

from ..promql import LINK, PORT, PORT_PROBE, RAIL, by, copy, lines
from ..subjects import PAIRS
from . import conditions, missing, per_subject
from .blame import AT, BLAME
from .conditions import PAGE_BURN
from .model import NODE, PEER, RAIL_NAME, Clock, Rule, alert, few_or_count, one_or_many, record
from .slo import BUDGET, DOWN, FAILING

CULPRIT = "rdmapulse:culprit_links:count"
UNBLAMED = "rdmapulse:link_unblamed:bool"
UNEXPLAINED = "rdmapulse:link_unexplained:bool"
FEW = per_subject.FEW["critical"]

ON_RAIL = "{{ if $labels.device }} on rail " + RAIL_NAME + "{{ end }}"
CULPRITS = [
    ("NicFailing", "nic", PORT, f"{RAIL_NAME} of {NODE} is failing"),
    ("NodeFailing", "node", "node", f"Node {NODE} is failing"),
    (
        "ZoneFailing",
        "(zone|uplink)(-rail)?",
        f"zone, {RAIL}",
        "Zone {{ $labels.zone }} is failing" + ON_RAIL,
    ),
    ("SpineFailing", "spine(-rail)?", RAIL, "Paths between zones are failing" + ON_RAIL),
    ("RailFailing", "rail", RAIL, f"Rail {RAIL_NAME} is failing"),
    ("FleetFailing", "fleet", "", "Pairs are failing on all rails and nodes"),
]
"""The name of an alert, its kinds of suspect, its labels and its summary."""


def _shifting(clock: Clock) -> Rule:
    """Each other page waits for a verdict that holds still, and some faults never give one."""
    others = (
        'ALERTS{alertstate="firing", severity="critical", '
        'alertname=~"Rdmapulse.+", alertname!~"Rdmapulse(ShiftingFault|MissRun|Loop.+)"}'
    )
    return alert(
        "ShiftingFault",
        lines(f"count({FAILING})", f"unless on () {others}"),
        wait=clock("10m"),
        severity="critical",
        summary="Pairs keep failing, in changing places",
        detail="Some have been failing for 10 minutes, and no culprit has held for 2.",
    )


def miss_run(clock: Clock) -> conditions.Condition:
    """It waits until a pair that went down is known to be failing."""
    return conditions.miss_run(PAIRS, clock, wait="2m")


def miss_runs(clock: Clock) -> list[Rule]:
    """A pair that is down makes a run too, which is left to the page that it raises or raised.

    That page takes three evaluations. A peer that has only just answered had other labels before.
    """
    lately = clock("15m")
    strangers = f'count_over_time({DOWN}{{peer_device=""}}[{lately}])'
    return per_subject.rules(
        PAIRS,
        miss_run(clock),
        clock,
        f"unless on ({LINK}) {FAILING}",
        f"unless on ({LINK}) count_over_time({FAILING}[{lately}]) >= 3",
        f"unless on ({PORT_PROBE}) ({strangers} unless {DOWN})",
    )


def rules(clock: Clock) -> list[Rule]:
    def page(name: str, expr: str, summary: str, detail: str) -> Rule:
        return alert(
            name, expr, wait=clock("2m"), severity="critical", summary=summary, detail=detail
        )

    def pair_page(name: str, state: str, summary: tuple[str, str], detail: str) -> Rule:
        links = by("group", LINK, f'{UNEXPLAINED}{{state="{state}"}}')
        one = f"{NODE} {RAIL_NAME} to {PEER} {summary[0]}"
        detail += " No NIC, node, zone or rail explains it."
        return page(name, few_or_count(links, FEW), one_or_many(one, f"pairs {summary[1]}"), detail)

    not_merged = "unless on (peer) " + copy(missing.MERGED, peer="node")
    counts = by("count", f"kind, {AT}", lines(BLAME, not_merged))
    named = copy(counts, node="at_node", zone="at_zone", device="at_device", port="at_port")
    # A link that flaps or has just come back stays one alert, and does not alternate between two.
    lately_down = f"(max_over_time({DOWN}[{clock('6m')}]) and on ({PORT_PROBE}) {BUDGET})"
    burning = f"spending the error budget over {PAGE_BURN} times too fast"
    explains = "It explains {{ $value }} pairs that are down or " + burning + "."
    return [
        *missing.rules(clock),
        record(CULPRIT, by("sum", f"kind, zone, {PORT}", named)),
        record(UNBLAMED, lines(f"{FAILING} unless on ({LINK}) {BLAME}", not_merged)),
        record(UNEXPLAINED, lines(UNBLAMED, f"and on ({LINK}) {lately_down}"), state="down"),
        record(UNEXPLAINED, lines(UNBLAMED, f"unless on ({LINK}) {lately_down}"), state="late"),
        *(
            page(name, by("sum", labels, f'{CULPRIT}{{kind=~"{kinds}"}}'), summary, explains)
            for name, kinds, labels, summary in CULPRITS
        ),
        pair_page(
            "PairDown", "down", ("is down", "are down"), "It is not connected, or is flapping."
        ),
        pair_page(
            "FastBurn",
            "late",
            ("is missing deadlines", "are missing deadlines"),
            f"Misses are {burning}.",
        ),
        _shifting(clock),
    ]
