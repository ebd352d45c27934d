"""The chart's alert rules, for Prometheus and for Grafana."""

import pytest
import yaml
from cluster import CHART
from support import ROOT, attempt, run

BOTH = "--set=prometheusRule.enabled=true,grafanaAlerts.enabled=true"


def render(*flags):
    objects = yaml.safe_load_all(run("helm", "template", "rdmapulse", CHART, "-n", "1", *flags))
    return {f"{it['kind']}/{it['metadata']['name']}": it for it in objects}


def files(*flags):
    """Both files of rules, by their paths in the deploy folder."""
    objects = render(BOTH, *flags)
    provisioned = objects["ConfigMap/rdmapulse-grafana-alerts"]["data"]["rdmapulse-alerts.yaml"]
    return {
        "prometheus/rules.yml": objects["PrometheusRule/rdmapulse"]["spec"],
        "grafana/alerts.yml": yaml.safe_load(provisioned),
    }


def alerts(file):
    found = [rule for group in file["groups"] for rule in group["rules"] if "record" not in rule]
    assert found
    return found


def test_alerts_gain_the_namespace_and_nothing_else_changes(tmp_path):
    for name, file in files().items():
        if name.startswith("prometheus"):
            (tmp_path / "rules").write_text(yaml.safe_dump(file))
            run("promtool", "check", "rules", tmp_path / "rules")
        assert {rule["labels"].pop("namespace") for rule in alerts(file)} == {"1"}
        assert file == yaml.safe_load((ROOT / "deploy" / name).read_text())


def test_links_start_with_the_addresses_that_are_set():
    runbook, grafana = "https://wiki.test/rdmapulse/runbook", "https://ops.test:8443/grafana"
    for file in files(f"--set=alerts.runbookUrl={runbook},alerts.grafanaUrl={grafana}/").values():
        for rule in alerts(file):
            name = rule.get("alert") or rule["title"]
            assert rule["annotations"]["runbook_url"] == f"{runbook}#{name.lower()}"
            assert rule["annotations"]["dashboard_url"].startswith(f"{grafana}/d/rdmapulse-")


def test_grafanas_rules_are_off_by_default_and_go_where_its_sidecar_looks():
    assert not [name for name in render() if "alerts" in name]
    settings = "--set=grafanaAlerts.namespace=grafana,grafanaAlerts.datasourceUid=thanos"
    metadata = render(BOTH, settings)["ConfigMap/rdmapulse-grafana-alerts"]["metadata"]
    assert (metadata["namespace"], metadata["labels"]["grafana_alert"]) == ("grafana", "1")
    for rule in alerts(files(settings)["grafana/alerts.yml"]):
        assert [it["datasourceUid"] for it in rule["data"]] == ["thanos", "__expr__"]


@pytest.mark.parametrize(
    "setting",
    [
        "alerts.grafanaUrl=grafana.test",
        "alerts.grafanaUrl=https://grafana.test/?orgId=1",
        "alerts.runbookUrl=https://wiki.test/{{ $value }}",
        "grafanaAlerts.datasourceUid=My Prometheus",
    ],
)
def test_a_bad_value_is_named(setting):
    done = attempt("helm", "template", CHART, BOTH, "--set-literal", setting)
    assert done.returncode != 0 and setting.split("=")[0].split(".")[1] in done.stderr, done.stderr
