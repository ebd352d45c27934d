"""Grafana's alert rules: their format, and their queries on a Prometheus that has no rule file."""

import re

import backfill
import pytest
import yaml
from faults import PAUSED, fault, link
from fleet import Fleet, Health
from loops import loop, runs
from promtool import ALERTS, RULES
from scenarios import LINK, SMALL

FILE = yaml.safe_load((RULES.parents[1] / "grafana/alerts.yml").read_text())
MANAGED = {rule["title"]: rule for group in FILE["groups"] for rule in group["rules"]}

# The keys that Grafana's manual gives for file provisioning.
GROUP_KEYS = {"orgId", "name", "folder", "interval", "rules"}
REQUIRED = {"uid", "title", "condition", "data", "for"}
OPTIONAL = {"dashboardUid", "panelId", "noDataState", "execErrState", "annotations", "labels"}
QUERY_KEYS = {"refId", "queryType", "relativeTimeRange", "datasourceUid", "model"}


def test_the_file_has_the_documented_format():
    assert FILE["apiVersion"] == 1
    assert all(group.keys() == GROUP_KEYS for group in FILE["groups"])
    assert len({rule["uid"] for rule in MANAGED.values()}) == len(MANAGED) == 10
    for rule in MANAGED.values():
        assert REQUIRED <= rule.keys() <= REQUIRED | OPTIONAL
        assert re.fullmatch(r"[\w-]{1,40}", rule["uid"])
        assert (rule["noDataState"], rule["execErrState"]) == ("OK", "Error")
        assert all(it.keys() <= QUERY_KEYS for it in rule["data"])
        assert rule["condition"] == rule["data"][-1]["refId"]
        assert "$" not in str(rule["labels"]), "Grafana would read it as an environment variable"


def test_each_rule_agrees_with_that_of_prometheus():
    for title, rule in MANAGED.items():
        assert (rule["for"], rule["labels"]) == (ALERTS[title]["for"], ALERTS[title]["labels"])
        for key in ("runbook_url", "dashboard_url"):
            assert rule["annotations"][key] == ALERTS[title]["annotations"][key]


BAD = Health(missed=0.2, p99=200e-6, regressed=True)
NEARLY = Health(missed=0.0008, p99=45e-6)


@pytest.mark.parametrize("health", [BAD, NEARLY], ids=["bad", "nearly"])
def test_the_queries_name_what_is_bad_and_nothing_else(tmp_path, detail, health):
    at = (25,) if health == BAD else ()
    faults = [fault(link("n0", "n1"), health), fault(link("n2", "n3"), BAD, end=29)]
    fleet = Fleet(**SMALL, detail=detail, faults=[*faults, fault(link("n2", "n3"), PAUSED, 29)])
    fleet.extra = loop(health=health, runs_at=at) + loop("n3")
    fleet.extra += runs("rdmapulse_", LINK | {"probe": "write"}, *at)
    with backfill.prometheus(tmp_path, fleet, 30, rules=False) as (source, end):
        for title, rule in MANAGED.items():
            found = source.api("query", query=rule["data"][0]["model"]["expr"], time=end)["result"]
            if health == NEARLY:
                assert found == [], title
                continue
            (series,) = found
            where = {"node": "n1", "loop": "servo"} if "Loop" in title else {"node": "n0"}
            assert where.items() <= series["metric"].items() and series["value"][1] == "1", title
            # Grafana prints "[no value]" for a label that is absent.
            named = re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])
            assert set(named) <= series["metric"].keys()
