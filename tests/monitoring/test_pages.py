"""Who is paged, and who is named. Each case lists every alert that may fire, at any time."""

import pytest
from faults import (
    DOWN,
    PAUSED,
    becomes,
    both,
    edits,
    everywhere,
    fault,
    link,
    node,
    relabelled,
    unscraped,
)
from fleet import PINGS, Fleet, Health
from scenarios import BAD_NODE, LINK, MISSING, RAIL_0, SCENARIOS, SMALL, alert


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_fault_is_one_page(check, detail, name):
    scenario = SCENARIOS[name]
    check(scenario.fleet(detail=detail), scenario.minutes, scenario.alerts)


def test_a_page_says_where_and_how_much_and_no_warning_repeats_it(check, fleet):
    everything = Health(missed=1, up=False, p99=1e-2, jitter=1e-3, regressed=True, errors=1)
    text = (
        "mlx5_0:1 of n1 is failing",
        "It explains 4 pairs that are down or spending the error budget over 14.4 times too fast.",
    )
    nodes = fleet(**SMALL, faults=[fault(node("n1"), everything)])
    check(nodes, 55, [alert("NicFailing", node="n1", **RAIL_0)], texts=[text])


def restarts(spans, *faults):
    """Each node's daemon is gone between two minutes."""
    down = [fault(node(f"n{it}"), DOWN, *span) for it, span in spans.items()]
    edit = edits(*(unscraped(it, *span) for it, span in spans.items()))
    return Fleet(rails=1, faults=[*down, *faults], edit=edit)


def test_missing_daemons_are_one_page_until_the_last_is_back(check):
    nodes = restarts({0: (5, 10), 3: (5, 10), 6: (6, 12), 9: (6, 20)})
    text = ["Daemons are missing on 4 of the nodes"]
    check(nodes, 9, [MISSING], texts=[text])
    check(nodes, 28, [MISSING], resolved=True)


def test_missing_daemons_hide_no_other_fault(check):
    nodes = restarts(dict.fromkeys([0, 6, 9], (5, 99)), fault(link("n4", "n5"), DOWN))
    pair = LINK | {"node": "n4", "peer": "n5", "zone": "z1", "peer_zone": "z1"}
    check(nodes, 10, [MISSING, alert("PairDown", **pair)])


def test_a_rollout_that_keeps_moving_pages_nobody(check):
    spans = {it: (60 + it % 4, 60.5 + it % 4) for it in range(12)}
    check(restarts(spans), 66, [], scrape=30)


def test_a_page_comes_as_soon_in_whatever_order_the_groups_run(check):
    scenario = SCENARIOS["a dead NIC"]
    check(scenario.fleet(), 7, scenario.alerts)
    check(scenario.fleet(), 7, scenario.alerts, backwards=True)


def test_an_odd_name_stays_text(check, fleet):
    name = 'a"b\n<script>$1'
    edit = edits(
        relabelled("", {"node": name}, node="n2"), relabelled("", {"peer": name}, peer="n2")
    )
    text = (
        f"Node {name} is failing",
        "It explains 16 pairs that are down or spending the error budget over 14.4 times too fast.",
    )
    check(
        fleet(faults=[fault(node("n2"))], edit=edit), 10, [BAD_NODE | {"node": name}], texts=[text]
    )


@pytest.mark.parametrize("after", [Health(), PAUSED], ids=["repaired", "paused"])
def test_a_page_resolves(check, fleet, after):
    faults = [fault(node("n1"), DOWN, end=10), fault(node("n1"), after, start=10)]
    page = alert("NicFailing", node="n1", **RAIL_0)
    check(fleet(**SMALL, faults=faults), 60, [page], resolved=True)


def test_a_node_that_returns_does_not_page_again_as_its_nic(check, fleet):
    nodes = fleet(**SMALL, faults=[fault(node("n1"), DOWN, end=10)], edit=unscraped(1, end=10))
    check(nodes, 17, [alert("NodeFailing", node="n1")], resolved=True, scrape=15)


def test_a_flapping_pair_is_one_page(check, fleet):
    flaps = [fault(link("n0", "n1"), DOWN, start, start + 1) for start in range(5, 15, 2)]
    check(fleet(**SMALL, faults=flaps), 21, [alert("PairDown", **LINK)], resolved=True, scrape=15)


def test_a_fault_that_never_holds_still_pages(check, fleet):
    turns = [
        fault(link("n0", "n1") if it % 2 else link("n2", "n3"), DOWN, it, it + 1)
        for it in range(5, 17)
    ]
    check(fleet(**SMALL, objectives={"write": 0.9}, faults=turns), 16, [alert("ShiftingFault")])


def test_a_restart_that_outlasts_its_pause_by_half_a_minute_pages_nobody(check, fleet):
    faults = [fault(node("n1"), PAUSED, 50, 50.5), fault(node("n1"), DOWN, 50.5, 51)]
    check(fleet(**SMALL, faults=faults, edit=unscraped(1, 50, 51)), 57, [], scrape=15)


def test_each_probe_is_held_to_its_own_objective(check, fleet):
    objectives = {"strict": 0.999, "lax": 0.99, "none": None}
    for probe, alerts in [("strict", [alert("FastBurn", **LINK)]), ("lax", []), ("none", [])]:
        hits = both(link("n0", "n1"), lambda it, probe=probe: it.probe == probe)
        check(fleet(**SMALL, objectives=objectives, faults=[fault(hits, Health(0.05))]), 12, alerts)


def test_a_fast_burn_needs_the_hour_as_well(check, fleet):
    nodes = fleet(**SMALL, faults=[fault(link("n0", "n1"), Health(missed=0.05), start=60)])
    check(nodes, 75, [])
    text = ["n0 mlx5_0:1 to n1 is missing deadlines"]
    check(nodes, 81, [alert("FastBurn", **LINK)], texts=[text], backwards=True)


QUIET = {
    "a healthy fleet": [],
    "one late ping": [fault(everywhere, Health(missed=1 / (PINGS * 15)), end=5.25)],
    "one lost burst": [fault(everywhere, Health(missed=1 / 15), end=5.25)],
    "a paused node": [fault(node("n1"), PAUSED)],
    "a GPU that is often busy": [fault(node("n1"), Health(unjudged=0.4))],
}


@pytest.mark.parametrize("case", QUIET)
def test_nothing_fires_even_under_the_strictest_objective(check, fleet, case):
    check(fleet(**SMALL, objectives={"write": 0.9999999}, faults=QUIET[case]), 55, [], scrape=15)


def test_a_paused_node_may_be_switched_off(check, fleet):
    edit = edits(becomes(1, "rdmapulse_paused", node="n1"), unscraped(1, start=7))
    check(fleet(**SMALL, faults=[fault(node("n1"), PAUSED)], edit=edit), 40, [])
