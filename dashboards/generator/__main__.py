"""Writes the dashboards and the rule file, and the chart's copies of them.

Run it from the root of the repository: python3 -m dashboards.generator [--check]
"""

import argparse
import json
import sys
from pathlib import Path

from . import boards, rules
from .links import Addresses

CHART = Path("deploy/helm/rdmapulse/files")


def outputs() -> dict[Path, str]:
    """The text of each generated file, by its path in the repository."""
    files = dict.fromkeys(
        [Path("deploy/prometheus/rules.yml"), CHART / "rules.yml"], rules.text(Addresses())
    )
    for name, board in boards.every().items():
        for folder in (Path("dashboards"), CHART / "dashboards"):
            files[folder / f"{name}.json"] = json.dumps(board, indent=2) + "\n"
    return files


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m dashboards.generator", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if any is stale")
    parser.add_argument("--root", type=Path, default=Path(__file__).parents[2], help="write here")
    options = parser.parse_args()
    status = 0
    for name, text in outputs().items():
        path = options.root / name
        if path.is_file() and path.read_text() == text:
            continue
        if options.check:
            print(f"{name} is stale; run {parser.prog}", file=sys.stderr)
            status = 1
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    return status


if __name__ == "__main__":
    sys.exit(main())
