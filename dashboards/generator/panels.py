"""Stats, graphs and heat maps. Each takes a title, a line on how to read it, and its queries."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from .grafana import SOURCE, Json

Steps = Sequence[tuple[float | None, str]]
PLAIN: Steps = [(None, "text")]
RED_FROM_ONE: Steps = [(None, "green"), (1, "red")]
ORANGE_FROM_ONE: Steps = [(None, "green"), (1, "orange")]

LEAST_STEP = "30s"
"""Grafana makes $__rate_interval four times this, so that it holds two scrapes a minute apart."""


def panel(kind: str, title: str, reading: str, targets: list[Json], defaults: Json) -> Json:
    """What every kind of panel has."""
    return {
        "type": kind,
        "title": title,
        "description": reading,
        "datasource": SOURCE,
        "targets": [
            {"refId": letter, "datasource": SOURCE, "interval": LEAST_STEP} | target
            for letter, target in zip(ascii_uppercase, targets, strict=False)
        ],
        "fieldConfig": {"defaults": defaults, "overrides": []},
    }


def instant(expr: str, form: str) -> Json:
    return {"expr": expr, "instant": True, "range": False, "format": form}


def thresholds(steps: Steps) -> Json:
    listed = [{"value": value, "color": colour} for value, colour in steps]
    return {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": listed}}


def override(matcher: str, options: str, properties: Json) -> Json:
    listed = [{"id": key, "value": value} for key, value in properties.items()]
    return {"matcher": {"id": matcher, "options": options}, "properties": listed}


def when_absent(text: str, colour: str = "text") -> Json:
    """A value mapping, without which no number takes the colour of the lowest threshold."""
    result = {"text": text, "color": colour}
    return {"type": "special", "options": {"match": "null+nan", "result": result}}


def _fixed(colour: str) -> Json:
    return {"color": {"mode": "fixed", "fixedColor": colour}}


def stat(
    title: str,
    reading: str,
    unit: str,
    expr: str,
    steps: Steps = PLAIN,
    *,
    decimals: int = 0,
    empty: str = "No probes",
) -> Json:
    """One number, or the words `empty`."""
    defaults = {"unit": unit, "decimals": decimals, "noValue": empty} | thresholds(steps)
    defaults["mappings"] = [when_absent(empty)]
    return panel("stat", title, reading, [instant(expr, "time_series")], defaults) | {
        "options": {
            "reduceOptions": {"calcs": ["lastNotNull"]},
            "orientation": "auto",
            "colorMode": "value",
            "graphMode": "none",
            "justifyMode": "auto",
            "textMode": "value",
            "text": {"valueSize": 34},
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
    limits: Mapping[str, str] | None = None,
    log: bool = False,
    span: tuple[float, float | None] = (0, None),
    most: float | None = None,
    stacked: bool = False,
    apart: str = "",
    colours: Mapping[str, str] | None = None,
    empty: str = "No probes",
) -> Json:
    """Lines over time, from queries by their legends. `limits` are dashed and red.

    Unless it is logarithmic, the axis covers at least `span`, so that noise stays small. It ends
    at `most`, if that is given. The line `apart` gets the right axis.
    """
    limits = limits or {}
    custom: Json = {"lineWidth": 2, "showPoints": "never"}
    if log:
        custom["scaleDistribution"] = {"type": "log", "log": 10}
    else:
        custom["axisSoftMin"] = span[0]
    if span[1] is not None:
        custom["axisSoftMax"] = span[1]
    if stacked:
        custom |= {"stacking": {"mode": "normal", "group": "A"}, "fillOpacity": 40}
    defaults: Json = {"unit": unit, "color": {"mode": "palette-classic"}, "custom": custom}
    defaults["noValue"] = empty
    if most is not None:
        defaults["max"] = most
    every = [*queries.items(), *limits.items()]
    targets = [{"expr": expr, "legendFormat": legend} for legend, expr in every]
    drawn = panel("timeseries", title, reading, targets, defaults)
    dashed = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}, "custom.lineWidth": 1}
    overrides = [
        override("byFrameRefID", target["refId"], _fixed("red") | dashed)
        for target in drawn["targets"][len(queries) :]
    ]
    overrides += [override("byName", name, _fixed(it)) for name, it in (colours or {}).items()]
    if apart:
        overrides.append(override("byName", apart, {"custom.axisPlacement": "right"}))
    drawn["fieldConfig"]["overrides"] = overrides
    legend = {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []}
    return drawn | {"options": {"legend": legend, "tooltip": {"mode": "multi", "sort": "desc"}}}


def heat_map(title: str, reading: str, buckets: str) -> Json:
    """Rates of a histogram's buckets over time."""
    target = {"expr": buckets, "format": "heatmap", "legendFormat": "{{le}}"}
    colour = {"mode": "scheme", "scheme": "Oranges", "fill": "dark-orange", "reverse": False}
    return panel("heatmap", title, reading, [target], {"noValue": "No probes"}) | {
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
