"""Faults of a synthetic fleet, and the critical alerts that each should raise.

The rule tests and the tests of what the dashboards show both run through SCENARIOS. This module
needs only fleet.py and faults.py, so other implementations of blame can be held to it too.
"""

from dataclasses import dataclass, field, replace

from faults import (
    DOWN,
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
from fleet import LOOPBACK, Fleet, Health


def alert(name, **labels):
    """An expected alert, by its name without the prefix."""
    return {"alertname": f"Rdmapulse{name}"} | labels


@dataclass(frozen=True)
class Scenario:
    """After `minutes`, these alerts fire and no other has. `options` are those of Fleet."""

    faults: list
    alerts: list
    options: dict = field(default_factory=dict)
    minutes: int = 10

    def fleet(self, **options):
        return Fleet(faults=self.faults, **self.options | options)


def silent(*indexes, alerts, minutes=18, **options):
    """These nodes' daemons are gone, so they export nothing and pairs to them are down."""
    faults = [fault(node(f"n{it}"), DOWN) for it in indexes]
    return Scenario(faults, alerts, options | {"edit": edits(*map(unscraped, indexes))}, minutes)


RAIL_0, RAIL_1 = ({"device": f"mlx5_{index}", "port": "1"} for index in (0, 1))
LINK = RAIL_0 | {"node": "n0", "peer": "n1", "peer_device": "mlx5_0", "peer_port": "1"}
LINK |= {"zone": "z0", "peer_zone": "z0"}
SMALL = {"nodes": 4, "rails": 1, "zones": 1}
TWO_NODES = SMALL | {"nodes": 2}

BAD_NIC = alert("NicFailing", node="n5", **RAIL_1)
BAD_NODE = alert("NodeFailing", node="n2")
BAD_RAIL = alert("RailFailing", **RAIL_0)
BAD_ZONE = alert("ZoneFailing", zone="z2")
DEAD_NODE = alert("NodeFailing", node="n1")
MISSING = alert("DaemonsMissing")

SLOW_NIC = fault(nic("n5", "mlx5_1"))
SLOW_NODE = fault(node("n2"))
STRANGER = {"peer": "192.0.2.7:18585", "peer_device": "", "peer_port": "", "peer_zone": ""}
NEVER_ANSWERED = edits(unscraped(2, start=0), relabelled("", STRANGER, peer="n2"))
RENAMED = edits(
    relabelled("", {"device": "ib7"}, node="n5", device="mlx5_1"),
    relabelled("", {"peer_device": "ib7"}, peer="n5", peer_device="mlx5_1"),
)

SCENARIOS = {
    "a slow NIC": Scenario([SLOW_NIC], [BAD_NIC]),
    "a dead NIC": Scenario([fault(nic("n5", "mlx5_1"), DOWN)], [BAD_NIC]),
    "a node": Scenario([SLOW_NODE], [BAD_NODE]),
    "a node that cannot be dialled": Scenario(
        [fault(lambda it: it.peer == "n2", DOWN)], [BAD_NODE]
    ),
    "a rail": Scenario([fault(rail("mlx5_0"))], [BAD_RAIL]),
    "a zone": Scenario([fault(zone("z2"))], [BAD_ZONE]),
    "the uplinks of a zone": Scenario([fault(both(zone("z2"), between_zones))], [BAD_ZONE]),
    "a leaf": Scenario([fault(both(zone("z2"), rail("mlx5_0")))], [BAD_ZONE | RAIL_0]),
    "a spine": Scenario(
        [fault(both(between_zones, rail("mlx5_1")))], [alert("SpineFailing", **RAIL_1)]
    ),
    "everything": Scenario([fault(everywhere)], [alert("FleetFailing")]),
    "a NIC and a node": Scenario([SLOW_NIC, SLOW_NODE], [BAD_NIC, BAD_NODE]),
    "a rail and a node": Scenario([fault(rail("mlx5_0")), SLOW_NODE], [BAD_RAIL, BAD_NODE]),
    "a zone and a NIC": Scenario([fault(zone("z2")), SLOW_NIC], [BAD_ZONE, BAD_NIC]),
    "a NIC and a pair": Scenario(
        [SLOW_NIC, fault(link("n0", "n1"))], [BAD_NIC, alert("FastBurn", **LINK)]
    ),
    "a dead pair": Scenario([fault(link("n0", "n1"), DOWN)], [alert("PairDown", **LINK)]),
    "scattered pairs": Scenario(
        [fault(link(f"n{it}", f"n{it + 1}")) for it in (0, 2, 4, 6, 8, 10)], [alert("FastBurn")]
    ),
    "a dead node": silent(1, alerts=[DEAD_NODE]),
    "a dead node of four": silent(1, alerts=[DEAD_NODE], **SMALL),
    "a dead node of two": silent(1, alerts=[DEAD_NODE], **TWO_NODES),
    "two dead nodes": silent(1, 6, alerts=[DEAD_NODE, alert("NodeFailing", node="n6")]),
    "a stalled rollout": silent(3, 14, 25, 36, alerts=[MISSING], nodes=40, rails=1, zones=4),
    "a zone's daemons": silent(8, 9, 10, 11, alerts=[MISSING], minutes=10),
    "a peer that never answered": Scenario(
        [fault(node("n2"), DOWN, start=0)],
        [alert("NodeFailing", node=STRANGER["peer"])],
        {"edit": NEVER_ANSWERED},
        minutes=5,
    ),
    "a NIC with a name of its own": Scenario(
        [SLOW_NIC], [BAD_NIC | {"device": "ib7"}], {"edit": RENAMED}
    ),
    "a NIC whose pairs cross the threshold in turn": Scenario(
        [
            fault(both(nic("n5", "mlx5_1"), lambda it: it.peer == "n6"), Health(missed=0.5)),
            fault(nic("n5", "mlx5_1"), Health(missed=0.008)),
        ],
        [BAD_NIC],
        minutes=11,
    ),
    "a node, with no zones": Scenario([SLOW_NODE], [BAD_NODE], {"zones": 0}),
    "either of two nodes": Scenario([fault(everywhere)], [BAD_RAIL], TWO_NODES),
    "one of two zones": Scenario([fault(zone("z1"))], [BAD_ZONE | {"zone": "z1"}], {"zones": 2}),
    "a cut between two zones": Scenario(
        [fault(between_zones)], [alert("SpineFailing")], {"zones": 2}
    ),
}

SLOWER = Health(median=7.2e-6)
FAR_ZONE = fault(both(zone("z2"), between_zones), Health(median=9e-6), start=0)
AT_IDLE_CLOCK = Health(median=7.2e-6, conditions="idle GPU at 400 MHz")
BESIDE_A_JOB = Health(conditions="loaded", follows_load=True)
IDLE_LOOPBACK = "rdmapulse_loopback_idle_median_seconds"


def slow_loopback(factor, **labels):
    return becomes(factor * LOOPBACK, IDLE_LOOPBACK, start=0, **labels)


def between_leaves(pair):
    """The last eight of 40 nodes are on a leaf of their own."""
    return (int(pair.node[1:]) < 32) != (int(pair.peer[1:]) < 32)


SLOWER_THAN_PEERS = {
    "two leaves, with no zones": Scenario(
        [
            fault(between_leaves, Health(median=7.4e-6), start=0),
            fault(everywhere, Health(median=5.6e-6), start=0),
        ],
        [],
        {"nodes": 40, "rails": 1, "zones": 0},
        minutes=15,
    ),
    "a node that may merely be far away, with no zones": Scenario(
        [fault(node("n2"), SLOWER, start=0)], [], {"zones": 0}, minutes=15
    ),
    "the loopback of a NIC, with no zones": Scenario(
        [],
        [alert("SlowerThanPeers", node="n5", **RAIL_1)],
        {"zones": 0, "edit": slow_loopback(1.6, node="n5", device="mlx5_1")},
        minutes=15,
    ),
    "a third of the nodes": Scenario(
        [fault(node(it), Health(median=24e-6), start=0) for it in ("n1", "n4")],
        [alert("SlowerThanPeers", node=it) for it in ("n1", "n4")],
        {
            "nodes": 6,
            "zones": 1,
            "edit": edits(*(slow_loopback(4, node=it) for it in ("n1", "n4"))),
        },
        minutes=15,
    ),
    "a loopback on other hardware": Scenario(
        [],
        [],
        {
            "edit": edits(
                slow_loopback(2, node="n5"),
                relabelled(IDLE_LOOPBACK, {"conditions": "roce, ConnectX-6"}, node="n5"),
            )
        },
        minutes=15,
    ),
    "a NIC": Scenario(
        [fault(nic("n5", "mlx5_1"), SLOWER, start=0)],
        [alert("SlowerThanPeers", node="n5", **RAIL_1)],
        minutes=15,
    ),
    "a node": Scenario(
        [fault(node("n2"), SLOWER, start=0)],
        [alert("SlowerThanPeers", node="n2")],
        {"zones": 1},
        minutes=15,
    ),
    "a zone that is merely far away, and a slower rail": Scenario(
        [FAR_ZONE, fault(rail("mlx5_0"), SLOWER, start=0)], [], {"nodes": 24}, minutes=15
    ),
    "a node whose GPUs are at their idle clock": Scenario(
        [fault(node("n2"), AT_IDLE_CLOCK, start=0)], [], {"zones": 1}, minutes=15
    ),
    "a node whose medians follow its job's traffic": Scenario(
        [
            fault(node("n2"), replace(BESIDE_A_JOB, median=30e-6), start=0),
            fault(everywhere, BESIDE_A_JOB, start=0),
        ],
        [],
        {"zones": 1},
        minutes=15,
    ),
}
"""Pairs that meet their deadline, and the warnings that each case should raise."""
