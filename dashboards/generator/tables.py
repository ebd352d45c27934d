"""Tables and matrices."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .grafana import Json, link_to
from .panels import PLAIN, Steps, instant, override, panel, thresholds, when_absent

NARROW = {"port": 56, "device": 100}
"""Widths in pixels. Other columns share the rest."""
LEAST_WIDTHS = {
    "node": 70,
    "peer": 70,
    "probe": 70,
    "severity": 75,
    "statistic": 70,
    "change": 130,
    "since": 115,
    "when": 115,
}
"""On a phone a table scrolls sideways, and these keep the text of its cells whole."""
DOWN = 1e6
"""In a matrix, the value of a pair that is down."""
NEAR_DEADLINE = 0.8
OF_DEADLINE: Steps = [(None, "green"), (NEAR_DEADLINE, "orange"), (1, "red")]


@dataclass(frozen=True)
class Column:
    """A column of numbers. `words` shows some values as a text in a colour."""

    expr: str
    unit: str = "none"
    steps: Steps = ()
    decimals: int | None = None
    words: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    def properties(self) -> Json:
        properties: Json = {"unit": self.unit}
        if self.decimals is not None:
            properties["decimals"] = self.decimals
        if self.steps or self.words:
            properties |= coloured(self.words, self.steps or PLAIN)
        return properties


def coloured(words: Mapping[str, tuple[str, str]], steps: Steps = PLAIN) -> Json:
    """The properties of a column whose text has colours."""
    named = {value: {"text": text, "color": colour} for value, (text, colour) in words.items()}
    return thresholds(steps) | {
        "mappings": [{"type": "value", "options": named}, when_absent("-")],
        "custom.cellOptions": {"type": "color-text"},
    }


def linked(title: str, board: str, labels: str) -> Json:
    """The properties of a column that opens a dashboard, narrowed to the row's labels."""
    row = [f"var-{it}=${{__data.fields.{it}:percentencode}}" for it in labels.split(", ")]
    return {"links": [{"title": title, "url": link_to(board, *row, "${__url_time_range}")}]}


def _table(title: str, reading: str, queries: list[str], empty: str, steps: list[Json]) -> Json:
    """Grafana's least width of 150 pixels would push columns out of sight."""
    defaults = {"noValue": empty, "custom": {"minWidth": 50}}
    return panel("table", title, reading, [instant(it, "table") for it in queries], defaults) | {
        "options": {"showHeader": True, "frameIndex": 0, "cellHeight": "sm"},
        "transformations": steps,
    }


def _sort(name: str, descending: bool = False) -> Json:
    return {"id": "sortBy", "options": {"sort": [{"field": name, "desc": descending}]}}


def table(
    title: str,
    reading: str,
    labels: str,
    columns: Mapping[str, Column],
    *,
    empty: str = "No probes",
    styles: Mapping[str, Json] | None = None,
    ascending: str = "",
) -> Json:
    """A row for each set of labels. `styles` has further properties of columns, by their names.

    The largest value of the first of `columns` comes first, unless `ascending` names another.
    """
    names = labels.split(", ")
    drawn = _table(title, reading, [it.expr for it in columns.values()], empty, [])
    several = len(columns) > 1
    values = [f"Value #{it['refId']}" if several else "Value" for it in drawn["targets"]]
    organize = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate(names + values)},
        "renameByName": dict(zip(values, columns, strict=True)),
    }
    drawn["transformations"] = [
        *([{"id": "merge", "options": {}}] if several else []),
        {"id": "organize", "options": organize},
        _sort(ascending) if ascending else _sort(next(iter(columns)), descending=True),
    ]
    properties: dict[str, Json] = {it: {"custom.width": NARROW[it]} for it in names if it in NARROW}
    properties |= {name: column.properties() for name, column in columns.items()}
    for name in (it for it in [*names, *columns] if it in LEAST_WIDTHS):
        properties[name] = properties.get(name, {}) | {"custom.minWidth": LEAST_WIDTHS[name]}
    for name, style in (styles or {}).items():
        properties[name] = properties.get(name, {}) | style
    drawn["fieldConfig"]["overrides"] = [
        # Otherwise each empty cell would show the words for an empty table.
        override("byRegexp", "/.*/", {"noValue": "-"}),
        *(override("byName", name, it) for name, it in properties.items()),
    ]
    return drawn


def matrix(title: str, reading: str, expr: str, row: str, column: str) -> Json:
    """Shares of the deadline by two labels. Columns come in the order of their first rows."""
    grouping = {"rowField": row, "columnField": column, "valueField": "Value", "emptyValue": "null"}
    steps = [_sort(column), {"id": "groupingToMatrix", "options": grouping}]
    drawn = _table(title, reading, [expr], "No probes", [*steps, _sort(f"{row}\\{column}")])
    down = {"from": DOWN, "to": None, "result": {"text": "down", "color": "dark-red"}}
    fills = [(None, "dark-green"), (NEAR_DEADLINE, "orange"), (1, "red")]
    cells = thresholds(fills) | {
        "unit": "percentunit",
        "decimals": 0,
        "mappings": [{"type": "range", "options": down}, when_absent(" ", "transparent")],
        "custom.cellOptions": {"type": "color-background", "mode": "basic"},
        "custom.align": "center",
        "custom.minWidth": 70,
    }
    drawn["fieldConfig"]["overrides"] = [
        override("byType", "number", cells),
        override("byType", "string", {"custom.width": 160}),
    ]
    return drawn
