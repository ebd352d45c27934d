"""Turns a condition into an alert for each pair or loop, or into one for many of them."""

from ..promql import join, lines, nest
from ..subjects import PAIRS, Subject
from .conditions import Condition
from .model import NODE, PEER, RAIL_NAME, Clock, Rule, alert, few_or_count, one_or_many, record

FEW = {"critical": 4, "warning": 16}
"""By severity, how many subjects get an alert each."""


def recorded(subject: Subject, condition: Condition) -> str:
    """The name of the series that lists the subjects."""
    kind = "page" if condition.severity == "critical" else "warning"
    return f"rdmapulse:{subject.name}_{kind}:{condition.name}"


def rules(subject: Subject, condition: Condition, clock: Clock, *unless: str) -> list[Rule]:
    """`unless` has the clauses that leave out subjects of which another alert speaks."""
    series = recorded(subject, condition)
    if subject == PAIRS:
        where = one_or_many(f"{NODE} {RAIL_NAME} to {PEER}", "pairs")
    else:
        where = one_or_many(NODE, "nodes")
    return [
        record(series, lines(nest("", condition.expr), *unless)),
        alert(
            subject.alert_prefix + condition.name,
            few_or_count(series, FEW[condition.severity], join(subject.group, condition.labels)),
            wait=clock(condition.wait),
            severity=condition.severity,
            summary=f"{condition.what}: {where}, {subject.group} {{{{ $labels.{subject.group} }}}}",
            detail=condition.detail,
        ),
    ]
