"""From the burn rates of pairs, which links are unwell and which are failing."""

from ..promql import LINK, PAIR, PORT_PROBE, by, lines
from ..subjects import PAIRS
from .conditions import budget, burn, fast_burn, record_budget, record_burn
from .model import Clock, Rule, record

UNWELL_BURN = 3
"""Far below the page, so that all links of a culprit point to it before the first one pages."""
HEALTHY_WEIGHT = -3
"""Against 1 for an unwell link: a sum is positive when over three quarters are unwell."""

BUDGET = budget(PAIRS)
PAUSED = "rdmapulse:pair_paused:bool"
DOWN = "rdmapulse:pair_down:bool"
WEIGHT = "rdmapulse:link_evidence:weight"
FAILING = "rdmapulse:link_failing:bool"
PAGING_DOWN = f"({DOWN} and on ({PORT_PROBE}) {BUDGET})"


def record_paused() -> Rule:
    return record(PAUSED, by("group", PAIR, "rdmapulse_pair_paused == 1"))


def rules(clock: Clock) -> list[Rule]:
    """Only probes with an objective count. A link that is paused or gone is no evidence."""
    down = f"rdmapulse_pair_up == 0 unless on ({PAIR}) {PAUSED}"
    unwell = by("max", LINK, lines(PAGING_DOWN, f"or {burn(PAIRS, '5m')} > bool {UNWELL_BURN}"))
    weight = f"{HEALTHY_WEIGHT} + {1 - HEALTHY_WEIGHT} * {unwell}"
    failing = by("group", LINK, lines(fast_burn(PAIRS, clock).expr, "or", PAGING_DOWN))
    return [
        record_budget(PAIRS),
        record_burn(PAIRS, "5m", clock),
        record_paused(),
        record(DOWN, by("group", PAIR, down)),
        record(WEIGHT, lines(weight, f"and on ({LINK}) rdmapulse_pair_paused == 0")),
        record(FAILING, lines(failing, f"and {WEIGHT}")),
    ]
