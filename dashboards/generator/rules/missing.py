"""Daemons that are missing together, as in a stalled rollout, are one fault.

Blame still names each of their nodes. Only the pages are merged.
"""

from ..promql import by, copy, lines
from .blame import lately_vanished
from .model import Clock, Rule, alert, record
from .slo import FAILING

LEAST = 3
"""Fewer nodes get a page each."""

MISSING = "rdmapulse:node_missing:bool"
MANY = "rdmapulse:nodes_missing:count"
MERGED = f"({MISSING} and on () {MANY})"
"""The nodes that have no page of their own."""


def rules(clock: Clock) -> list[Rule]:
    """A node counts from its second evaluation, so a rollout that keeps moving does not.

    The count lasts until the last node is back, which would otherwise page again by itself.
    """
    unreached = by("group", "node", copy(by("group", "peer", FAILING), node="peer"))
    count = f"count({MISSING} and {MISSING} offset {clock('1m')})"
    return [
        record(MISSING, lines(unreached, f"and {lately_vanished(clock)}")),
        record(MANY, lines(f"{count} >= {LEAST}", "or", f"{count} and {MANY}")),
        alert(
            "DaemonsMissing",
            MANY,
            wait=clock("1m"),
            severity="critical",
            summary="Daemons are missing on {{ $value }} of the nodes",
            detail="They export no metrics, and their peers cannot reach them. Is a rollout stalled?",
        ),
    ]
