"""Draws every panel of every dashboard, for a healthy fleet and for each fault.

Run it with scripts/test-monitoring --pictures FOLDER [SCENARIO...]. With --manual in place of
the scenarios, it draws the pictures of the manual.
"""

import argparse
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

import backfill
from drawing import Browser
from fleet import Fleet, Health
from loops import STOPPED, loop, runs
from scenarios import LINK, SCENARIOS, SLOW_NIC
from viewer import BOARDS, View

MINUTES, BEFORE = 20, 45
STUMBLING = loop(health=Health(missed=0.004, p99=45e-6), start=8, end=14, runs_at=(12,))
PACED = list(runs("rdmapulse_", LINK | {"probe": "paced"}, 11))
FLEETS = {
    "healthy": Fleet(extra=loop()),
    "no loops": Fleet(),
    "only loops": Fleet(
        nodes=2, zones=0, objectives={}, extra=STUMBLING + loop("n0", "decoder", STOPPED)
    ),
    "a bad night": Fleet(faults=[SLOW_NIC], extra=STUMBLING + PACED),
} | {name: scenario.fleet() for name, scenario in SCENARIOS.items()}
MANUAL = {
    "slo": ("a bad night", "Pairs"),
    "fleet": ("a slow NIC", "The daemon itself"),
    "pair": ("a slow NIC", "The slowest path"),
}
"""For each dashboard in the manual, its fleet and the panel above which the picture ends."""


@contextmanager
def opened(fleet, minutes=MINUTES, before=BEFORE):
    """Gives a function that opens a dashboard on the last hour of the fleet."""
    with (
        tempfile.TemporaryDirectory() as home,
        backfill.prometheus(Path(home), fleet, minutes, before) as (source, end),
    ):
        yield lambda name, **chosen: View(
            source, BOARDS[f"rdmapulse-{name}"], end, 3600, 1, **{"ago": "30m"} | chosen
        )


def main():
    parser = argparse.ArgumentParser(prog="scripts/test-monitoring --pictures", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("fleets", nargs="*", metavar="scenario", help=", ".join(FLEETS))
    parser.add_argument("--manual", action="store_true", help="draw the manual's pictures")
    parser.add_argument("--phone", action="store_true", help="draw at the width of a phone")
    options = parser.parse_args()
    if unknown := set(options.fleets) - FLEETS.keys():
        parser.error(f"no scenario is called {unknown.pop()!r}; --help lists them")
    boards = {name.removeprefix("rdmapulse-"): None for name in BOARDS}
    work = [(name, re.sub(r"\W+", "-", name), boards) for name in options.fleets or FLEETS]
    if options.manual:
        work = [(name, "dashboard", {board: until}) for board, (name, until) in MANUAL.items()]
    options.folder.mkdir(parents=True, exist_ok=True)
    with Browser() as browser:
        for name, prefix, ends in work:
            with opened(FLEETS[name]) as view:
                for board, until in ends.items():
                    suspect = board == "pair" and FLEETS[name].nodes > 5
                    picture = options.folder.absolute() / f"{prefix}-{board}.png"
                    chosen = view(board, **{"node": "n5"} if suspect else {})
                    browser.draw(chosen, picture, until, options.phone)
                    print(picture)


if __name__ == "__main__":
    main()
