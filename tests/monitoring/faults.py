"""Faults to give a synthetic fleet. They begin at minute 5 unless they say otherwise."""

import math
from dataclasses import replace

from fleet import Fault, Health

START = 5
LATE = Health(missed=0.2, p99=200e-6)
DOWN = Health(missed=1, up=False)
PAUSED = Health(unjudged=1, up=False, paused=True)


def fault(hits, health=LATE, start=START, end=math.inf):
    return Fault(hits, health, start * 60, end * 60)


def everywhere(pair):
    return True


def node(name):
    return lambda pair: name in (pair.node, pair.peer)


def nic(name, device):
    return lambda pair: name in (pair.node, pair.peer) and pair.device == device


def rail(device):
    return lambda pair: pair.device == device


def zone(name):
    return lambda pair: name in (pair.zone, pair.peer_zone)


def between_zones(pair):
    return pair.zone != pair.peer_zone


def link(source, peer, device="mlx5_0"):
    return lambda pair: (pair.node, pair.peer, pair.device) == (source, peer, device)


def both(*tests):
    return lambda pair: all(hits(pair) for hits in tests)


def becomes(value, metric="", start=START, end=math.inf, **labels):
    """An edit that gives the series of that name and those labels another value, or ends them."""

    def edit(series):
        if metric in ("", series.name) and labels.items() <= series.labels.items():
            spells = ((start * 60, end * 60, value), *series.course.spells)
            return series._replace(course=replace(series.course, spells=spells))
        return series

    return edit


def unscraped(index, start=START, end=math.inf):
    """An edit after which a node's scrape fails."""
    instance = f"host{index}"
    return edits(
        becomes(None, "", start, end, instance=instance),
        becomes(0, "up", start, end, instance=instance),
    )


def relabelled(metric, changes, **labels):
    """An edit that changes labels from the start."""

    def edit(series):
        if metric in ("", series.name) and labels.items() <= series.labels.items():
            return series._replace(labels=series.labels | changes)
        return series

    return edit


def edits(*steps):
    def edit(series):
        for step in steps:
            series = step(series)
        return series

    return edit
