"""The generated files: current, valid, and in step with the runbook."""

import json
import re
import subprocess
import sys

import pytest
from grafana_packages import known_names, schema_errors
from promtool import ALERTS, RULES
from stack import BINARY, ROOT
from viewer import BOARDS, queried

from dashboards.generator.grafana import COLUMNS
from dashboards.generator.rules import conditions, slower

PANELS = [panel for board in BOARDS.values() for panel in queried(board)]
RUNBOOK = (ROOT / "docs/runbook.md").read_text()


def generate(*arguments):
    command = [sys.executable, "-m", "dashboards.generator", *arguments]
    return subprocess.run(command, cwd=ROOT, check=False, capture_output=True, text=True)


def test_the_generated_files_are_current():
    checked = generate("--check")
    assert (checked.returncode, checked.stderr) == (0, "")


@pytest.mark.parametrize(
    ("module", "source", "least_shared"),
    [(conditions, "measure/verdict.rs", 2), (slower, "tools/fleet/slower.rs", 6)],
)
def test_the_rules_and_the_daemon_agree_on_the_constants_that_they_share(
    module, source, least_shared
):
    found = re.findall(r"const (\w+): \w+ = ([\d.e-]+);", (ROOT / "src" / source).read_text())
    shared = {name: float(value) for name, value in found if hasattr(module, name)}
    assert len(shared) >= least_shared
    assert shared == {name: getattr(module, name) for name in shared}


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
    known = known_names()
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
    assert len({it["title"] for it in queried(board)}) == len(queried(board))
    for panel in queried(board):
        assert panel["description"].endswith("."), panel["title"]
        assert panel["gridPos"]["x"] + panel["gridPos"]["w"] <= COLUMNS


def test_alerts_link_to_dashboards_that_exist():
    for rule in ALERTS.values():
        board = re.search(r"/d/rdmapulse-(.+)\?", rule["annotations"]["dashboard_url"])[1]
        for name in filter(None, re.split("{{.*?}}", board)):
            assert f"rdmapulse-{name}" in BOARDS


def test_the_addresses_of_links_can_be_set_and_bad_ones_are_refused(tmp_path):
    flags = ["--runbook-url=https://wiki.test/runbook", "--grafana-url=https://ops.test/grafana/"]
    assert generate("--root", tmp_path, *flags, "--datasource-uid=thanos").returncode == 0
    for name in ("prometheus/rules.yml", "grafana/alerts.yml"):
        text = (tmp_path / "deploy" / name).read_text()
        assert "https://wiki.test/runbook#rdmapulsefastburn" in text
        assert "https://ops.test/grafana/d/rdmapulse-slo?" in text and "localhost" not in text
    assert "datasourceUid: thanos" in text
    refused = generate("--root", tmp_path, "--grafana-url=ops.test/{{ x }}")
    assert refused.returncode == 2 and "give an http or https address" in refused.stderr


def test_each_alert_has_an_entry_with_a_command_in_the_runbook():
    entries = dict(
        re.findall(r"^### (\w+)\n(.*?)(?=^#{2,3} |\Z)", RUNBOOK, re.MULTILINE | re.DOTALL)
    )
    assert entries.keys() == ALERTS.keys()
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{name.lower()}"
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
        (ROOT / f"tests/monitoring/{it}.py").read_text()
        for it in ("scenarios", "test_pages", "test_warnings", "test_loops")
    )
    assert [it for it in ALERTS if f'"{it.removeprefix("Rdmapulse")}"' not in cases] == []
