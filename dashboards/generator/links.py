"""Where an alert leads: to its entry in the runbook, and to a dashboard."""

import re
from dataclasses import dataclass

BOARDS_OF_ALERTS = {
    "RdmapulseLoop.+|RdmapulseMissRun": "slo",
    "RdmapulseRegression|RdmapulseBaseline.+": "change",
    "RdmapulsePortFailed": "fleet",
}
"""Any other alert leads to Pair if it names a node, and to Fleet if not."""
VARIABLES = "zone|node|device|port|peer|probe|loop"
"""The labels of an alert that narrow its dashboard."""
ADDRESS = r"https?://[\w.~:/@!&()*+,;=%\[\]-]+"
"""It has no query or fragment, since those are appended, and nothing that a template would run."""


@dataclass(frozen=True)
class Addresses:
    """The defaults stand in the shipped files, where the chart replaces them."""

    runbook: str = "docs/runbook.md"
    grafana: str = "http://localhost:3000"

    def annotations(self, alert: str) -> dict[str, str]:
        """Templates that Prometheus and Grafana both expand."""
        boards = (it for names, it in BOARDS_OF_ALERTS.items() if re.fullmatch(names, alert))
        board = next(boards, "{{ if $labels.node }}pair{{ else }}fleet{{ end }}")
        variables = (
            "{{ range $name, $text := $labels }}"
            f'{{{{ if match "^({VARIABLES})$" $name }}}}'
            "&var-{{ $name }}={{ urlquery $text }}{{ end }}"
            '{{ if eq $text "emulated" }}&var-hide=nothing{{ end }}'
            "{{ end }}"
        )
        return {
            "runbook_url": f"{self.runbook}#{alert.lower()}",
            "dashboard_url": f"{self.grafana}/d/rdmapulse-{board}?from=now-3h&to=now{variables}",
        }
