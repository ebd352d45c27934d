"""Each warning fires past its limit, and is quiet short of it. None of these cases pages."""

import pytest
from faults import (
    DOWN,
    START,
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
from fleet import ENVIRONMENT, Course, Health, Series
from scenarios import LINK, RAIL_0, SLOWER_THAN_PEERS, SMALL, alert

PAIR = LINK | {"probe": "write"}
ONE = link("n0", "n1")

OF_PAIRS = {
    "SlowBurn": (Health(missed=0.002), Health(missed=0.0008), 62),
    "P99OverDeadline": (Health(p99=51e-6), Health(p99=49e-6), 16),
    "HighJitter": (Health(jitter=13e-6), Health(jitter=12e-6), 21),
    "LowCoverage": (Health(unjudged=0.99), Health(unjudged=0.45), 40),
    "CompletionErrors": (Health(errors=1 / 600), Health(), 17),
}


@pytest.mark.parametrize("name", OF_PAIRS)
def test_a_pair_past_the_limit_is_named_and_one_short_of_it_is_not(check, fleet, name):
    bad, fine, minutes = OF_PAIRS[name]
    faults = [fault(ONE, bad), fault(link("n2", "n3"), fine)]
    check(fleet(**SMALL, faults=faults), minutes, [alert(name, **PAIR)])


@pytest.mark.parametrize("case", SLOWER_THAN_PEERS)
def test_only_what_is_slower_than_like_pairs_is_named(check, case):
    scenario = SLOWER_THAN_PEERS[case]
    check(scenario.fleet(), scenario.minutes, scenario.alerts)


WITH_BACKGROUND = {"objectives": {"write": 0.999, "background": 0.999}}


def test_the_background_probe_is_not_held_to_its_jitter_or_its_peers(check, fleet):
    of_n2 = both(node("n2"), lambda it: it.probe == "background")
    queued = fault(of_n2, Health(median=30e-6, jitter=20e-6), start=0)
    check(fleet(nodes=6, rails=1, zones=0, **WITH_BACKGROUND, faults=[queued]), 21, [])


def test_the_background_probe_does_not_hide_that_the_others_are_starved(check, fleet):
    edit = becomes(0, "rdmapulse_pings_total", node="n1", probe="write")
    check(fleet(**SMALL, **WITH_BACKGROUND, edit=edit), 32, [alert("ProbeStarved", node="n1")])


def test_a_regression_names_its_suspects(check, fleet):
    text = (
        "Slower than the baseline: n0 mlx5_0:1 to n1, probe write",
        "Changed since the baseline: firmware.",
    )
    nodes = fleet(**SMALL, faults=[fault(ONE, Health(regressed=True))])
    check(nodes, 11, [alert("Regression", suspects="firmware", **PAIR)], texts=[text])


def test_a_node_that_has_lost_its_baselines_is_named(check, fleet):
    edit = relabelled("rdmapulse_baseline_info", {"state": "unknown"}, node="n1")
    check(fleet(**SMALL, edit=edit), 11, [alert("BaselinesLost", node="n1")])


def test_a_node_that_stays_undecided_is_named(check, fleet):
    edit = relabelled("rdmapulse_baseline_info", {"state": "undecided"}, node="n1")
    check(fleet(**SMALL, edit=edit), 21, [alert("BaselineUndecided", node="n1")])


def test_many_pairs_are_one_warning(check, fleet):
    text = (
        "Slower than the baseline: 96 pairs, probe write",
        "Changed since the baseline: firmware.",
    )
    nodes = fleet(faults=[fault(everywhere, Health(regressed=True))])
    check(nodes, 11, [alert("Regression", probe="write", suspects="firmware")], texts=[text])


def test_a_lax_objective_allows_a_late_p99(check, fleet):
    faults = [fault(ONE, Health(p99=1e-3))]
    check(fleet(**SMALL, objectives={"write": 0.9}, faults=faults), 16, [])
    check(
        fleet(**SMALL, objectives={"write": 0.99}, faults=faults),
        16,
        [alert("P99OverDeadline", **PAIR)],
    )


def test_a_probe_with_no_objective_only_warns_when_it_is_down(check, fleet):
    nodes = fleet(**SMALL, objectives={"write": None}, faults=[fault(ONE, DOWN)])
    check(nodes, 16, [alert("ProbeDown", **PAIR)])


OF_NODES = [
    ("ReloadFailed", "config_last_reload_successful", 0, {}),
    ("PeerSourceDown", "peer_source_up", 0, {"source": "file"}),
    ("StateNotSaved", "state_last_write_successful", 0, {}),
    ("ProbeStarved", "stuck_workers", 1, {}),
    ("ProbeStarved", "pings_total", 0, {}),
]


@pytest.mark.parametrize(("name", "metric", "value", "labels"), OF_NODES)
def test_a_node_in_trouble_is_named(check, fleet, name, metric, value, labels):
    nodes = fleet(**SMALL, edit=becomes(value, f"rdmapulse_{metric}", node="n1"))
    check(nodes, 32, [alert(name, node="n1", **labels)])


@pytest.mark.parametrize(
    "edit",
    [becomes(None, instance="host1"), edits(unscraped(1), becomes(None, peer="n1"))],
    ids=["no longer a target", "probed by nobody"],
)
def test_a_node_that_is_not_scraped_is_silent(check, fleet, edit):
    check(fleet(**SMALL, edit=edit), 16, [alert("ProbeSilent", node="n1")])


def test_a_node_that_left_the_fleet_is_not_silent(check, fleet):
    edit = edits(becomes(None, instance="host1"), becomes(None, peer="n1"))
    check(fleet(**SMALL, edit=edit), 20, [])


@pytest.mark.parametrize("state", ["failed", "starting", "paused"])
def test_a_port_with_no_pairs_warns_unless_it_is_paused(check, fleet, state):
    port = {"node": "n1", "device": "mlx5_1", "port": "1"}
    series = Series("rdmapulse_port_state", port | {"state": state}, Course(1))
    alerts = [] if state == "paused" else [alert("PortFailed", **port)]
    check(fleet(**SMALL, extra=[series]), 12, alerts, texts=[["n1 cannot use mlx5_1:1"]])


def test_a_failed_port_whose_pairs_page_does_not_warn_too(check, fleet):
    edit = relabelled("rdmapulse_port_state", {"state": "failed"}, node="n1")
    nodes = fleet(**SMALL, faults=[fault(node("n1"), DOWN, start=0)], edit=edit)
    check(nodes, 12, [alert("NicFailing", node="n1", **RAIL_0)])


def test_no_metrics_at_all_is_a_warning(check, fleet):
    check(fleet(**SMALL, edit=becomes(None)), 16, [alert("NoMetrics")])


INFO = "rdmapulse_environment_info"
ON_CPU = {"engine": "cpu", "gpu_model": ""}


def test_an_engine_below_that_of_the_same_hardware_is_degraded(check, fleet):
    nodes = fleet(**SMALL, edit=relabelled(INFO, {"engine": "gpu-proxy"}, node="n1"))
    degraded = alert("EngineDegraded", node="n1", engine="gpu-proxy", **RAIL_0)
    check(nodes, 16, [degraded], texts=[["n1 mlx5_0:1 runs the gpu-proxy engine"]])


def test_a_node_with_no_gpu_is_not_degraded(check, fleet):
    check(fleet(**SMALL, edit=relabelled(INFO, ON_CPU, node="n1")), 16, [])


@pytest.mark.parametrize("paused_gpus", [0, 1])
def test_a_fall_to_the_cpu_is_degraded_unless_a_gpu_is_paused(check, fleet, paused_gpus):
    labels = ENVIRONMENT | ON_CPU | RAIL_0 | {"node": "n1"}
    fallen = Series(INFO, labels, Course(1, ((0, START * 60, None),)))
    edit = edits(
        becomes(None, INFO, node="n1", engine="gpu"),
        becomes(paused_gpus, "rdmapulse_paused_gpus", node="n1"),
    )
    alerts = [] if paused_gpus else [alert("EngineDegraded", node="n1", engine="cpu", **RAIL_0)]
    check(fleet(**SMALL, edit=edit, extra=[fallen]), 21, alerts)
