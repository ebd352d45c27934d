"""Times the rule groups and the panels in a real Prometheus, on a synthetic fleet.

Run it with scripts/test-monitoring --bench. It exits with 1 if a target is missed.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fleet import Fault, Fleet, Health, Pair
from loops import loop
from remote_write import FLAGS
from servers import Prometheus, eventually
from viewer import BOARDS, Json, View, numbers

from . import history

RULES = Path(__file__).parents[2] / "deploy/prometheus/rules.yml"
GROUP_SHARE = 0.25
CORE_SHARE = 0.3
"""What all the rules together may take."""
PANEL_SECONDS = 2
WATCH_SECONDS = 240
"""A multiple of every group's interval, so that each counts by its true share."""
FIRING = 'ALERTS{alertstate="firing", severity="critical"}'
QUIET = {"Ports that are not ready"}
"""Panels that have nothing to show of this fleet."""
PAGES = {"nic": "RdmapulseNicFailing", "fleet": "RdmapulseFleetFailing"}


def report(name: str, seconds: float, limit: float) -> bool:
    print(f"{seconds:6.2f} s  {'ok  ' if seconds < limit else 'MISS'}  {name}", flush=True)
    return seconds < limit


def cpu_seconds(prometheus: Prometheus) -> float:
    _, _, after = prometheus.request("/metrics").partition("\nprocess_cpu_seconds_total ")
    return float(after.split()[0])


def time_groups(prometheus: Prometheus, page: str) -> bool:
    """The slowest evaluation of each, as Prometheus itself reports it."""
    # The first run of a rule also has to create its series.
    time.sleep(WATCH_SECONDS)
    began, used = time.monotonic(), cpu_seconds(prometheus)
    runs: dict[tuple[str, int], set[float]] = defaultdict(set)
    while time.monotonic() < began + WATCH_SECONDS:
        time.sleep(10)
        for group in prometheus.api("rules")["groups"]:
            runs[group["name"], group["interval"]].add(group["evaluationTime"])
            if errors := [rule["lastError"] for rule in group["rules"] if "lastError" in rule]:
                raise RuntimeError(f"rules failed: {errors}")
    cores = (cpu_seconds(prometheus) - used) / (time.monotonic() - began)
    print(f"\nRule groups, the slowest run. Load average {os.getloadavg()[1]:.1f}")
    met = [cores <= CORE_SHARE]
    print(f"{cores:6.0%}    {'ok  ' if met[0] else 'MISS'}  of a core, for all groups together")
    met += [
        report(f"{name}, every {interval} s", max(seconds), interval * GROUP_SHARE)
        for (name, interval), seconds in runs.items()
    ]
    firing = eventually("a page", lambda: prometheus.labels(FIRING))
    if [labels["alertname"] for labels in firing] != [page]:
        raise RuntimeError(f"the only page should be {page}, but these fire: {firing}")
    return all(met)


def draw_time(view: View, panel: Json, scoped: dict[str, str]) -> float:
    """Of all its queries, one after another."""
    start = time.monotonic()
    drawn = view.draw(panel, scoped)
    seconds = time.monotonic() - start
    if not any(map(numbers, drawn)) and panel["title"] not in QUIET:
        raise RuntimeError(f"{panel['title']} has no data")
    return seconds


def time_panels(prometheus: Prometheus, repeats: int, **chosen: str) -> bool:
    """Each dashboard as it opens, on the last hour. Of a repeated panel, the slowest copy."""
    met = []
    for board in BOARDS.values():
        start = time.monotonic()
        view = View(prometheus, board, time.time(), history.HOUR, 1, **chosen)
        times = {"(variables)": time.monotonic() - start}
        steps = [it | {"interval": it["step"]} for it in board["annotations"]["list"]]
        marks = {"title": "(annotations)", "targets": steps}
        for panel, scoped in [(marks, {}), *view.panels()]:
            seconds = statistics.median(draw_time(view, panel, scoped) for _ in range(repeats))
            name = f"{panel['title']} ({panel.get('type', 'marks')})"
            times[name] = max(seconds, times.get(name, 0))
        print(f"\n{board['title']}, median of {repeats}. Load average {os.getloadavg()[0]:.1f}")
        met += [report(name, seconds, PANEL_SECONDS) for name, seconds in times.items()]
    return all(met)


def count_work(prometheus: Prometheus, **chosen: str) -> None:
    """Unloads the rules, and prints the CPU time of each group's queries and of each panel's.

    Unlike the times above, it hardly depends on what else the machine does.
    """
    groups, end = prometheus.api("rules")["groups"], time.time()
    prometheus.configure({})
    prometheus.reload()

    def show(name: str, work: Callable[[], object]) -> None:
        before = cpu_seconds(prometheus)
        work()
        print(f"{cpu_seconds(prometheus) - before:6.2f} s  {name}", flush=True)

    def evaluate(rules: list[Json]) -> None:
        for rule in rules:
            prometheus.api("query", query=f"count({rule['query']})", time=end)

    print("\nCPU time, one at a time, without storing what the rules record")
    for group in groups:
        show(group["name"], partial(evaluate, group["rules"]))
    for board in BOARDS.values():
        view = View(prometheus, board, end, history.HOUR, 1, **chosen)
        for panel, scoped in view.panels():
            show(f"{board['title']}: {panel['title']}", partial(view.draw, panel, scoped))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/test-monitoring --bench", description=__doc__)
    parser.add_argument("--nodes", type=int, choices=[64, 128, 256, 512], default=512)
    parser.add_argument("--fault", choices=PAGES, default="fleet", help="what fails meanwhile")
    parser.add_argument("--no-rollups", action="store_true", help="also time panels without them")
    options = parser.parse_args()

    def hits(pair: Pair) -> bool:
        one_nic = pair.device == "mlx5_3" and "n7" in (pair.node, pair.peer)
        return one_nic or options.fault == "fleet"

    bad = Health(missed=0.2, p99=200e-6, jitter=40e-6, regressed=True, errors=0.01)
    fault = Fault(hits, bad, start=history.PAST - 600)
    fleet = Fleet(nodes=options.nodes, rails=8, zones=options.nodes // 32, faults=[fault])
    fleet.objectives["background"] = 0.999
    fleet.extra = loop(runs_at=(history.PAST / 60 - 30,))
    with tempfile.TemporaryDirectory() as home, Prometheus(Path(home), {}, *FLAGS) as prometheus:
        history.load(prometheus, fleet)
        pairs = prometheus.api("query", query="count(rdmapulse_pair_up)")["result"][0]["value"][1]
        series = prometheus.api("status/tsdb")["headStats"]["numSeries"]
        print(f"{pairs} pairs, {series} series, {os.cpu_count()} cores", flush=True)
        prometheus.configure({"rule_files": [str(RULES)]})
        prometheus.reload()
        met = [time_groups(prometheus, PAGES[options.fault]), time_panels(prometheus, 3, ago="5m")]
        count_work(prometheus, ago="5m")
        if options.no_rollups:
            print("\nWithout the rollups, which has no target:")
            time_panels(prometheus, 1, ago="5m", rules="")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
