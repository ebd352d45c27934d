"""What the shipped config of Alertmanager does with alerts."""

import json
import subprocess

from promtool import ALERTS, RULES
from servers import Alertmanager, Receiver, eventually
from stack import routing


def test_critical_alerts_go_to_the_pager_and_no_others():
    config = f"--config.file={RULES.with_name('alertmanager.yml')}"
    for name, rule in ALERTS.items():
        severity = rule["labels"]["severity"]
        labels = [f"alertname={name}", f"severity={severity}"]
        routed = subprocess.check_output(["amtool", "config", "routes", "test", config, *labels])
        assert routed.decode().strip() == {"critical": "pager", "warning": "tickets"}[severity]


def test_culprits_page_apart_pairs_page_together_and_a_culprits_warnings_wait(tmp_path):
    rail = "device=mlx5_0 port=1"
    raised = [
        f"NicFailing node=n1 {rail}",
        f"NicFailing node=n2 {rail}",
        f"FastBurn node=n3 peer=n4 {rail}",
        f"FastBurn node=n4 peer=n3 {rail}",
        f"EngineDegraded node=n1 {rail}",
        f"EngineDegraded node=n5 {rail}",
    ]
    with Receiver() as receiver, Alertmanager(tmp_path, routing(receiver)) as manager:
        for alert in raised:
            name, *labels = f"Rdmapulse{alert}".split()
            labels.append(f"severity={ALERTS[name]['labels']['severity']}")
            add = ["amtool", f"--alertmanager.url=http://{manager.address}", "alert", "add"]
            subprocess.run([*add, f"alertname={name}", *labels], check=True)

        def messages():
            groups = json.loads(manager.request("/api/v2/alerts/groups?inhibited=false"))
            return sorted(
                (it["receiver"]["name"], sorted(alert["labels"]["node"] for alert in it["alerts"]))
                for it in groups
            )

        pages = [("pager", ["n1"]), ("pager", ["n2"]), ("pager", ["n3", "n4"])]
        eventually("these messages", lambda: messages() == [*pages, ("tickets", ["n5"])])
