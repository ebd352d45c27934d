"""Rules as data."""

from dataclasses import dataclass
from typing import Any

import yaml

from ..promql import by, lines

Rule = dict[str, Any]

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
PEER = "{{ $labels.peer }}"
NODE = "{{ $labels.node }}"
RAIL_NAME = "{{ $labels.device }}:{{ $labels.port }}"


@dataclass(frozen=True)
class Clock:
    """Writes durations. Tests with real servers run the same rules many times faster."""

    speed: int

    def __call__(self, duration: str) -> str:
        return duration if self.speed == 1 else f"{round(self.seconds(duration) * 1000)}ms"

    def seconds(self, duration: str) -> float:
        return int(duration[:-1]) * SECONDS[duration[-1]] / self.speed


def record(name: str, expr: str, **labels: str) -> Rule:
    """A recording rule."""
    return {"record": name, "expr": expr} | ({"labels": labels} if labels else {})


def alert(name: str, expr: str, *, wait: str, severity: str, summary: str, detail: str) -> Rule:
    """An alerting rule, as yet without its links."""
    return {
        "alert": f"Rdmapulse{name}",
        "expr": expr,
        "for": wait,
        "labels": {"severity": severity},
        "annotations": {"summary": summary, "description": detail},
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


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(content: object) -> str:
    """Expressions of several lines keep their layout."""
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, width=120)
