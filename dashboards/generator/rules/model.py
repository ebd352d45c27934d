"""Rules as data."""

from dataclasses import dataclass

from ..promql import by, lines

Rule = dict[str, object]

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
PEER = "{{ $labels.peer }}"
NODE = "{{ $labels.node }}"
RAIL_NAME = "{{ $labels.device }}:{{ $labels.port }}"


@dataclass(frozen=True)
class Clock:
    """Writes durations. Tests with real servers run the same rules many times faster."""

    speed: int

    def __call__(self, duration: str) -> str:
        if self.speed == 1:
            return duration
        return f"{int(duration[:-1]) * SECONDS[duration[-1]] * 1000 // self.speed}ms"


def record(name: str, expr: str, **labels: str) -> Rule:
    """A recording rule."""
    return {"record": name, "expr": expr} | ({"labels": labels} if labels else {})


def alert(name: str, expr: str, *, wait: str, severity: str, summary: str, detail: str) -> Rule:
    """An alerting rule, with a pointer to its entry in the runbook."""
    name = f"Rdmapulse{name}"
    return {
        "alert": name,
        "expr": expr,
        "for": wait,
        "labels": {"severity": severity},
        "annotations": {
            "summary": summary,
            "description": detail,
            "runbook": f"docs/runbook.md#{name.lower()}",
        },
    }


def few_or_count(series: str, limit: int, labels: str = "") -> str:
    """The series themselves while they are few, else only their count by `labels`."""
    return lines(
        f"({series} and on () count({series}) <= {limit})",
        "or",
        f"({by('count', labels, series)} and on () count({series}) > {limit})",
    )


def one_or_many(one: str, many: str) -> str:
    """A template for both shapes of `few_or_count`. `many` follows the count."""
    return "{{ if $labels.node }}" + one + "{{ else }}{{ $value }} " + many + "{{ end }}"
