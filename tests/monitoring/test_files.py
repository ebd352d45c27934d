"""The generated files: current, valid, and in step with the runbook."""

import json
import re
import subprocess
import sys

import pytest
from grafana_packages import library, schema_errors
from promtool import ALERTS, RULES
from stack import BINARY, ROOT
from viewer import BOARDS

from dashboards.generator.grafana import COLUMNS

PANELS = [panel for board in BOARDS.values() for panel in board["panels"]]
RUNBOOK = (ROOT / "docs/runbook.md").read_text()


def generate(*arguments):
    command = [sys.executable, "-m", "dashboards.generator", *arguments]
    return subprocess.run(command, cwd=ROOT, check=False, capture_output=True, text=True)


def test_the_generated_files_are_current():
    checked = generate("--check")
    assert (checked.returncode, checked.stderr) == (0, "")


def test_a_stale_file_is_named_and_left_alone(tmp_path):
    assert generate("--root", tmp_path).returncode == 0
    copied = tmp_path / "deploy/helm/rdmapulse/files/rules.yml"
    copied.write_text("edited")
    checked = generate("--root", tmp_path, "--check")
    assert checked.returncode == 1
    assert checked.stderr.startswith("deploy/helm/rdmapulse/files/rules.yml is stale")
    assert copied.read_text() == "edited"


def test_prometheus_and_alertmanager_accept_their_files():
    subprocess.run(["promtool", "check", "rules", "--lint-fatal", RULES], check=True)
    subprocess.run(["amtool", "check-config", RULES.with_name("alertmanager.yml")], check=True)


MISTAKES = {
    "panel-type": ('"type": "timeseries"', '"type": "timeserie"'),
    "query-key": ('"legendFormat"', '"legend_format"'),
    "option": ('"colorMode": "value"', '"colorMode": "values"'),
    "custom-option": ('"lineWidth"', '"linewidth"'),
    "override": ('"custom.lineStyle"', '"custom.linestyle"'),
    "variable-key": ('"includeAll"', '"includeall"'),
}


def test_the_dashboards_have_grafanas_schema_and_mistakes_do_not(tmp_path):
    text = json.dumps(BOARDS["rdmapulse-slo"])
    broken = {name: json.loads(text.replace(*change, 1)) for name, change in MISTAKES.items()}
    errors = schema_errors(tmp_path, BOARDS | broken)
    assert len(BOARDS) == 4
    assert errors.keys() == broken.keys(), errors


def values_of(key, tree):
    """Every value under a key at any depth, also where an override sets it."""
    if isinstance(tree, dict):
        if key in tree or tree.get("id") == key:
            yield tree.get(key, tree.get("value"))
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from values_of(key, branch)


def test_grafana_knows_every_unit_matcher_and_transformation():
    known = library("names")
    for panel in PANELS:
        units = set(values_of("unit", panel))
        assert units and units <= set(known["units"]), panel["title"]
        assert {it["id"] for it in values_of("matcher", panel)} <= set(known["matchers"])
        assert {it["id"] for it in panel.get("transformations", [])} <= set(
            known["transformations"]
        )


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_a_dashboard_imports_as_it_is(board):
    assert {it["uid"] for it in values_of("datasource", board)} == {"${datasource}"}
    assert board["links"][0]["tags"] == board["tags"] == ["rdmapulse"]
    for panel in board["panels"]:
        assert panel["description"].endswith("."), panel["title"]
        assert panel["gridPos"]["x"] + panel["gridPos"]["w"] <= COLUMNS


def test_links_set_variables_that_their_target_has():
    urls = list(values_of("url", PANELS))
    assert urls
    for url in urls:
        target = BOARDS[re.match(r"/d/([\w-]+)\?", url)[1]]
        variables = {it["name"] for it in target["templating"]["list"]}
        assert set(re.findall(r"var-(\w+)=", url)) <= variables


def test_each_alert_has_an_entry_with_a_command_in_the_runbook():
    entries = dict(
        re.findall(r"^### (\w+)\n(.*?)(?=^#{2,3} |\Z)", RUNBOOK, re.MULTILINE | re.DOTALL)
    )
    assert entries.keys() == ALERTS.keys()
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
        assert re.search("```(sh|promql)", entries[name]), name


def test_the_runbooks_commands_exist_with_their_flags():
    commands = re.findall(r"^rdmapulse ((?:baseline )?[\w-]+)([^#\n]*)", RUNBOOK, re.MULTILINE)
    assert commands
    for subcommand, rest in commands:
        manual = subprocess.check_output([BINARY, *subcommand.split(), "--help"], text=True)
        for flag in re.findall(r" (--?[a-zA-Z][\w-]*)", rest):
            assert re.search(rf"(?<![\w-]){flag}\b", manual), f"{subcommand} {flag}"


def test_each_alert_has_a_rule_test():
    cases = "".join(
        (ROOT / f"tests/monitoring/test_{it}.py").read_text() for it in ("pages", "warnings")
    )
    assert [it for it in ALERTS if f'"{it.removeprefix("Rdmapulse")}"' not in cases] == []
