"""Variables and queries that several dashboards share."""

from ..grafana import REAL, Json, chosen, label_values
from ..promql import PORT, join, nest
from ..rollups import BUCKETS, PAIRS, PAUSED, PINGS, UP
from ..tables import linked

PAIR_COLUMNS = f"{PORT}, peer, probe"
TO_PAIR = {"node": linked("Open this pair", "pair", PAIR_COLUMNS)}
RAIL_LEGEND = "{{device}}:{{port}}"
QUANTILES = {"median": 0.5, "p99": 0.99, "p99.9": 0.999}
NOT_OF_BACKGROUND = "The background probe has this only at the full level of detail."
NEEDS_RULES = "Needs the rule file."


def narrowing(*names: str, single: str = "probe", with_loops: bool = False) -> list[Json]:
    """A variable for each label, which offers only what those before it leave.

    With `with_loops`, nodes that have control loops and no probes are offered too.
    """
    variables = []
    for index, name in enumerate(names):
        metric = "pair_up" if name.startswith("peer") else "deadline_seconds"
        earlier = [it for it in names[:index] if metric == "pair_up" or not it.startswith("peer")]
        series = f"rdmapulse_{metric}{{{join(REAL, chosen(*earlier))}}}"
        if with_loops and name == "node":
            metrics = f'__name__=~"rdmapulse_({metric}|loop_up)"'
            series = f"{{{join(metrics, REAL, chosen(*earlier, or_absent=True))}}}"
        first = "write" if name == "probe" else ""
        variables.append(label_values(name, series, many=name not in single.split(), first=first))
    return variables


def share(matchers: str, part: str, whole: str = "", *, window: str = "", labels: str = "") -> str:
    """Pings with one result over those with others, at each step or over a window."""
    selections = (join(matchers, it) for it in (part, whole))
    return "\n/\n".join(
        PINGS.over(it, window) if window else PINGS.at(it, labels) for it in selections
    )


def percentile(quantile: float, matchers: str, labels: str = "", ago: str = "") -> str:
    """Over all pings, from the summed histograms."""
    buckets = BUCKETS.at(matchers, join(labels, "le"), ago)
    return nest("histogram_quantile", f"{quantile}, {buckets}")


def window_p99(matchers: str) -> str:
    """Each pair's own p99. A pair with too few samples has none."""
    return f'rdmapulse_rtt_window_seconds{{{matchers}, quantile="0.99"}} > 0'


def pairs_down(matchers: str) -> str:
    """Those that are neither up nor paused."""
    return "\n-\n".join(it.at(matchers) for it in (PAIRS, UP, PAUSED))


def top(count: int, expr: str) -> str:
    return nest("topk", f"{count}, {expr}")
