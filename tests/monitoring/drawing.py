"""Draws a dashboard with Grafana's own components in Chromium, and tells what can be seen."""

import json
import re
import subprocess
from dataclasses import dataclass
from typing import NamedTuple

from grafana_packages import HOME

from dashboards.generator.grafana import COLUMNS

DESKTOP_WIDTH, PHONE_WIDTH = 1440, 390


class Cell(NamedTuple):
    text: str
    colour: str
    link: str


@dataclass
class Seen:
    """One panel. `hidden` has the columns that are out of sight, and `ticks` the left axis."""

    title: str
    text: str
    colour: str
    columns: list
    hidden: list
    rows: list
    ticks: list
    dashed: bool
    legend: list

    def __post_init__(self):
        cells = ([Cell(**it) for it in row] for row in self.rows)
        self.rows = [dict(zip(self.columns, row, strict=True)) for row in cells]

    def texts(self, *columns):
        return [tuple(row[it].text for it in columns) for row in self.rows]

    def colours(self):
        """The signal colours of a stat, or of a table's cells."""
        found = {cell.colour for row in self.rows for cell in row.values()} | {self.colour}
        return found - {""}


class Browser:
    """Leaving `with` closes it."""

    def __enter__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(["node", HOME / "draw/main.js"], text=True, **pipes)
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def draw(self, view, picture=None, until=None, on_phone=False):
        """Each panel by its title. With `until`, the dashboard ends above that panel."""
        panels = list(_placed(view, until))
        if on_phone:
            _stack(panels)
        variables = [
            (it["label"], view.shown(it["name"]))
            for it in view.board["templating"]["list"]
            if it["type"] == "query" and not it.get("hide")
        ]
        rows = max(it["panel"]["gridPos"]["y"] + it["panel"]["gridPos"]["h"] for it in panels)
        board = {"title": view.board["title"], "variables": variables, "panels": panels}
        board |= view.span | {"picture": picture and str(picture), "rows": rows}
        board["width"] = PHONE_WIDTH if on_phone else DESKTOP_WIDTH
        print(json.dumps(board), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        assert answer["errors"] == [], "\n".join(answer["errors"])
        return {it["title"]: Seen(**it) for it in answer["panels"]}


def _stack(panels):
    """On a narrow screen Grafana puts each panel below the last, at the full width."""
    top = 0
    for panel in (it["panel"] for it in panels):
        panel["gridPos"] |= {"x": 0, "y": top, "w": COLUMNS}
        top += panel["gridPos"]["h"]


def _placed(view, until):
    """The copies of a repeated panel fill rows of their own, and push the rest down."""
    pushed = 0
    for panel in view.board["panels"]:
        if panel["title"] == until:
            return
        copies = view.copies(panel)
        across = min(len(copies), panel.get("maxPerRow", 1))
        for index, scoped in enumerate(copies):
            place = panel["gridPos"] | {"y": panel["gridPos"]["y"] + pushed}
            if len(copies) > 1:
                down, along = divmod(index, across)
                width = COLUMNS // across
                place |= {"x": along * width, "y": place["y"] + down * place["h"], "w": width}
            config = re.sub(
                r"/d/[^\"]+", lambda it: view.address(it[0]), json.dumps(panel.get("fieldConfig"))
            )
            shown = {"title": view.expand(panel["title"], **scoped), "gridPos": place}
            yield {
                "panel": panel | shown | {"fieldConfig": json.loads(config)},
                "results": view.draw(panel, scoped),
                "step": view.step(panel),
            }
        pushed += (len(copies) - 1) // across * panel["gridPos"]["h"]
