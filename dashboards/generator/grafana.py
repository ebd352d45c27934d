"""Dashboards, variables and annotations in Grafana's JSON model."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from .promql import join
from .rollups import MARKER

Json = dict[str, Any]
Row = tuple[int, Sequence[Json]]
"""A height in grid units, and the panels that have it."""

SOURCE = {"type": "prometheus", "uid": "${datasource}"}
TAG = "rdmapulse"
TITLES = {"slo": "Control-loop SLO", "fleet": "Fleet", "pair": "Pair", "change": "Change"}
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


def _marks(name: str, colour: str, series: str, title: str, text: str) -> Json:
    """An annotation at each time that is a value of `series`."""
    return {
        "name": name,
        "datasource": SOURCE,
        "enable": True,
        "iconColor": colour,
        "expr": f"1000 * {series}",
        "step": "60s",
        "useValueForTime": True,
        "titleFormat": title,
        "textFormat": text,
    }


def changes(matchers: str) -> Json:
    """Marks each change of environment at the time that the daemon gives for it."""
    series = f"rdmapulse_environment_last_change_timestamp_seconds{{{matchers}}}"
    latest = f"max by (fields, change) ({series})"
    return _marks("Environment changes", "purple", latest, "Changed: {{fields}}", "{{change}}")


def incidents(matchers: str) -> Json:
    """Marks when incidents began. Of those of one kind and cause in a step, it marks the last."""
    series = f"rdmapulse_last_incident_timestamp_seconds{{{matchers}}}"
    text = "On {{node}} {{device}}:{{port}}. Likely cause: {{cause}}"
    latest = f"topk by (kind, cause) (1, {series})"
    return _marks("Incidents", "red", latest, "Incident: {{kind}}", text)


def loop_incidents(matchers: str) -> Json:
    series = f"rdmapulse_loop_last_incident_timestamp_seconds{{{matchers}}}"
    text = "Loop {{loop}} on {{node}}. Likely cause: {{cause}}"
    return _marks("Incidents of loops", "orange", series, "Incident: {{kind}}", text)


def link_to(board: str, *parameters: str) -> str:
    """The address of another dashboard, on the same data source."""
    kept = ("${datasource:queryparam}", "${hide:queryparam}")
    return f"/d/{TAG}-{board}?" + "&".join((*kept, *parameters))


def _links(here: str) -> list[Json]:
    """Pair shows one node, so it takes no choice of nodes or zones and hands none back."""

    def link(there: str) -> Json:
        names = ["probe", "device", "port"]
        if here == "pair":
            names = ["probe"]
        elif there != "pair":
            names += ["zone", "node"]
        return {
            "type": "link",
            "title": TITLES[there],
            "url": link_to(there, *(f"${{{it}:queryparam}}" for it in names)),
            "tags": [],
            "asDropdown": False,
            "includeVars": False,
            "keepTime": True,
            "targetBlank": False,
            "icon": "dashboard",
            "tooltip": "",
        }

    return [link(there) for there in TITLES if there != here]


def section(title: str) -> Row:
    """A heading, which folds the rows below it away."""
    return 1, [{"type": "row", "title": title, "collapsed": False, "panels": []}]


def _lay_out(rows: Sequence[Row]) -> list[Json]:
    """The panels of a row share its width."""
    panels: list[Json] = []
    top = 0
    for height, row in rows:
        edges = [index * COLUMNS // len(row) for index in range(len(row) + 1)]
        for panel, (left, right) in zip(row, pairwise(edges), strict=True):
            place = {"x": left, "y": top, "w": right - left, "h": height}
            panels.append({"id": len(panels) + 1, "gridPos": place} | panel)
        top += height
    return panels


def dashboard(
    name: str,
    description: str,
    variables: Sequence[Json],
    annotations: Sequence[Json],
    rows: Sequence[Row],
) -> Json:
    """A dashboard with the variables that all have, and links to the others."""
    source = {"type": "datasource", "name": "datasource", "label": "Source", "query": "prometheus"}
    hide = choice("hide", "Hide", ["emulated", "nothing"], "Choose nothing to see the demo.")
    return {
        "uid": f"{TAG}-{name}",
        "title": f"{TAG} / {TITLES[name]}",
        "description": description,
        "tags": [TAG],
        "schemaVersion": 39,
        "editable": True,
        "graphTooltip": 1,
        "time": {"from": "now-1h", "to": "now"},
        "refresh": "1m",
        "links": _links(name),
        "templating": {"list": [source, hide, *variables]},
        "annotations": {"list": list(annotations)},
        "panels": _lay_out(rows),
    }
