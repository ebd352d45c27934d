"""Asks a Prometheus what Grafana would ask it for a dashboard."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from servers import Prometheus

Json = dict[str, Any]

FILES = sorted((Path(__file__).parents[2] / "dashboards").glob("*.json"))
BOARDS: dict[str, Json] = {path.stem: json.loads(path.read_text()) for path in FILES}
VARIABLE = re.compile(r"\$(?:\{(\w+)(:regex)?\}|([a-z_]\w*))")
ASSUMED_SCRAPE = "15s"
"""That of a data source with Grafana's defaults. A query's `interval` takes its place."""


class View:
    """A dashboard opened on the `seconds` before `end`, with some variables chosen.

    The others take their defaults. `offered` has the values that each query variable found. Steps
    and rate windows are divided by `speed`, for servers that run faster than life.
    """

    def __init__(
        self, source: Prometheus, board: Json, end: float, seconds: int, speed: int, **chosen: str
    ) -> None:
        self.source, self.board, self.speed = source, board, speed
        self.span = {"start": end - seconds, "end": end}
        self.values = {"__range": f"{seconds}s", "datasource": "prometheus"}
        self.everything: dict[str, str] = {}
        self.offered: dict[str, list[str]] = {}
        for variable in board["templating"]["list"]:
            if variable["type"] != "datasource":
                self._choose(variable, chosen.get(variable["name"]))

    def _choose(self, variable: Json, chosen: str | None) -> None:
        name, value = variable["name"], variable.get("current", {}).get("value")
        if chosen in ("All", "$__all"):
            if not variable.get("includeAll"):
                raise ValueError(f"{self.board['title']} cannot show every {name}")
            chosen = None
        if variable["type"] == "query":
            found = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"])
            assert found, variable["query"]
            match = {"match[]": self.expand(found[1])}
            offered = self.source.api(f"label/{found[2]}/values", **match, **self.span)
            self.offered[name] = offered
            if value != "$__all" and value not in offered:
                value = offered[0] if offered else ""
        if chosen is None and value == "$__all":
            self.everything[name] = variable["allValue"]
        self.values[name] = value if chosen is None else chosen

    def shown(self, name: str) -> str:
        return "All" if name in self.everything else self.values[name]

    def expand(self, expr: str, **scoped: str) -> str:
        """Puts in the variables. One that the dashboard lacks is an error."""

        def value(found: re.Match[str]) -> str:
            name = found[1] or found[3]
            if name in self.everything and name not in scoped:
                return self.everything[name]
            text = (self.values | scoped)[name]
            return re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", text) if found[2] else text

        return VARIABLE.sub(value, expr)

    def address(self, url: str) -> str:
        """Puts the variables and the time range into a link."""
        url = re.sub(
            r"\$\{(\w+):queryparam\}", lambda it: f"var-{it[1]}={quote(self.values[it[1]])}", url
        )
        return url.replace("${__url_time_range}", "from=now-1h&to=now")

    def _scrape(self, query: Json) -> int:
        return int(query.get("interval", ASSUMED_SCRAPE).removesuffix("s")) // self.speed

    def step(self, panel: Json) -> int:
        """In seconds."""
        fitting = int(self.span["end"] - self.span["start"]) // panel.get("maxDataPoints", 1000)
        return int(max([fitting, *map(self._scrape, panel.get("targets", []))]))

    def run(self, query: Json, step: int = 2, **scoped: str) -> list[Json]:
        """The series of a panel's target, or of an annotation."""
        rate_interval = max(4 * self._scrape(query), step + self._scrape(query))
        expr = self.expand(query["expr"], __rate_interval=f"{rate_interval}s", **scoped)
        if query.get("instant"):
            answer = self.source.api("query", query=expr, time=self.span["end"])
        else:
            answer = self.source.api("query_range", query=expr, step=step, **self.span)
        return list(answer["result"])

    def copies(self, panel: Json) -> list[dict[str, str]]:
        """For each time that a panel is drawn, the value that it is repeated for."""
        name = panel.get("repeat", "")
        return (
            [{name: it} for it in self.offered[name]] or [{}] if name in self.everything else [{}]
        )

    def panels(self) -> Iterator[tuple[Json, dict[str, str]]]:
        """Each copy of each panel that has queries."""
        return ((it, scoped) for it in queried(self.board) for scoped in self.copies(it))

    def draw(self, panel: Json, scoped: dict[str, str]) -> list[list[Json]]:
        """The series of each target."""
        return [self.run(it, self.step(panel), **scoped) for it in panel.get("targets", [])]

    def numbers(self, title: str) -> list[float]:
        """Every number in the panels of that title."""
        drawn = (self.draw(*it) for it in self.panels() if it[0]["title"] == title)
        return [it for targets in drawn for series in targets for it in numbers(series)]


def queried(board: Json) -> list[Json]:
    """Its panels, without the headings."""
    return [panel for panel in board["panels"] if "targets" in panel]


def numbers(result: list[Json]) -> list[float]:
    """The values of some series, but for NaN, which Grafana does not draw."""
    points = (it for series in result for it in series.get("values") or [series["value"]])
    return [float(value) for _, value in points if value != "NaN"]
