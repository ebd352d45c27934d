"""What a person sees at 1440 pixels, with a scrape a minute and Grafana's default data source."""

import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from drawing import Browser
from faults import DOWN, LATE, fault, nic
from fleet import Course, Fleet, Series
from pictures import FLEETS, opened
from scenarios import RAIL_1, SCENARIOS
from viewer import BOARDS, queried

NAMES = [name.removeprefix("rdmapulse-") for name in BOARDS]
BY_NODE = "p99 as a share of the deadline, node by peer"
BY_ZONE = "p99 against the deadline, by zone: "
ALL_IS_WELL = {
    "Firing alerts": "No alert of the rule file is firing",
    "Suspects": "The rule file suspects nothing",
    "Ports that are not ready": "No port is failed, paused or starting",
    "Runs over the limit": "No run is over a limit",
    "Worst pairs by misses": "No ping missed",
}


@pytest.fixture(scope="module")
def browser():
    with Browser() as browser:
        yield browser


def drawn(browser, view, **options):
    """Whatever the fleet, no column is out of sight and no axis repeats itself."""
    panels = browser.draw(view, **options)
    for title, panel in panels.items():
        assert panel.hidden == [] and panel.text != "No data", title
        assert len(set(panel.ticks)) == len(panel.ticks), title
    return panels


def followed(view, link):
    """The dashboard that a link opens."""
    address = urlsplit(link)
    chosen = {name[4:]: it for name, it in parse_qsl(address.query) if name.startswith("var-")}
    return view(address.path.removeprefix("/d/rdmapulse-"), **chosen)


def cells(matrix, colour):
    return {
        (next(iter(row.values())).text, column)
        for row in matrix.rows
        for column, cell in row.items()
        if cell.colour == colour
    }


@pytest.fixture(scope="module")
def healthy():
    with opened(FLEETS["healthy"]) as view:
        yield view


@pytest.fixture(scope="module")
def calm(browser, healthy):
    return {name: drawn(browser, healthy(name)) for name in NAMES}


@pytest.fixture(scope="module")
def night():
    with opened(FLEETS["a bad night"]) as view:
        yield view


@pytest.mark.parametrize("name", NAMES)
def test_a_healthy_fleet_fills_every_panel_and_nothing_is_red(calm, name):
    for panel in queried(BOARDS[f"rdmapulse-{name}"]):
        seen = calm[name][panel["title"].replace("$device", "mlx5_0").replace("$ago", "30m")]
        assert seen.colours() <= {"green"}, seen.title
        if seen.title in ALL_IS_WELL:
            assert seen.text == ALL_IS_WELL[seen.title]
        elif panel["type"] != "heatmap":
            assert seen.rows or seen.ticks or re.fullmatch(r"[\d.]+%?", seen.text), seen.title


def test_matrices_are_green_below_the_deadline_and_in_order(calm):
    for title, pairs in [(BY_NODE, 48), (BY_ZONE + "mlx5_1", 9)]:
        matrix = calm["fleet"][title]
        corner, *columns = matrix.columns
        assert len(cells(matrix, "green")) == pairs
        assert columns == sorted(columns) == [name for (name,) in matrix.texts(corner)]


def test_axes_keep_noise_small_and_show_the_limits(calm):
    assert calm["pair"]["Stages"].ticks[0] == "0 s"
    for coverage in (calm["slo"]["Coverage"], calm["fleet"]["Coverage by rail"]):
        assert (coverage.ticks[0], coverage.ticks[-1]) == ("0%", "100%")
    ticks = calm["change"]["Now against baseline"].ticks
    assert (ticks[0], ticks[-1]) == ("0", "2")
    assert calm["change"]["Median: now against 30m ago"].ticks[0] == "0 s"
    burn = calm["slo"]["Burn rate, 5 min"]
    assert {"budget lasts at 1", "pages at 14.4"} <= set(burn.legend)
    assert float(burn.ticks[-1]) > 14.4


def test_only_limits_are_dashed(calm):
    assert "budget" in calm["pair"]["Pings not sent"].legend
    assert calm["pair"]["Pings not sent"].dashed is False
    assert calm["fleet"]["The daemon's GPU time"].dashed is True


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_fleet_dashboard_shows_each_fault_where_it_is(browser, name):
    scenario = SCENARIOS[name]
    fleet = scenario.fleet()
    with opened(fleet, scenario.minutes, before=0) as view:
        panels = drawn(browser, view("fleet"))
        alerts = [it for it in panels["Firing alerts"].rows if it["severity"].colour == "red"]
        for row in alerts + panels["Suspects"].rows:
            followed(view, row["dashboard"].link)
    assert panels["Critical alerts"].text == str(len(scenario.alerts))
    assert sorted((f"Rdmapulse{it['alert'].text}", it["node"].text) for it in alerts) == sorted(
        (it["alertname"], it.get("node", "All")) for it in scenario.alerts
    )
    now = {
        (it.labels["node"], it.labels["peer"], it.course.at(scenario.minutes * 60))
        for it in fleet.series()
        if it.name in ("rdmapulse_pair_up", "rdmapulse_rtt_window_seconds")
    }
    bad = {(node, peer) for node, peer, value in now if value in (0, LATE.p99)}
    red = cells(panels[BY_NODE], "red")
    assert red == bad or (fleet.nodes > 16 and red < bad and len(red) == 16)


def test_links_lead_from_an_alert_a_suspect_and_a_table_to_the_pair(browser, night):
    fleet, slo = (drawn(browser, night(it)) for it in ("fleet", "slo"))
    (alert,) = (it for it in slo["Firing alerts"].rows if it["alert"].text == "NicFailing")
    for row in (alert, *fleet["Suspects"].rows):
        pair = followed(night, row["dashboard"].link)
        assert pair.board["uid"] == "rdmapulse-pair"
        assert [pair.shown(it) for it in ("node", "device", "peer")] == ["n5", "mlx5_1", "All"]
    for title in ("Worst pairs by misses", "Worst pairs by p99"):
        pair = followed(night, slo[title].rows[0]["node"].link)
        assert "n5" in (pair.shown("node"), pair.shown("peer"))
        assert len(drawn(browser, pair)["p99 by peer"].legend) == 2, "one pair and the deadline"


def test_links_between_dashboards_neither_ask_pair_for_all_nodes_nor_bring_its_node_back(healthy):
    for name in NAMES:
        here = healthy(name)
        for link in here.board["links"]:
            there = followed(healthy, here.address(link["url"]))
            assert there.shown("node") == ("n0" if link["title"] == "Pair" else "All")
    job = healthy("fleet", node="n3")
    assert followed(healthy, job.address(job.board["links"][0]["url"])).shown("node") == "n3"


def test_the_fleet_can_be_narrowed_to_a_node(browser, night):
    panels = drawn(browser, night("fleet", node="n0"))
    assert (panels["Nodes"].text, panels["Pairs up"].text) == ("1", "8")
    assert panels[BY_NODE].texts("node\\peer") == [("n0",)]


def test_the_worst_burn_rate_is_red_while_the_average_hides_the_fault(browser):
    fleet = Fleet(nodes=32, rails=4, zones=4, faults=[fault(nic("n5", "mlx5_1"), DOWN)])
    fleet.extra = [
        Series("rdmapulse_port_state", RAIL_1 | {"node": "n9", "state": "failed"}, Course(1))
    ]
    with opened(fleet, 12, before=0) as view:
        burn = drawn(browser, view("slo"))["Worst burn rate"]
        assert view("slo").numbers("Attainment of all pairs")[0] > 1 - 14.4 * 0.001
        panels = drawn(browser, view("fleet"))
    assert (burn.text, burn.colour) == ("1000.0", "red")
    assert panels["Ports that are not ready"].texts("node", "state") == [("n9", "failed")]
    assert panels[BY_ZONE + "mlx5_1"].rows[0]["z0"].text == "down"
    assert cells(panels[BY_ZONE + "mlx5_0"], "red") == set()


def test_runs_of_misses_are_shown_against_their_limit(browser, night):
    panels = drawn(browser, night("slo"))
    runs = panels["Runs over the limit"].texts("node", "probe", "loop", "longest", "limit")
    assert sorted(runs) == [("n0", "paced", "-", "7", "3"), ("n1", "-", "servo", "7", "3")]
    lines = ["probe paced", "loop servo", "paced limit", "servo limit"]
    assert panels["Misses in a row against the limit"].legend == lines


def test_a_node_with_only_loops_can_be_chosen_and_reads_well(browser):
    with opened(FLEETS["only loops"]) as view:
        assert view("slo").offered["node"] == ["n0", "n1"]
        panels = drawn(browser, view("slo"))
    states = panels["Loops"].texts("loop", "state", "baseline")
    assert states == [("decoder", "down", "-"), ("servo", "running", "healthy")]
    assert panels["Loops not running"].text == "1"
    assert "loop servo" in panels["Attainment"].legend
    for title in ("Pairs down", "Coverage of all pairs", "Worst pairs by p99"):
        assert (panels[title].text, panels[title].colours()) == ("No probes", set())


def test_a_fleet_with_no_loops_says_so(browser):
    with opened(FLEETS["no loops"], 6, before=0) as view:
        panels = drawn(browser, view("slo"))
    assert panels["Loops"].text == "No control loops"
    assert set().union(*(it.colours() for it in panels.values())) == {"green"}
