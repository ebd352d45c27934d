"""One incident on real daemons and servers, at each level of detail.

The tests of a level share its stack and run in order. Later ones look back at the fault.
"""

import re
import time
from functools import partial
from itertools import product

import pytest
from conftest import DETAILS
from fleet import Fleet
from servers import eventually
from stack import ODD, ROOT, SCRAPE, TAIL, Stack, is_of_loops
from viewer import BOARDS, View, numbers, queried

from dashboards.generator.boards.common import NEEDS_RULES

CULPRIT = "gpu-2"
SHOWN = {"hide": "nothing", "ago": "5s", "probe": "read"}
WARM = [
    'count(rdmapulse_rtt_window_seconds{probe="read", quantile="0.99"} > 0) == 6',
    'rdmapulse_baseline_ratio{probe="read"}',
    "rdmapulse_atomic_penalty_round_trips < Inf",
    f'rdmapulse_worst_path_median_seconds{{node="{CULPRIT}"}} > 0',
]
CONDITIONS = {"Clocks", "Job and load"}
"""The panels that need a GPU or a real NIC. The test of the synthetic fleet draws them."""
FIRING = 'ALERTS{alertstate="firing"}'
HEALTHY = "count(rdmapulse:link_evidence:weight < 0) == 6"


@pytest.fixture(scope="module", params=DETAILS)
def stack(request, tmp_path_factory):
    with Stack() as stack:
        stack.start(tmp_path_factory.mktemp("stack"), request.param)
        for source, query in product((stack.prometheus, stack.bare), WARM):
            eventually(query, partial(source.labels, query))
        eventually(HEALTHY, partial(stack.prometheus.labels, HEALTHY))
        yield stack


@pytest.fixture(scope="module")
def paged(stack):
    """A moment of the fault, in which one node got a new firmware and a tail with it."""
    assert stack.receiver.to("pager") == []
    stack.daemons[CULPRIT].emulate(f'firmware = "2", {TAIL}')
    eventually("a page", lambda: stack.receiver.to("pager"))

    def moment():
        """It is long enough ago to be settled, and no scrape had just failed."""
        end = int(time.time()) - 2 * SCRAPE
        whole = "count(rdmapulse_build_info) == 3"
        blamed = f"{whole} and on () rdmapulse:link_blame:score and on () {FIRING}"
        asked = [(stack.bare, whole), (stack.prometheus, blamed)]
        return all(it.api("query", query=expr, time=end)["result"] for it, expr in asked) and end

    return eventually("every daemon to be scraped", moment)


def view(source, name, end, **chosen):
    return View(source, BOARDS[f"rdmapulse-{name}"], end, 300, 30 // SCRAPE, **chosen)


def views(source, end, **chosen):
    """Every dashboard with all nodes, but for the one that shows a single node."""
    fleets = [view(source, name, end, **chosen) for name in ("slo", "fleet", "change")]
    return [*fleets, view(source, "pair", end, node=CULPRIT, **chosen)]


def test_the_synthetic_fleet_has_the_labels_of_the_real_one(stack):
    synthetic = {it.name: set(it.labels) for it in Fleet(detail=stack.detail).series(True)}
    del synthetic["rdmapulse_environment_info"], synthetic["rdmapulse_peer_source_up"]
    del synthetic["rdmapulse_environment_last_change_timestamp_seconds"]
    del synthetic["rdmapulse_last_incident_timestamp_seconds"]
    for name in ("gpu_clock_hertz", "cpu_clock_hertz", "gpu_has_job", "port_load_ratio"):
        del synthetic[f"rdmapulse_{name}"]

    def labels_of(name):
        return set(stack.prometheus.api("labels", **{"match[]": name}))

    for name, labels in synthetic.items():
        # The first pair to export a series may be one that has no zone.
        eventually(f"{name} to have {labels}", lambda n=name: labels_of(n) >= synthetic[n])
        assert labels_of(name) - {"__name__", "suspects"} == labels, name


def test_a_tail_pages_and_names_the_nic(stack, paged):
    (alert,) = stack.receiver.to("pager")[0]["alerts"]
    where = {"node": CULPRIT, "device": "emulated", "port": "1"}
    assert alert["labels"] == {"alertname": "RdmapulseNicFailing", "severity": "critical"} | where
    assert alert["annotations"]["summary"] == f"emulated:1 of {CULPRIT} is failing"
    assert alert["annotations"]["dashboard_url"].endswith(
        "/d/rdmapulse-pair?from=now-3h&to=now"
        f"&var-device=emulated&var-hide=nothing&var-node={CULPRIT}&var-port=1"
    )


def test_the_page_resolves_and_was_the_only_one(stack, paged):
    stack.daemons[CULPRIT].emulate('firmware = "2"')
    eventually("a second notification", lambda: stack.receiver.to("pager")[1:])
    calm = 'absent(ALERTS{severity="critical"}) unless on () rdmapulse:link_failing:bool'
    eventually("no page to be pending", lambda: stack.prometheus.labels(calm))
    firing, resolved = stack.receiver.to("pager")
    assert (firing["status"], resolved["status"]) == ("firing", "resolved")
    assert [it["labels"] for it in resolved["alerts"]] == [it["labels"] for it in firing["alerts"]]


def test_no_rule_failed(stack, paged):
    assert stack.prometheus.api("rules")["groups"]
    failures = r"^prometheus_rule_evaluation_failures_total\S* (\S+)"
    assert set(re.findall(failures, stack.prometheus.request("/metrics"), re.MULTILINE)) == {"0"}


def empty_queries(views):
    """The titles of the variables, annotations and panels in which a query gave no number."""
    empty = []
    for it in views:
        empty += [name for name, values in it.offered.items() if not values]
        marks = [mark for mark in it.board["annotations"]["list"] if not is_of_loops(mark)]
        empty += [mark["name"] for mark in marks if not it.run(mark)]
        for panel, scoped in it.panels():
            targets = [target for target in panel["targets"] if not is_of_loops(target)]
            if not all(map(numbers, it.draw(panel | {"targets": targets}, scoped))):
                empty.append(panel["title"])
    return [name for name in empty if name not in ("loop", "Ports that are not ready", *CONDITIONS)]


def test_every_query_returns_data(stack, paged):
    assert empty_queries(views(stack.prometheus, paged, **SHOWN)) == []


def test_without_the_rules_only_panels_that_say_so_are_empty(stack, paged):
    panels = (panel for board in BOARDS.values() for panel in queried(board))
    saying_so = {it["title"] for it in panels if NEEDS_RULES in it["description"]}
    assert set(empty_queries(views(stack.bare, paged, **SHOWN))) == saying_so | {"rules"}


def test_emulated_series_are_left_out_unless_asked_for(stack, paged):
    for it in views(stack.prometheus, paged, ago="5s", probe="read"):
        for panel in queried(it.board):
            for target in [] if NEEDS_RULES in panel["description"] else panel["targets"]:
                assert it.run(target) == [] or target["expr"].startswith("vector("), panel["title"]


@pytest.mark.parametrize("name", ["slo", "pair"])
def test_an_odd_name_can_be_chosen(stack, paged, name):
    chosen = view(stack.prometheus, name, paged, node=ODD, **SHOWN)
    # That node is not the one with the fault, so it need have no change and no incident.
    of_others = {"zone", "rules", "Environment changes", "Incidents", "Worst pairs by misses"}
    assert set(empty_queries([chosen])) <= of_others
    assert chosen.offered.get("rules", []) == [], "rollups know no node"


def test_the_figures_show_the_fault_with_and_without_the_rules(stack, paged):
    for source in (stack.prometheus, stack.bare):
        left = view(source, "slo", paged, node=CULPRIT, **SHOWN).numbers("Error budget left")
        assert left[0] < 0
        fleet = view(source, "slo", paged, **SHOWN)
        assert fleet.numbers("Objective") == [0.99]
        assert 0 < fleet.numbers("Attainment of all pairs")[0] < 1
        assert fleet.numbers("Worst burn rate")[0] > 0


def test_the_runbooks_queries_run_on_series_that_are_recorded(stack):
    blocks = re.findall(r"```promql\n(.*?)\n```", (ROOT / "docs/runbook.md").read_text(), re.DOTALL)
    groups = stack.prometheus.api("rules")["groups"]
    recorded = {rule["name"] for group in groups for rule in group["rules"]}
    assert blocks
    for query in "\n".join(blocks).splitlines():
        stack.prometheus.labels(query)
        assert set(re.findall(r"rdmapulse:[\w:]+", query)) <= recorded
