"""The kinds of panel. Each takes a title, a line on how to read it, a unit and its queries."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from .grafana import SOURCE, TAG, Json

Steps = Sequence[tuple[float | None, str]]
PLAIN: Steps = [(None, "text")]
RED_FROM_ONE: Steps = [(None, "green"), (1, "red")]

LIMITS = "/^(deadline|objective|budget|baseline)$/"
"""Series of these names are drawn as a dashed red line."""


def _panel(kind: str, title: str, reading: str, targets: list[Json], defaults: Json) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": reading,
        "datasource": SOURCE,
        "targets": [
            {"refId": letter, "datasource": SOURCE} | target
            for letter, target in zip(ascii_uppercase, targets, strict=False)
        ],
        "fieldConfig": {"defaults": defaults, "overrides": []},
    }


def _instant(expr: str, form: str) -> Json:
    return {"expr": expr, "instant": True, "range": False, "format": form}


def _colours(steps: Steps) -> Json:
    listed = [{"value": value, "color": colour} for value, colour in steps]
    return {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": listed}}


def _override(matcher: str, options: str, properties: Json) -> Json:
    listed = [{"id": key, "value": value} for key, value in properties.items()]
    return {"matcher": {"id": matcher, "options": options}, "properties": listed}


def stat(
    title: str, reading: str, unit: str, expr: str, steps: Steps = PLAIN, decimals: int = 0
) -> Json:
    """One number."""
    defaults = {"unit": unit, "decimals": decimals} | _colours(steps)
    return _panel("stat", title, reading, [_instant(expr, "time_series")], defaults) | {
        "options": {
            "reduceOptions": {"calcs": ["lastNotNull"]},
            "orientation": "auto",
            "colorMode": "value",
            "graphMode": "none",
            "justifyMode": "auto",
            "textMode": "value",
            "wideLayout": True,
            "showPercentChange": False,
            "percentChangeColorMode": "standard",
        }
    }


def graph(
    title: str,
    reading: str,
    unit: str,
    queries: Mapping[str, str],
    *,
    log: bool = False,
    stacked: bool = False,
    apart: str = "",
) -> Json:
    """Lines over time, from queries by their legends. The line `apart` gets the right axis."""
    custom: Json = {"lineWidth": 1, "showPoints": "never"}
    if log:
        custom["scaleDistribution"] = {"type": "log", "log": 10}
    if stacked:
        custom |= {"stacking": {"mode": "normal", "group": "A"}, "fillOpacity": 40}
    targets = [{"expr": expr, "legendFormat": legend} for legend, expr in queries.items()]
    defaults = {"unit": unit, "color": {"mode": "palette-classic"}, "custom": custom}
    panel = _panel("timeseries", title, reading, targets, defaults)
    limit = {
        "color": {"mode": "fixed", "fixedColor": "red"},
        "custom.lineStyle": {"fill": "dash", "dash": [10, 10]},
    }
    panel["fieldConfig"]["overrides"] = [_override("byRegexp", LIMITS, limit)]
    if apart:
        right = _override("byName", apart, {"custom.axisPlacement": "right"})
        panel["fieldConfig"]["overrides"].append(right)
    legend = {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []}
    return panel | {"options": {"legend": legend, "tooltip": {"mode": "multi", "sort": "desc"}}}


def heat_map(title: str, reading: str, buckets: str) -> Json:
    """Rates of a histogram's buckets over time."""
    target = {"expr": buckets, "format": "heatmap", "legendFormat": "{{le}}"}
    colour = {"mode": "scheme", "scheme": "Oranges", "fill": "dark-orange", "reverse": False}
    return _panel("heatmap", title, reading, [target], {}) | {
        "maxDataPoints": 120,
        "options": {
            "calculate": False,
            "color": colour | {"scale": "exponential", "exponent": 0.3, "steps": 64},
            "cellGap": 1,
            "cellValues": {"unit": "cps"},
            "filterValues": {"le": 1e-9},
            "rowsFrame": {"layout": "le"},
            "yAxis": {"unit": "s", "axisPlacement": "left"},
            "showValue": "never",
            "exemplars": {"color": "purple"},
            "legend": {"show": True},
            "tooltip": {"mode": "single", "yHistogram": True},
        },
    }


def _table(title: str, reading: str, expr: str, defaults: Json, *steps: Json) -> Json:
    return _panel("table", title, reading, [_instant(expr, "table")], defaults) | {
        "options": {"showHeader": True, "frameIndex": 0, "cellHeight": "sm"},
        "transformations": list(steps),
    }


def table(
    title: str,
    reading: str,
    unit: str,
    expr: str,
    labels: str,
    value: str,
    *,
    to_pair: bool = False,
    empty: str = "",
) -> Json:
    """A row for each series, the largest value first. With `to_pair`, a row links to its pair."""
    columns = [*labels.split(", "), "Value"]
    organize = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate(columns)},
        "renameByName": {"Value": value}
        | {name: name.removeprefix("at_") for name in columns if name.startswith("at_")},
    }
    panel = _table(
        title,
        reading,
        expr,
        {"noValue": empty} if empty else {},
        {"id": "sortBy", "options": {"sort": [{"field": "Value", "desc": True}]}},
        {"id": "organize", "options": organize},
    )
    properties: Json = {"unit": unit}
    if to_pair:
        names = ("node", "device", "port", "peer", "probe")
        pair = "&".join(f"var-{it}=${{__data.fields.{it}:percentencode}}" for it in names)
        kept = "${datasource:queryparam}&${hide:queryparam}&${__url_time_range}"
        properties["links"] = [{"title": "Open this pair", "url": f"/d/{TAG}-pair?{pair}&{kept}"}]
    panel["fieldConfig"]["overrides"] = [_override("byName", value, properties)]
    return panel


def matrix(title: str, reading: str, expr: str, row: str, column: str) -> Json:
    """Seconds by two labels, from green for the least to red for the most."""
    grouping = {"rowField": row, "columnField": column, "valueField": "Value", "emptyValue": "null"}
    panel = _table(
        title,
        reading,
        expr,
        {"custom": {"minWidth": 80}},
        {"id": "sortBy", "options": {"sort": [{"field": row}]}},
        {"id": "groupingToMatrix", "options": grouping},
    )
    no_pair = {"match": "null+nan", "result": {"text": " ", "color": "transparent"}}
    cells = {
        "unit": "s",
        "min": 0,
        "color": {"mode": "continuous-GrYlRd"},
        "mappings": [{"type": "special", "options": no_pair}],
        "custom.cellOptions": {"type": "color-background"},
    }
    panel["fieldConfig"]["overrides"] = [_override("byType", "number", cells)]
    return panel
