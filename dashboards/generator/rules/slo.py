"""Burn rates of pairs, and from them which links are unwell and which are failing."""

from ..promql import LINK, PAIR, PORT_PROBE, by, either, lines, nest
from .model import Clock, Rule, record

PAGE_BURN = 14.4
"""Spends 2% of a 30-day budget in an hour."""
UNWELL_BURN = 3
"""Far below the page, so that all links of a culprit point to it before the first one pages."""
SEPARATE_MISSES = 3
"""Scrapes that must show new misses. One late ping, or one lost burst, shows in only one."""
HEALTHY_WEIGHT = -3
"""Against 1 for an unwell link: a sum is positive when over three quarters are unwell."""

BUDGET = "rdmapulse:probe_budget:ratio"
PAUSED = "rdmapulse:pair_paused:bool"
DOWN = "rdmapulse:pair_down:bool"
WEIGHT = "rdmapulse:link_evidence:weight"
FAILING = "rdmapulse:link_failing:bool"
MISSED = 'rdmapulse_slo_pings_total{result="missed"}'
JUDGED = 'rdmapulse_slo_pings_total{result=~"met|missed"}'
PAGING_DOWN = f"({DOWN} and on ({PORT_PROBE}) {BUDGET})"


def burn(window: str) -> str:
    """The name of a recorded burn rate."""
    return f"rdmapulse:pair_burn_rate:{window}"


def burn_rate(window: str, clock: Clock, keep: str = "> 0") -> Rule:
    """The share of judged pings that missed, over the share that the objective allows."""
    missed, judged = (by("sum", PAIR, f"rate({it}[{clock(window)}])") for it in (MISSED, JUDGED))
    ratio = nest("", lines(missed, "/", f"{judged} {keep}"))
    return record(burn(window), lines(ratio, f"/ on ({PORT_PROBE}) group_left () {BUDGET}"))


def rules(clock: Clock) -> list[Rule]:
    """Only probes with an objective count. A link that is paused or gone is no evidence."""
    down = f"rdmapulse_pair_up == 0 unless on ({PAIR}) {PAUSED}"
    weight = either(
        by("group", LINK, f"{burn('5m')} > {UNWELL_BURN} or {PAGING_DOWN}"),
        f"{HEALTHY_WEIGHT} * " + by("group", LINK, burn("5m")),
    )
    burning = lines(
        f"{burn('5m')} > {PAGE_BURN} and {burn('1h')} > {PAGE_BURN}",
        f"and on ({PAIR})",
        f"changes({MISSED}[{clock('5m')}]) >= {SEPARATE_MISSES}",
    )
    return [
        record(BUDGET, "1 - " + by("max", PORT_PROBE, "rdmapulse_objective_ratio")),
        burn_rate("5m", clock, keep=">= 0"),
        record(PAUSED, by("group", PAIR, "rdmapulse_pair_paused == 1")),
        record(DOWN, by("group", PAIR, down)),
        record(WEIGHT, lines(weight, f"and on ({LINK}) rdmapulse_pair_paused == 0")),
        record(
            FAILING, lines(by("group", LINK, lines(burning, "or", PAGING_DOWN)), f"and {WEIGHT}")
        ),
    ]
