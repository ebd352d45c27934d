"""Writes the dashboards, the rules for Prometheus and for Grafana, and the chart's copies of them.

Run it from the root of the repository: python3 -m dashboards.generator [--check]
"""

import argparse
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path

from . import boards, rules
from .links import ADDRESS, Addresses
from .rules import grafana_managed
from .rules.grafana_managed import DATASOURCE_UID

CHART = Path("deploy/helm/rdmapulse/files")


def outputs(addresses: Addresses, datasource: str) -> dict[Path, str]:
    """The text of each generated file, by its path in the repository.

    The chart's copies keep the defaults, which it replaces with its own values.
    """
    files = {
        Path("deploy/prometheus/rules.yml"): rules.text(addresses),
        Path("deploy/grafana/alerts.yml"): grafana_managed.text(addresses, datasource),
        CHART / "rules.yml": rules.text(Addresses()),
        CHART / "grafana-alerts.yml": grafana_managed.text(Addresses(), DATASOURCE_UID),
    }
    for name, board in boards.every().items():
        for folder in (Path("dashboards"), CHART / "dashboards"):
            files[folder / f"{name}.json"] = json.dumps(board, indent=2) + "\n"
    return files


def _matching(pattern: str, advice: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise argparse.ArgumentTypeError(f"{text!r} cannot be used; give {advice}")
        return text.rstrip("/")

    return check


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python3 -m dashboards.generator", description=__doc__)
    address = _matching(ADDRESS, "an http or https address with no ?, #, quote or space")
    uid = _matching(r"[\w-]{1,40}", "up to 40 letters, digits, - and _")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if any is stale")
    parser.add_argument("--root", type=Path, default=Path(__file__).parents[2], help="write here")
    parser.add_argument("--runbook-url", type=address, help="where docs/runbook.md is published")
    parser.add_argument("--grafana-url", type=address, help=f"default: {Addresses.grafana}")
    parser.add_argument(
        "--datasource-uid",
        type=uid,
        default=DATASOURCE_UID,
        help="of the Prometheus that Grafana's alert rules ask; default: %(default)s",
    )
    return parser


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    addresses = Addresses(
        options.runbook_url or Addresses.runbook, options.grafana_url or Addresses.grafana
    )
    status = 0
    for name, text in outputs(addresses, options.datasource_uid).items():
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
