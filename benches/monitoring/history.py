"""What a Prometheus would hold after scraping a fleet for as long as any query looks back."""

import random
import time
from collections.abc import Iterator
from functools import cache

import remote_write
from fleet import Course, Fleet
from servers import Prometheus

from dashboards.generator import rollups
from dashboards.generator.rules.warnings import ENGINE_RANK

SCRAPE = 30
HOUR = 3600
PAST = 6 * HOUR
"""The fleet's time 0 is this long before the start."""
RECENT = HOUR + 600
AHEAD = 1500
"""Samples go this far into the future, so that nothing need be written while queries are timed."""
LONG = {"rdmapulse_slo_pings_total", "rdmapulse_build_info", "rdmapulse_paused"}


def load(prometheus: Prometheus, fleet: Fleet) -> None:
    """Writes the daemons' series, and then what the rules would have recorded from them."""
    start = int(time.time())
    remote_write.write(prometheus, _scraped(fleet, start))
    remote_write.write(prometheus, _recorded(prometheus, start))


def _scraped(fleet: Fleet, start: int) -> Iterator[tuple[dict[str, str], bytes]]:
    noise = random.Random(0)

    @cache
    def encoded(course: Course, back: int, noisy: bool) -> bytes:
        """Noise keeps the chunks as costly to read as real ones."""
        points = []
        for index, value in enumerate(course.samples(SCRAPE, (PAST + AHEAD) // SCRAPE)):
            if value is not None and index * SCRAPE >= PAST - back:
                gain = (course.at(index * SCRAPE) or 0) * SCRAPE if course.is_rate else 0
                value += round(gain * noise.uniform(0, 0.05))
                value *= noise.uniform(0.95, 1.05) if noisy else 1
                points.append((start - PAST + index * SCRAPE, value))
        return remote_write.samples(points)

    for name, labels, course in fleet.series(everything=True):
        back = PAST if name in LONG else RECENT
        yield labels | {"__name__": name}, encoded(course, back, name.endswith(remote_write.NOISY))


def _recorded(prometheus: Prometheus, start: int) -> Iterator[tuple[dict[str, str], bytes]]:
    """Only those recorded series whose past is read."""
    span = {"start": start - RECENT, "end": int(time.time()), "step": 60}
    for members in rollups.GROUPS.values():
        for rollup in members:
            for series in prometheus.api("query_range", query=rollup.rule("2m"), **span)["result"]:
                points = ((when, float(value)) for when, value in series["values"])
                yield series["metric"] | {"__name__": rollup.name}, remote_write.samples(points)
    day = remote_write.samples((when, 4) for when in range(start - 24 * HOUR, start, 60))
    ports = (
        "group by (node, device, port, engine, nic_model, gpu_model) (rdmapulse_environment_info)"
    )
    for labels in prometheus.labels(ports):
        yield labels | {"__name__": ENGINE_RANK}, day
