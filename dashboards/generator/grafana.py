"""Dashboards, variables and annotations in Grafana's JSON model."""

from collections.abc import Sequence
from typing import Any

from .promql import join
from .rollups import MARKER

Json = dict[str, Any]

SOURCE = {"type": "prometheus", "uid": "${datasource}"}
TAG = "rdmapulse"
COLUMNS = 24
EVERYTHING = "(?s).*"
"""Also matches a label that is absent, such as the zone of a node that has none."""
REAL = 'device!="$hide"'


def chosen(*names: str, or_absent: bool = False) -> str:
    """Matchers for the variables of these labels.

    Grafana's default escaping can leave a double quote as it is, so the regex is a raw string.
    With `or_absent`, series match that lack the label at this level of detail.
    """
    return join(*(f"{name}=~`${{{name}:regex}}{'|' if or_absent else ''}`" for name in names))


def choice(name: str, label: str, values: Sequence[str], description: str) -> Json:
    """A variable with fixed values. The first is the default."""
    options = [{"text": it, "value": it, "selected": it == values[0]} for it in values]
    return {
        "type": "custom",
        "name": name,
        "label": label,
        "description": description,
        "query": ",".join(values),
        "options": options,
        "current": options[0],
    }


def label_values(name: str, series: str, *, many: bool = True, first: str = "") -> Json:
    """A variable over the values of the label of its name."""
    variable: Json = {
        "type": "query",
        "name": name,
        "label": name.replace("_", " ").capitalize(),
        "datasource": SOURCE,
        "query": f"label_values({series}, {name})",
        "refresh": 2,
        "sort": 7,
    }
    if many:
        everything = {"text": "All", "value": "$__all"}
        variable |= {"multi": True, "includeAll": True, "allValue": EVERYTHING}
        variable["current"] = everything
    elif first:
        variable["current"] = {"text": first, "value": first}
    return variable


def rules_gate(*narrowing: str) -> Json:
    """The hidden variable that rollups.py describes. The marker has none of these labels."""
    marker = f"{MARKER}{{{chosen(*narrowing)}}}"
    return label_values("rules", marker, many=False) | {"hide": 2, "skipUrlSync": True}


def changes(matchers: str) -> Json:
    """Marks each change of environment at the time that the daemon gives for it."""
    series = f"rdmapulse_environment_last_change_timestamp_seconds{{{matchers}}}"
    return {
        "name": "Environment changes",
        "datasource": SOURCE,
        "enable": True,
        "iconColor": "purple",
        "expr": f"1000 * max by (fields, change) ({series})",
        "step": "60s",
        "useValueForTime": True,
        "titleFormat": "Changed: {{fields}}",
        "textFormat": "{{change}}",
    }


def _lay_out(rows: Sequence[Sequence[Json]]) -> list[Json]:
    """The panels of a row share its width."""
    panels: list[Json] = []
    top = 0
    for row in rows:
        width = COLUMNS // len(row)
        height = {"stat": 4, "table": 10}.get(row[0]["type"], 8)
        for column, panel in enumerate(row):
            place = {"x": column * width, "y": top, "w": width, "h": height}
            panels.append({"id": len(panels) + 1, "gridPos": place} | panel)
        top += height
    return panels


def dashboard(
    name: str,
    title: str,
    description: str,
    variables: Sequence[Json],
    annotation: Json,
    rows: Sequence[Sequence[Json]],
) -> Json:
    """A dashboard with the variables that all have, and links to the others."""
    source = {"type": "datasource", "name": "datasource", "label": "Source", "query": "prometheus"}
    hide = choice("hide", "Hide", ["emulated", "nothing"], "Choose nothing to see the demo.")
    links = {
        "type": "dashboards",
        "title": TAG,
        "tags": [TAG],
        "asDropdown": False,
        "includeVars": True,
        "keepTime": True,
        "targetBlank": False,
        "icon": "dashboard",
        "tooltip": "",
    }
    return {
        "uid": f"{TAG}-{name}",
        "title": f"{TAG} / {title}",
        "description": description,
        "tags": [TAG],
        "schemaVersion": 39,
        "editable": True,
        "graphTooltip": 1,
        "time": {"from": "now-1h", "to": "now"},
        "refresh": "1m",
        "links": [links],
        "templating": {"list": [source, hide, *variables]},
        "annotations": {"list": [annotation]},
        "panels": _lay_out(rows),
    }
