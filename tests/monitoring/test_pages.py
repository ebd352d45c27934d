"""Who is paged, and who is named. Each case lists every alert that may fire, at any time."""

import pytest
from faults import (
    DOWN,
    PAUSED,
    becomes,
    between_zones,
    both,
    edits,
    everywhere,
    fault,
    link,
    nic,
    node,
    rail,
    relabelled,
    unscraped,
    zone,
)
from fleet import PINGS, Health
from promtool import alert

RAIL_0, RAIL_1 = ({"device": f"mlx5_{index}", "port": "1"} for index in (0, 1))
LINK = RAIL_0 | {"node": "n0", "peer": "n1", "peer_device": "mlx5_0", "peer_port": "1"}
LINK |= {"zone": "z0", "peer_zone": "z0"}
BAD_NIC = alert("NicFailing", node="n5", **RAIL_1)
BAD_NODE = alert("NodeFailing", node="n2")
BAD_RAIL = alert("RailFailing", **RAIL_0)
BAD_ZONE = alert("ZoneFailing", zone="z2")
SMALL = {"nodes": 4, "rails": 1, "zones": 1}

CULPRITS = {
    "a slow NIC": ([fault(nic("n5", "mlx5_1"))], [BAD_NIC]),
    "a dead NIC": ([fault(nic("n5", "mlx5_1"), DOWN)], [BAD_NIC]),
    "a node": ([fault(node("n2"))], [BAD_NODE]),
    "a node that cannot be dialled": ([fault(lambda it: it.peer == "n2", DOWN)], [BAD_NODE]),
    "a rail": ([fault(rail("mlx5_0"))], [BAD_RAIL]),
    "a zone": ([fault(zone("z2"))], [BAD_ZONE]),
    "the uplinks of a zone": ([fault(both(zone("z2"), between_zones))], [BAD_ZONE]),
    "a leaf": ([fault(both(zone("z2"), rail("mlx5_0")))], [BAD_ZONE | RAIL_0]),
    "a spine": ([fault(both(between_zones, rail("mlx5_1")))], [alert("SpineFailing", **RAIL_1)]),
    "everything": ([fault(everywhere)], [alert("FleetFailing")]),
    "a NIC and a node": ([fault(nic("n5", "mlx5_1")), fault(node("n2"))], [BAD_NIC, BAD_NODE]),
    "a rail and a node": ([fault(rail("mlx5_0")), fault(node("n2"))], [BAD_RAIL, BAD_NODE]),
    "a zone and a NIC": ([fault(zone("z2")), fault(nic("n5", "mlx5_1"))], [BAD_ZONE, BAD_NIC]),
    "a NIC and a pair": (
        [fault(nic("n5", "mlx5_1")), fault(link("n0", "n1"))],
        [BAD_NIC, alert("FastBurn", **LINK)],
    ),
    "a dead pair": ([fault(link("n0", "n1"), DOWN)], [alert("PairDown", **LINK)]),
    "scattered pairs": (
        [fault(link(f"n{it}", f"n{it + 1}")) for it in (0, 2, 4, 6, 8, 10)],
        [alert("FastBurn")],
    ),
}


@pytest.mark.parametrize("case", CULPRITS)
def test_each_fault_is_one_page(check, fleet, case):
    faults, alerts = CULPRITS[case]
    check(fleet(faults=faults), 10, alerts)


def test_a_page_says_where_and_how_much_and_no_warning_repeats_it(check, fleet):
    everything = Health(missed=1, up=False, p99=1e-2, jitter=1e-3, regressed=True, errors=1)
    text = (
        "mlx5_0:1 of n1 is failing",
        "It explains 4 pairs that are down or spending the error budget over 14.4 times too fast.",
    )
    nodes = fleet(**SMALL, faults=[fault(node("n1"), everything)])
    check(nodes, 55, [alert("NicFailing", node="n1", **RAIL_0)], texts=[text])


@pytest.mark.parametrize("size", [{}, SMALL, SMALL | {"nodes": 2}])
def test_a_dead_node_is_named_by_its_peers(check, fleet, size):
    nodes = fleet(**size, faults=[fault(node("n1"), DOWN)], edit=unscraped(1))
    check(nodes, 18, [alert("NodeFailing", node="n1")])


def test_a_peer_that_never_answered_is_named_by_its_address(check, fleet):
    unknown = {"peer": "192.0.2.7:18585", "peer_device": "", "peer_port": "", "peer_zone": ""}
    edit = edits(unscraped(2, start=0), relabelled("", unknown, peer="n2"))
    nodes = fleet(faults=[fault(node("n2"), DOWN, start=0)], edit=edit)
    check(nodes, 5, [alert("NodeFailing", node=unknown["peer"])])


def test_a_nic_is_named_as_its_own_node_calls_it(check, fleet):
    edit = edits(
        relabelled("", {"device": "ib7"}, node="n5", device="mlx5_1"),
        relabelled("", {"peer_device": "ib7"}, peer="n5", peer_device="mlx5_1"),
    )
    check(fleet(faults=[fault(nic("n5", "mlx5_1"))], edit=edit), 10, [BAD_NIC | {"device": "ib7"}])


def test_pairs_that_cross_the_threshold_first_do_not_page_alone(check, fleet):
    mild = fault(nic("n5", "mlx5_1"), Health(missed=0.008))
    worst = fault(both(nic("n5", "mlx5_1"), lambda it: it.peer == "n6"), Health(missed=0.5))
    check(fleet(faults=[worst, mild]), 11, [BAD_NIC])


def test_nodes_need_no_zone(check, fleet):
    check(fleet(zones=0, faults=[fault(node("n2"))]), 10, [BAD_NODE])


def test_with_two_nodes_neither_is_blamed(check, fleet):
    check(fleet(**SMALL | {"nodes": 2}, faults=[fault(everywhere)]), 10, [BAD_RAIL])


def test_with_two_zones_the_bad_one_is_named_but_a_cut_between_them_blames_neither(check, fleet):
    check(fleet(zones=2, faults=[fault(zone("z1"))]), 10, [BAD_ZONE | {"zone": "z1"}])
    check(fleet(zones=2, faults=[fault(between_zones)]), 10, [alert("SpineFailing")])


def test_an_odd_name_stays_text(check, fleet):
    name = 'a"b\n<script>$1'
    edit = edits(
        relabelled("", {"node": name}, node="n2"), relabelled("", {"peer": name}, peer="n2")
    )
    check(fleet(faults=[fault(node("n2"))], edit=edit), 10, [BAD_NODE | {"node": name}])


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
    check(nodes, 81, [alert("FastBurn", **LINK)], texts=[text])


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
