"""Panels that show what the rule file has found. They are never narrowed by the variables."""

from ..grafana import Json
from ..links import BOARDS_OF_ALERTS
from ..panels import ORANGE_FROM_ONE, RED_FROM_ONE, stat
from ..promql import PORT, by, copy, default, lines, select
from ..rollups import MARKER
from ..rules.blame import AT, BLAME
from ..tables import Column, coloured, linked, table
from .common import NEEDS_RULES

OURS = 'alertname=~"Rdmapulse.+"'
FIRING = 'alertstate="firing"'
PLACE = f"zone, {PORT}"
TO_BOARD = {"dashboard": linked("Open it", "${__data.fields.dashboard}", PLACE)}


def _with_board(series: str) -> str:
    """Adds the label `dashboard`. Grafana's links read All as every value of a variable."""
    series = f'label_replace({series}, "dashboard", "pair", "node", "(?s).+")'
    for label in PLACE.split(", "):
        series = default(series, label, "All")
    return default(series, "dashboard", "fleet")


def counts() -> list[Json]:
    def count(severity: str) -> str:
        firing = select("ALERTS", OURS, FIRING, f'severity="{severity}"')
        return lines(f"count({firing})", f"or 0 * max({MARKER})")

    reading = f"Firing now, in the whole fleet. {NEEDS_RULES}"
    return [
        stat("Critical alerts", reading, "none", count("critical"), RED_FROM_ONE, empty="No rules"),
        stat("Warnings", reading, "none", count("warning"), ORANGE_FROM_ONE, empty="No rules"),
    ]


def firing() -> Json:
    since = lines(
        f"1000 * {select('ALERTS_FOR_STATE', OURS)}",
        f"and ignoring (alertstate) {select('ALERTS', OURS, FIRING)}",
    )
    series = _with_board(since)
    for names, board in BOARDS_OF_ALERTS.items():
        series = f'label_replace({series}, "dashboard", "{board}", "alertname", "{names}")'
    series = f'label_replace({series}, "alert", "$1", "alertname", "Rdmapulse(.+)")'
    columns = f"severity, alert, {PLACE}, peer, probe, loop, dashboard"
    colours = {"critical": ("critical", "red"), "warning": ("warning", "orange")}
    return table(
        "Firing alerts",
        f"Of the whole fleet, critical ones first. The runbook explains each. {NEEDS_RULES}",
        columns,
        {"since": Column(by("min", columns, series), "dateTimeFromNow")},
        empty="No alert of the rule file is firing",
        styles=TO_BOARD | {"severity": coloured(colours), "alert": {"custom.width": 180}},
        ascending="severity",
    )


def suspects() -> Json:
    blamed = by("count", f"kind, {AT}", BLAME)
    named = copy(blamed, node="at_node", zone="at_zone", device="at_device", port="at_port")
    columns = f"kind, {PLACE}, dashboard"
    return table(
        "Suspects",
        f"What best explains the pairs that fail now, in the whole fleet. {NEEDS_RULES}",
        columns,
        {"failing pairs": Column(by("sum", columns, _with_board(named)), steps=[(None, "red")])},
        empty="The rule file suspects nothing",
        styles=TO_BOARD,
    )
