"""A real Prometheus that holds the past of a synthetic fleet, and of the rules on that fleet.

Prometheus evaluates each rule over the whole past, and the result is written back before the next.
So nothing is waited for. Only an alert's `for` is worked out here.
"""

import random
import struct
import time
from contextlib import contextmanager
from functools import cache

import remote_write
from promtool import GROUPS
from servers import Prometheus

from dashboards.generator.rules.model import Clock
from dashboards.generator.rules.slo import BUDGET

SCRAPE = 60
"""The longest interval that the manual allows."""
(STALE,) = struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000002))
"""The NaN by which Prometheus marks the end of a series."""
IN_ORDER = sorted(
    (rule for group in GROUPS for rule in group["rules"]), key=lambda it: it.get("record") != BUDGET
)
"""The first group reads the budget from the second."""


@contextmanager
def prometheus(directory, fleet, minutes, before=0, rules=True):
    """Gives the server, and the time that is the fleet's minute `minutes`, which has just passed.

    The past begins `before` minutes ahead of the fleet's minute 0.
    """
    end = int(time.time()) // SCRAPE * SCRAPE
    times = range(end - (before + minutes) * 60, end + 1, SCRAPE)
    with Prometheus(directory, {}, *remote_write.FLAGS) as server:
        remote_write.write(server, _scraped(fleet, times, zero=end - minutes * 60))
        for rule in IN_ORDER if rules else []:
            remote_write.write(server, _evaluated(server, rule, times))
        yield server, end


def _encoded(points, end):
    """`points` has values by their times."""
    ended = {it + SCRAPE: STALE for it in points if it < end}
    return remote_write.samples(sorted((ended | points).items()))


def _scraped(fleet, times, zero):
    @cache
    def encoded(course, offset, seed):
        noise = random.Random(seed)
        samples = zip(times, course.samples(SCRAPE, len(times), times[0] - zero), strict=True)
        points = {
            when: value * (noise.uniform(0.96, 1.04) if seed else 1) + offset
            for when, value in samples
            if value is not None
        }
        return _encoded(points, times[-1])

    for index, (name, labels, course) in enumerate(fleet.series(everything=True)):
        offset = zero if name.endswith("timestamp_seconds") else 0
        seed = 1 + index % 7 if name.endswith(remote_write.NOISY) else 0
        yield labels | {"__name__": name}, encoded(course, offset, seed)


def _evaluated(server, rule, times):
    span = {"start": times[0], "end": times[-1], "step": SCRAPE}
    for series in server.api("query_range", query=rule["expr"], **span)["result"]:
        labels = series["metric"] | rule.get("labels", {})
        points = {when: float(value) for when, value in series["values"]}
        if "record" in rule:
            yield labels | {"__name__": rule["record"]}, _encoded(points, times[-1])
            continue
        since = {}
        for when in points:
            since[when] = since.get(when - SCRAPE, when)
        wait = Clock(1).seconds(rule["for"])
        firing = {when: 1 for when, began in since.items() if when - began >= wait}
        labels["alertname"] = rule["alert"]
        yield labels | {"__name__": "ALERTS_FOR_STATE"}, _encoded(since, times[-1])
        yield labels | {"__name__": "ALERTS", "alertstate": "firing"}, _encoded(firing, times[-1])
