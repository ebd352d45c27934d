"""The alerts of control loops, and of runs of misses. Each case lists every alert that may fire."""

from dataclasses import replace
from itertools import chain

import pytest
from faults import DOWN, becomes, fault, link, relabelled, unscraped
from fleet import Course, Fleet, Health, Series
from loops import CYCLES, STOPPED, loop, runs
from scenarios import LINK, SMALL, alert

SERVO = {"node": "n1", "loop": "servo"}
PAIR = LINK | {"probe": "write"}
LOOP_RUN, PAIR_RUN = alert("LoopMissRun", **SERVO), alert("MissRun", **PAIR)


def only(*loops, edit=lambda it: it):
    """Two nodes with no probes."""
    return Fleet(nodes=2, zones=0, objectives={}, extra=list(chain(*loops)), edit=edit)


LIMITS = {
    "LoopFastBurn": (Health(missed=0.05), Health(missed=0.013), 12),
    "LoopSlowBurn": (Health(missed=0.002), Health(missed=0.0008), 62),
    "LoopP99OverDeadline": (Health(p99=51e-6), Health(p99=49e-6), 16),
    "LoopHighJitter": (Health(jitter=13e-6), Health(jitter=12e-6), 21),
    "LoopLowCoverage": (Health(unjudged=0.99), Health(unjudged=0.45), 40),
    "LoopRegression": (Health(regressed=True), Health(), 11),
    "LoopDown": (STOPPED, Health(), 7),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_loop_past_the_limit_is_named_and_one_short_of_it_is_not(check, name):
    bad, fine, minutes = LIMITS[name]
    check(only(loop(health=bad), loop("n0", health=fine)), minutes, [alert(name, **SERVO)])


def test_no_warning_repeats_a_page_and_no_nic_is_blamed(check):
    servo = loop(health=Health(missed=0.5, p99=1e-3, jitter=1e-3, regressed=True))
    text = ["Missing deadlines: n1, loop servo"]
    check(Fleet(**SMALL, extra=servo), 22, [alert("LoopFastBurn", **SERVO)], texts=[text])


def test_one_late_cycle_does_not_page(check):
    check(only(loop(health=Health(missed=1 / (CYCLES * 60)), end=6)), 12, [])


def test_a_configured_loop_that_never_ran_is_down(check):
    check(only(loop(health=STOPPED, start=0)), 3, [alert("LoopDown", **SERVO)])


def test_many_loops_that_stop_are_one_page(check):
    loops = [series for it in range(6) for series in loop(f"n{it}", health=STOPPED)]
    text = ["Not running: 6 nodes, loop servo"]
    nodes = Fleet(nodes=6, zones=0, objectives={}, extra=loops)
    check(nodes, 7, [alert("LoopDown", loop="servo")], texts=[text])


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_loop_that_is_not_configured_warns_for_an_hour(check, forgotten):
    edit = becomes(None, loop="servo") if forgotten else lambda it: it
    nodes = only(loop(health=STOPPED, configured=False), edit=edit)
    check(nodes, 63, [alert("LoopStopped", **SERVO)])
    check(nodes, 66, [alert("LoopStopped", **SERVO)], resolved=True)


def test_a_loop_on_a_silent_node_is_not_said_to_have_stopped(check):
    nodes = only(loop(configured=False), edit=unscraped(1))
    check(nodes, 17, [alert("ProbeSilent", node="n1")])


def test_refused_rings_and_lost_baselines_are_named(check):
    refused = Series("rdmapulse_loops_refused", {"node": "n0"}, Course(2))
    lost = relabelled("rdmapulse_loop_baseline_info", {"state": "unknown"}, state="healthy")
    alerts = [alert("LoopsRefused", node="n0"), alert("BaselinesLost", node="n1")]
    check(only([refused], loop(), edit=lost), 7, alerts)


def with_runs(kind, *minutes, length=7, **options):
    prefix, labels = {"loop": ("rdmapulse_loop_", SERVO), "pair": ("rdmapulse_", PAIR)}[kind]
    return Fleet(**SMALL, extra=list(runs(prefix, labels, *minutes, length=length)), **options)


KINDS = pytest.mark.parametrize(("kind", "expected"), [("loop", LOOP_RUN), ("pair", PAIR_RUN)])


@KINDS
def test_one_run_over_the_limit_alerts_for_ten_minutes(check, kind, expected):
    check(with_runs(kind, 5), 14, [expected])
    check(with_runs(kind, 5), 16, [expected], resolved=True)


@KINDS
def test_a_run_at_the_limit_does_not_alert(check, kind, expected):
    check(with_runs(kind, 5, length=3), 9, [])


@KINDS
def test_a_run_before_the_first_scrape_alerts(check, kind, expected):
    check(with_runs(kind, 0, edit=becomes(None, "rdmapulse_longest_miss_run", 0)), 3, [expected])


@KINDS
def test_the_first_run_after_a_restart_alerts_though_the_count_is_the_same(check, kind, expected):
    def one_all_along(series):
        if not series.name.endswith("miss_runs_total"):
            return series
        return series._replace(course=replace(series.course, usual=1))

    check(with_runs(kind, 15, edit=one_all_along), 20, [expected])


def test_a_pair_that_goes_down_pages_once(check):
    nodes = with_runs("pair", 5, 10, faults=[fault(link("n0", "n1"), DOWN, end=10)])
    check(nodes, 30, [alert("PairDown", **LINK)], resolved=True)


def test_an_outage_too_short_to_page_is_a_run(check):
    nodes = with_runs("pair", 5, faults=[fault(link("n0", "n1"), DOWN, end=6)])
    check(nodes, 10, [PAIR_RUN])
